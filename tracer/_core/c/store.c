/* Where an op's origin is kept: in its slot, or else in a weak reference to it. */
#include "core.h"

static PyObject *slot_name, *getter_name;
static PyObject *on_death;

static void
record_dealloc(PyObject *self)
{
    Py_CLEAR(((Record *)self)->origin);
    Py_CLEAR(((Record *)self)->spawns);
    _PyWeakref_RefType.tp_dealloc(self);
}

/* A record is found in its op's own list of weak references, so there is no table to keep. */
static PyTypeObject RecordType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer._core.native.Record",
    .tp_basicsize = sizeof(Record),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = record_dealloc,
};

static PyObject *
release_record(PyObject *Py_UNUSED(module), PyObject *record)
{
    if (Py_IS_TYPE(record, &RecordType) && ((Record *)record)->origin) {
        Py_CLEAR(((Record *)record)->origin);
        Py_DECREF(record);
    }
    Py_RETURN_NONE;
}

static PyMethodDef release_record_def = {"release_record", release_record, METH_O, NULL};

static inline Record *
record_of(PyObject *op)
{
    return (Record *)weak_reference_of_type(op, &RecordType);
}

/* Takes the reference to `origin`. */
static int
add_record(PyObject *op, PyObject *origin, PyObject *spawns)
{
    PyObject *args = origin ? PyTuple_Pack(2, op, on_death) : NULL;
    Record *record = args ? (Record *)_PyWeakref_RefType.tp_new(&RecordType, args, NULL) : NULL;
    Py_XDECREF(args);
    if (record == NULL) {
        Py_XDECREF(origin);
        return -1;
    }
    record->origin = origin;
    record->spawns = Py_XNewRef(spawns);
    return 0;
}

/* Without a remark the coroutine runs at once, and is recorded only so that no later probe takes it. */
int
record_task(PyObject *coroutine, Frame *top, PyObject *spawns)
{
    Record *known = PyCoro_CheckExact(coroutine) ? record_of(coroutine) : NULL;
    if (!PyCoro_CheckExact(coroutine) || (known && known->spawns)) {
        return 0;
    }
    int at_once = PyTuple_GET_ITEM(spawns, REMARK) == Py_None;
    return add_record(coroutine, at_once ? Py_NewRef(Py_None) : capture_from(top), spawns);
}

/* The record of the task whose outermost frame this is, borrowed, or NULL. */
Record *
task_run_by(Frame *frame)
{
    PyObject *coroutine = frame_coroutine(frame);
    Record *record = coroutine ? record_of(coroutine) : NULL;
    return record && record->spawns && is_origin(record->origin) ? record : NULL;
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

static int
record_in_slot(PyObject *op, PyObject **slot, Frame *top)
{
    (void)op;
    if (*slot && *slot != Py_None) {
        return 0;
    }
    PyObject *origin = capture_from(top), *old;
    if (origin == NULL) {
        return -1;
    }
    BEGIN_EXCLUSIVE(op);
    old = *slot;
    *slot = origin;
    END_EXCLUSIVE();
    Py_XDECREF(old);
    return 0;
}

/* An op that a factory only passes on keeps its origin; one that is `rebuilt` gets a new one. */
int
record_origin(PyObject *op, Frame *top, int rebuilt)
{
    if (op == Py_None || op == Py_NotImplemented) {
        return 0;
    }
    PyObject **slot = slot_of(op);
    if (slot) {
        return record_in_slot(op, slot, top);
    }
    if (!PyType_SUPPORTS_WEAKREFS(Py_TYPE(op))) {
        PyObject *result = PyObject_CallOneArg(hooks.on_homeless, op);
        Py_XDECREF(result);
        return result ? 0 : -1;
    }
    Record *known = record_of(op);
    if (known == NULL) {
        return add_record(op, capture_from(top), NULL);
    }
    PyObject *origin = rebuilt ? capture_from(top) : NULL;
    if (origin) {
        Py_XSETREF(known->origin, origin);
    }
    return rebuilt && !origin ? -1 : 0;
}

/* An asyncio task has the origin of its coroutine. A record of its own would cost a third more. */
static PyObject *
origin_of_task(PyObject *op)
{
    PyObject *getter = type_lookup(Py_TYPE(op), getter_name);
    PyObject *coroutine = getter && Py_IS_TYPE(getter, &PyMethodDescr_Type) ? PyObject_CallOneArg(getter, op) : NULL;
    Record *record = coroutine ? record_of(coroutine) : NULL;
    PyObject *origin = Py_NewRef(record && record->origin ? record->origin : Py_None);
    PyErr_Clear(); /* a task that was never initialised */
    Py_XDECREF(coroutine);
    Py_XDECREF(getter);
    return origin;
}

PyObject *
origin_of(PyObject *Py_UNUSED(module), PyObject *op)
{
    /* Asking the type first keeps a proxy's __getattr__ from building an op of its own. */
    PyObject *declared = type_lookup(Py_TYPE(op), slot_name);
    if (declared) {
        Py_DECREF(declared);
        PyObject *held = PyObject_GenericGetAttr(op, slot_name);
        if (held && PyObject_TypeCheck(held, &SnapshotType)) {
            return held;
        }
        if (held == NULL && !PyErr_ExceptionMatches(PyExc_AttributeError)) {
            return NULL;
        }
        PyErr_Clear();
        Py_XDECREF(held);
    }
    Record *record = record_of(op);
    return record && record->origin ? Py_NewRef(record->origin) : origin_of_task(op);
}

static PyMethodDef functions[] = {
    {"origin_of", origin_of, METH_O, "origin_of($module, op, /)\n--\n\nThe Origin of an op, or None."},
    {0},
};

int
store_init(PyObject *module)
{
    if (on_death == NULL) {
        RecordType.tp_base = &_PyWeakref_RefType;
        slot_name = PyType_Ready(&RecordType) < 0 ? NULL : PyUnicode_InternFromString("__tracer_origin__");
        getter_name = slot_name ? PyUnicode_InternFromString("get_coro") : NULL;
        on_death = getter_name ? PyCFunction_New(&release_record_def, NULL) : NULL;
    }
    return on_death ? PyModule_AddFunctions(module, functions) : -1;
}
