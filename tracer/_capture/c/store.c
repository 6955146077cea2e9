/* Where an op's origin is kept: in its slot, or else in a weak reference to it. */
#include "core.h"

static PyObject *slot_name, *getter_name;
static PyObject *on_death;

/* The collector clears an op's weak references before it calls the op's finaliser, which may log that the op
   was lost. Until enough new ops show that the collection is over, {id(op): origin} keeps what they held. */
enum { RECORDS_AFTER_A_COLLECTION = 100 };
static PyObject *collected;
static int records_since_collection;

static void
record_dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self); /* releasing a hook can start a collection, which would free this again */
    Py_CLEAR(((Record *)self)->origin);
    Py_CLEAR(((Record *)self)->spawner);
    Py_CLEAR(((Record *)self)->also);
    Py_CLEAR(((Record *)self)->ledger);
    Py_CLEAR(((Record *)self)->cancellation);
    _PyWeakref_RefType.tp_dealloc(self);
}

/* A record is found in its op's own list of weak references, so there is no table to keep. */
static PyTypeObject RecordType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer._capture.native.Record",
    .tp_basicsize = sizeof(Record),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = record_dealloc,
};

static void
keep_for_finaliser(Record *record)
{
    if (Py_REFCNT(record->op) > 0 && Py_TYPE(record->op)->tp_finalize && is_origin(record->origin)) {
        PyObject *key = PyLong_FromVoidPtr(record->op);
        if (key == NULL || PyDict_SetItem(collected, key, record->origin) < 0) {
            PyErr_Clear();
        }
        Py_XDECREF(key);
        records_since_collection = 0;
    }
}

/* For `op` itself, or for its coroutine. */
static PyObject *
origin_in_finaliser(PyObject *op, PyObject *holder)
{
    int may_be_there = PyDict_GET_SIZE(collected) && PyObject_GC_IsFinalized(op);
    PyObject *key = may_be_there ? PyLong_FromVoidPtr(holder) : NULL;
    PyObject *origin = key ? dict_lookup(collected, key) : NULL;
    Py_XDECREF(key);
    return origin ? origin : Py_NewRef(Py_None);
}

static PyObject *
release_record(PyObject *Py_UNUSED(module), PyObject *record)
{
    if (Py_IS_TYPE(record, &RecordType) && ((Record *)record)->origin) {
        keep_for_finaliser((Record *)record);
        Py_CLEAR(((Record *)record)->origin);
        Py_DECREF(record);
    }
    Py_RETURN_NONE;
}

static PyMethodDef release_record_def = {"release_record", release_record, METH_O, NULL};

/* Borrowed, or NULL. */
inline Record *
record_of(PyObject *op)
{
    return (Record *)weak_reference_of_type(op, &RecordType);
}

/* A new reference to an Origin or None. Without the GIL, another thread may be replacing it. */
PyObject *
origin_in(Record *record)
{
    PyObject *origin;
    BEGIN_EXCLUSIVE(record);
    origin = Py_NewRef(record->origin ? record->origin : Py_None);
    END_EXCLUSIVE();
    return origin;
}

/* Takes the reference to `origin`. */
static int
add_record(PyObject *op, PyObject *origin, Hook *spawner)
{
    Record *record = origin ? (Record *)new_weak_reference(&RecordType, op, on_death) : NULL;
    if (record == NULL) {
        Py_XDECREF(origin);
        return -1;
    }
    record->origin = origin;
    record->spawner = (Hook *)Py_XNewRef(spawner);
    record->op = op;
    if (RARELY(PyDict_GET_SIZE(collected)) && ++records_since_collection > RECORDS_AFTER_A_COLLECTION) {
        PyDict_Clear(collected);
    }
    return 0;
}

int
is_recorded(PyObject *op)
{
    return record_of(op) != NULL;
}

/* Borrowed, or NULL with an error. */
Record *
ensure_record(PyObject *op)
{
    Record *record = record_of(op);
    return record || add_record(op, Py_NewRef(Py_None), NULL) < 0 ? record : record_of(op);
}

/* A new reference to the coroutine of an asyncio task, or NULL without an error. */
static PyObject *
coroutine_of(PyObject *task)
{
    PyObject *getter = type_lookup(Py_TYPE(task), getter_name);
    int is_a_task = getter && Py_IS_TYPE(getter, &PyMethodDescr_Type);
    PyObject *coroutine = is_a_task ? PyObject_CallOneArg(getter, task) : NULL;
    if (is_a_task && coroutine == NULL) {
        PyErr_Clear(); /* a task that was never initialised */
    }
    Py_XDECREF(getter);
    return coroutine;
}

/* A second adapter may see the same task, and is told of its failure too. */
static int
add_on_failure(Record *task, PyObject *handler)
{
    if (!is_set(handler) || handler == task->spawner->on_failure) {
        return 0;
    }
    if (task->also == NULL && (task->also = PyList_New(0)) == NULL) {
        return -1;
    }
    int is_listed = PySequence_Contains(task->also, handler);
    return is_listed ? Py_MIN(is_listed, 0) : PyList_Append(task->also, handler);
}

/* Without a remark the coroutine runs at once, and is recorded only so that no later probe takes it. */
int
record_task(PyObject *coroutine, Frame *top, Hook *spawner)
{
    if (!PyCoro_CheckExact(coroutine)) {
        PyObject *inner = is_set(spawner->remark) ? coroutine_of(coroutine) : NULL;
        int status = inner && PyCoro_CheckExact(inner) ? record_task(inner, top, spawner) : 0;
        Py_XDECREF(inner);
        return status;
    }
    Record *known = record_of(coroutine);
    if (known && known->spawner) {
        return add_on_failure(known, spawner->on_failure);
    }
    return add_record(coroutine, is_set(spawner->remark) ? capture_from(top) : Py_NewRef(Py_None), spawner);
}

/* The record of the task whose outermost frame this is, borrowed, or NULL. */
Record *
task_run_by(Frame *frame)
{
    PyObject *coroutine = frame_coroutine(frame);
    Record *record = coroutine ? record_of(coroutine) : NULL;
    return record && record->spawner && is_set(record->spawner->remark) && is_set(record->origin) ? record : NULL;
}

static PyObject **
slot_of(PyObject *op)
{
    PyObject *found = type_lookup(Py_TYPE(op), slot_name), **slot = NULL;
    if (found && Py_IS_TYPE(found, &PyMemberDescr_Type) && PyObject_TypeCheck(op, PyDescr_TYPE(found))) {
        PyMemberDef *member = ((PyMemberDescrObject *)found)->d_member;
        if (member->type == Py_T_OBJECT_EX) {
            slot = (PyObject **)((char *)op + member->offset);
        }
    }
    Py_XDECREF(found);
    return slot;
}

static void
replace(PyObject *holder, PyObject **field, PyObject *origin)
{
    (void)holder;
    PyObject *old;
    BEGIN_EXCLUSIVE(holder);
    old = *field;
    *field = origin;
    END_EXCLUSIVE();
    Py_XDECREF(old);
}

/* Takes the reference to `origin`. `slot` and `known` are where the op keeps one, if anywhere. */
static int
keep(PyObject *op, PyObject **slot, Record *known, PyObject *origin)
{
    if (origin == NULL) {
        return -1;
    }
    if (slot) {
        replace(op, slot, origin);
        return 0;
    }
    if (known) {
        replace((PyObject *)known, &known->origin, origin);
        return 0;
    }
    if (PyType_SUPPORTS_WEAKREFS(Py_TYPE(op))) {
        return add_record(op, origin, NULL);
    }
    Py_DECREF(origin);
    PyObject *result = PyObject_CallOneArg(on_unfit_op, op);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

/* An op that a factory only passes on keeps its origin; one that is `rebuilt` gets a new one. */
int
record_origin(PyObject *op, Frame *top, int rebuilt)
{
    if (op == Py_None || op == Py_NotImplemented) {
        return 0;
    }
    PyObject **slot = slot_of(op);
    Record *known = slot ? NULL : record_of(op);
    if ((slot && is_set(*slot)) || (known && !rebuilt)) {
        return 0;
    }
    return keep(op, slot, known, capture_from(top));
}

static PyObject *
set_origin(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 2 || !(args[1] == Py_None || is_origin(args[1]))) {
        return PyErr_Format(PyExc_TypeError, "set_origin() takes an op, and an Origin or None");
    }
    PyObject *op = args[0];
    return keep(op, slot_of(op), record_of(op), Py_NewRef(args[1])) < 0 ? NULL : Py_NewRef(Py_None);
}

/* An asyncio task has the origin of its coroutine. A record of its own would cost a third more. */
static PyObject *
origin_of_task(PyObject *op)
{
    PyObject *coroutine = coroutine_of(op);
    Record *record = coroutine ? record_of(coroutine) : NULL;
    PyObject *origin = record ? origin_in(record) : origin_in_finaliser(op, coroutine ? coroutine : op);
    Py_XDECREF(coroutine);
    return origin;
}

PyObject *
origin_of(PyObject *op)
{
    Record *record = record_of(op);
    if (record && is_set(record->origin)) {
        return origin_in(record);
    }
    /* Asking the type first keeps a proxy's __getattr__ from building an op of its own. */
    PyObject *declared = type_lookup(Py_TYPE(op), slot_name);
    if (declared) {
        Py_DECREF(declared);
        PyObject *held = PyObject_GenericGetAttr(op, slot_name);
        if (is_origin(held)) {
            return held;
        }
        if (held == NULL && !PyErr_ExceptionMatches(PyExc_AttributeError)) {
            return NULL;
        }
        PyErr_Clear();
        Py_XDECREF(held);
    }
    return record ? Py_NewRef(Py_None) : origin_of_task(op);
}

static PyObject *
stored_origin(PyObject *Py_UNUSED(module), PyObject *op)
{
    return origin_of(op);
}

static PyObject *
set_cancellation(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 2) {
        return PyErr_Format(PyExc_TypeError, "set_cancellation() takes a coroutine and a value");
    }
    Record *task = record_of(args[0]);
    if (task) {
        replace((PyObject *)task, &task->cancellation, Py_NewRef(args[1]));
    }
    Py_RETURN_NONE;
}

static PyObject *
cancellation_of(PyObject *Py_UNUSED(module), PyObject *coroutine)
{
    Record *task = record_of(coroutine);
    if (task == NULL) {
        Py_RETURN_NONE;
    }
    PyObject *cancellation;
    BEGIN_EXCLUSIVE(task);
    cancellation = Py_NewRef(task->cancellation ? task->cancellation : Py_None);
    END_EXCLUSIVE();
    return cancellation;
}

static PyMethodDef store_functions[] = {
    {"set_cancellation", _PyCFunction_CAST(set_cancellation), METH_FASTCALL, NULL},
    {"cancellation_of", cancellation_of, METH_O, NULL},
    {"stored_origin", stored_origin, METH_O, NULL},
    {"set_origin", _PyCFunction_CAST(set_origin), METH_FASTCALL,
     "set_origin($module, op, origin, /)\n--\n\nGives an op this Origin, or takes its origin away with None."},
    {0},
};

int
store_init(PyObject *module)
{
    if (on_death == NULL) {
        RecordType.tp_base = &_PyWeakref_RefType;
        slot_name = PyType_Ready(&RecordType) < 0 ? NULL : PyUnicode_InternFromString("__tracer_origin__");
        getter_name = slot_name ? PyUnicode_InternFromString("get_coro") : NULL;
        collected = getter_name ? PyDict_New() : NULL;
        on_death = collected ? PyCFunction_New(&release_record_def, NULL) : NULL;
    }
    return on_death ? PyModule_AddFunctions(module, store_functions) : -1;
}
