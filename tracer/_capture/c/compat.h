/* Everything that differs between CPython versions and builds. No other file tests a version. */
#ifndef TRACER_COMPAT_H
#define TRACER_COMPAT_H

/* Interpreter frames are declared only in the internal headers. */
#define Py_BUILD_CORE_MODULE
#include <Python.h>

#if PY_VERSION_HEX < 0x030C0000 || PY_VERSION_HEX >= 0x03100000
#error "The C core knows the frames of CPython 3.12 to 3.15; other versions use the Python twin."
#endif
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX < 0x030E0000
#error "Free-threaded 3.13 has no PyUnstable_TryIncRef, which interning needs."
#endif

#include <internal/pycore_code.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_gc.h>
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe.h>
#endif
#if PY_VERSION_HEX >= 0x030D0000
#include <internal/pycore_signal.h>
#endif
#ifdef Py_GIL_DISABLED
#include <internal/pycore_interp.h>
#include <internal/pycore_pystate.h>
#include <internal/pycore_weakref.h>
#endif

typedef _PyInterpreterFrame Frame;

/* The address of an instruction inside its code object: one word that names both. */
typedef uintptr_t Position;

static inline Frame *
current_frame(PyThreadState *thread)
{
#if PY_VERSION_HEX >= 0x030D0000
    return thread->current_frame;
#else
    return thread->cframe->current_frame;
#endif
}

/* The interpreter pushes a shim, which has no code, each time C calls into Python. */
static inline int
frame_is_shim(Frame *frame)
{
#if PY_VERSION_HEX >= 0x030E0000
    return frame->owner >= FRAME_OWNED_BY_INTERPRETER;
#else
    return frame->owner == FRAME_OWNED_BY_CSTACK;
#endif
}

static inline PyCodeObject *
frame_code(Frame *frame)
{
#if PY_VERSION_HEX >= 0x030D0000
    return _PyFrame_GetCode(frame);
#else
    return frame->f_code;
#endif
}

static inline Position
frame_position(Frame *frame)
{
#if defined(Py_GIL_DISABLED)
    /* Threads run their own copies of the bytecode, which can be freed while the code lives. */
    return (Position)(_PyCode_CODE(frame_code(frame)) + _PyInterpreterFrame_LASTI(frame));
#elif PY_VERSION_HEX >= 0x030D0000
    return (Position)frame->instr_ptr;
#else
    return (Position)frame->prev_instr;
#endif
}

/* In bytes, as f_lasti; -1 for a frame that has not started, which no traceback shows. */
static inline int
position_offset(Position position, PyCodeObject *code)
{
    intptr_t offset = (intptr_t)(position - (Position)_PyCode_CODE(code));
    return offset < code->_co_firsttraceable * (intptr_t)sizeof(_Py_CODEUNIT) ? -1 : (int)offset;
}

/* A new reference, or NULL without an error if the argument was deleted. */
static inline PyObject *
frame_argument(Frame *frame, int index)
{
#if PY_VERSION_HEX >= 0x030E0000
    _PyStackRef slot = frame->localsplus[index];
    PyObject *value = PyStackRef_IsNull(slot) ? NULL : PyStackRef_AsPyObjectBorrow(slot);
#else
    PyObject *value = frame->localsplus[index];
#endif
    int in_cell = _PyLocals_GetKind(frame_code(frame)->co_localspluskinds, index) & CO_FAST_CELL;
    return value && in_cell && PyCell_Check(value) ? PyCell_Get(value) : Py_XNewRef(value);
}

/* Both give a new reference, or NULL for a missing name or key. */
static inline PyObject *
type_lookup(PyTypeObject *type, PyObject *name)
{
#ifdef Py_GIL_DISABLED
    return _PyType_LookupRef(type, name);
#else
    return Py_XNewRef(_PyType_Lookup(type, name));
#endif
}

static inline PyObject *
dict_lookup(PyObject *dict, PyObject *key)
{
#if PY_VERSION_HEX >= 0x030D0000
    PyObject *value;
    PyDict_GetItemRef(dict, key, &value);
    return value;
#else
    return Py_XNewRef(PyDict_GetItemWithError(dict, key));
#endif
}

/* The coroutine that owns a frame, borrowed, or NULL. */
static inline PyObject *
frame_coroutine(Frame *frame)
{
    if (frame->owner != FRAME_OWNED_BY_GENERATOR || !(frame_code(frame)->co_flags & CO_COROUTINE)) {
        return NULL;
    }
    return (PyObject *)((char *)frame - offsetof(PyCoroObject, cr_iframe));
}

/* For a frame that a generator or a coroutine owns. The two have the same layout. */
static inline int
owner_has_weak_references(Frame *frame)
{
    return ((PyCoroObject *)((char *)frame - offsetof(PyCoroObject, cr_iframe)))->cr_weakreflist != NULL;
}

/* The weak reference of this exact type to `object`, borrowed, or NULL. */
static inline PyObject *
weak_reference_of_type(PyObject *object, PyTypeObject *type)
{
    Py_ssize_t offset = Py_TYPE(object)->tp_weaklistoffset;
    PyWeakReference *reference = NULL;
    if (offset) {
#ifdef Py_GIL_DISABLED
        LOCK_WEAKREFS(object);
#endif
        reference = *(PyWeakReference **)((char *)object + offset);
        while (reference && !Py_IS_TYPE(reference, type)) {
            reference = reference->wr_next;
        }
#ifdef Py_GIL_DISABLED
        UNLOCK_WEAKREFS(object);
#endif
    }
    return (PyObject *)reference;
}

/* A subclass of weak references can be made only from a tuple of arguments, which every op would pay for.
   With the GIL one tuple serves every call, since no Python code runs while it borrows the two. */
static inline PyObject *
new_weak_reference(PyTypeObject *type, PyObject *object, PyObject *callback)
{
#ifdef Py_GIL_DISABLED
    PyObject *args = PyTuple_Pack(2, object, callback);
    PyObject *reference = args ? _PyWeakref_RefType.tp_new(type, args, NULL) : NULL;
    Py_XDECREF(args);
    return reference;
#else
    static PyObject *args;
    if (args == NULL) {
        if ((args = PyTuple_New(2)) == NULL) {
            return NULL;
        }
        PyObject_GC_UnTrack(args); /* so that nothing ever finds what it has borrowed */
    }
    PyTuple_SET_ITEM(args, 0, object);
    PyTuple_SET_ITEM(args, 1, callback);
    return _PyWeakref_RefType.tp_new(type, args, NULL);
#endif
}

/* The object that the collector began to track last, apart from tuples; borrowed, or NULL without an error.
   With the GIL, new objects join the end of a ring, which a new list is a way into. Without it there is none. */
static inline PyObject *
newest_container(void)
{
#ifdef Py_GIL_DISABLED
    return NULL;
#else
    PyObject *marker = PyList_New(0), *found = NULL;
    if (marker == NULL) {
        PyErr_Clear();
        return NULL;
    }
    PyGC_Head *head = _PyGCHead_NEXT(_Py_AS_GC(marker)); /* of the ring, and no object */
    PyGC_Head *link = _PyGCHead_PREV(_Py_AS_GC(marker));
    for (int steps = 0; steps < 8 && link != head && found == NULL; steps++, link = _PyGCHead_PREV(link)) {
        PyObject *object = (PyObject *)(link + 1);
        found = PyTuple_CheckExact(object) ? NULL : object;
    }
    Py_DECREF(marker);
    return found;
#endif
}

/* From 3.14 the error of a file's finaliser has only its repr, and the build may be free-threaded. */
#define FILES_ARE_RECORDED_BY_NAME (PY_VERSION_HEX >= 0x030E0000)

/* try_incref fails for an object that is being freed but is still listed in a weak table. */
#ifdef Py_GIL_DISABLED
typedef PyMutex Lock;
#define lock(mutex) PyMutex_Lock(mutex)
#define unlock(mutex) PyMutex_Unlock(mutex)
#define allow_try_incref(object) PyUnstable_EnableTryIncRef((PyObject *)(object))
#define try_incref(object) PyUnstable_TryIncRef((PyObject *)(object))
#define BEGIN_EXCLUSIVE(object) Py_BEGIN_CRITICAL_SECTION(object)
#define END_EXCLUSIVE() Py_END_CRITICAL_SECTION()
#define exchange(place, pointer) _Py_atomic_exchange_ptr(place, pointer)
#define increment(count) (_Py_atomic_add_ssize(count, 1) + 1)
#define GIL_SLOT {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#else
typedef char Lock;
#define lock(mutex) ((void)(mutex))
#define unlock(mutex) ((void)(mutex))
#define allow_try_incref(object) ((void)(object))
#define try_incref(object) (Py_REFCNT(object) > 0 && Py_NewRef(object))
#define BEGIN_EXCLUSIVE(object) {
#define END_EXCLUSIVE() }
#define increment(count) (++*(count))
#define GIL_SLOT

static inline void *
exchange(void *place, void *pointer)
{
    void *old;
    memcpy(&old, place, sizeof old);
    memcpy(place, &pointer, sizeof pointer);
    return old;
}
#endif

/* Without the GIL, threads that wrote to one place at each capture would take turns at its cache line.
   So there are several of each such place, and a thread uses those of its shard. */
#ifdef Py_GIL_DISABLED
enum { SHARDS = 16 };
#define own_shard() ((int)(PyThreadState_Get()->id % SHARDS))
#define OWN_CACHE_LINE _Alignas(128)
#else
enum { SHARDS = 1 };
#define own_shard() 0
#define OWN_CACHE_LINE
#endif

#ifdef HAVE_FORK
#include <pthread.h>
#define call_in_forked_child(function) pthread_atfork(NULL, NULL, function)
#else
#define call_in_forked_child(function) ((void)(function))
#endif

#ifdef __GNUC__
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#else
#define RARELY(condition) (condition)
#endif

/* A deque counts its changes, so that its iterators can notice them. */
static inline size_t
changes_of_deque(PyObject *deque)
{
    typedef struct {
        PyObject_VAR_HEAD
        void *blocks[2];
        Py_ssize_t indices[2];
        size_t state;
    } Deque;
    return ((Deque *)deque)->state;
}

/* The same pointer, of which the compiler may assume nothing. */
static inline void *
opaque(void *pointer)
{
#ifdef __GNUC__
    __asm__("" : "+r"(pointer));
#endif
    return pointer;
}

#endif
