/* Where an op's origin is kept: in its slot, or else in a weak table. */
#include "core.h"

static PyObject *slot_name;
static PyObject *weak_table; /* {id(op): (origin, weak reference)}; ops may be equal or unhashable */

static PyObject *
drop_entry(PyObject *key, PyObject *Py_UNUSED(reference))
{
    if (PyDict_DelItem(weak_table, key) < 0) {
        PyErr_Clear();
    }
    Py_RETURN_NONE;
}

static PyMethodDef drop_entry_def = {"drop_entry", drop_entry, METH_O, NULL};

static int
record_in_table(PyObject *op, PyObject *key, Frame *top)
{
    PyObject *origin = capture_from(top);
    PyObject *callback = origin ? PyCFunction_New(&drop_entry_def, key) : NULL;
    PyObject *reference = callback ? PyWeakref_NewRef(op, callback) : NULL;
    PyObject *entry = reference ? PyTuple_Pack(2, origin, reference) : NULL;
    int status = entry ? PyDict_SetItem(weak_table, key, entry) : -1;
    Py_XDECREF(entry);
    Py_XDECREF(reference);
    Py_XDECREF(callback);
    Py_XDECREF(origin);
    return status;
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
    PyObject *key = PyLong_FromVoidPtr(op);
    if (key == NULL) {
        return -1;
    }
    int status = rebuilt || !PyDict_Contains(weak_table, key) ? record_in_table(op, key, top) : 0;
    Py_DECREF(key);
    return status;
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
    PyObject *key = PyLong_FromVoidPtr(op);
    if (key == NULL) {
        return NULL;
    }
    PyObject *entry = dict_lookup(weak_table, key);
    PyObject *origin = Py_NewRef(entry ? PyTuple_GET_ITEM(entry, 0) : Py_None);
    Py_XDECREF(entry);
    Py_DECREF(key);
    return origin;
}

static PyMethodDef functions[] = {
    {"origin_of", origin_of, METH_O, "origin_of($module, op, /)\n--\n\nThe Origin of an op, or None."},
    {0},
};

int
store_init(PyObject *module)
{
    if (weak_table == NULL) {
        slot_name = PyUnicode_InternFromString("__tracer_origin__");
        weak_table = slot_name ? PyDict_New() : NULL;
    }
    return weak_table ? PyModule_AddFunctions(module, functions) : -1;
}
