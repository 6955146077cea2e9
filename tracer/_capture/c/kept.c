/* One value that is kept for as long as an object lives, without a table or a change to the object. */
#include "core.h"

/* It owns itself until its object dies, and is found in that object's own list of weak references. */
typedef struct {
    PyWeakReference reference;
    PyObject *value;
} Kept;

static PyTypeObject KeptType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer._capture.native.Kept",
    .tp_basicsize = sizeof(Kept),
    .tp_flags = Py_TPFLAGS_DEFAULT,
};

static PyObject *on_holder_death;

static PyObject *
swap_value(Kept *kept, PyObject *value)
{
    PyObject *old;
    BEGIN_EXCLUSIVE(kept);
    old = kept->value;
    kept->value = value;
    END_EXCLUSIVE();
    return old;
}

static PyObject *
release_kept(PyObject *Py_UNUSED(module), PyObject *kept)
{
    PyObject *value = Py_IS_TYPE(kept, &KeptType) ? swap_value((Kept *)kept, NULL) : NULL;
    if (value) {
        Py_DECREF(value);
        Py_DECREF(kept);
    }
    Py_RETURN_NONE;
}

static PyMethodDef release_kept_def = {"release_kept", release_kept, METH_O, NULL};

static PyObject *
keep_with(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 2) {
        return PyErr_Format(PyExc_TypeError, "keep_with() takes an object and a value");
    }
    Kept *kept = (Kept *)weak_reference_of_type(args[0], &KeptType);
    if (kept == NULL) {
        PyObject *pair = PyTuple_Pack(2, args[0], on_holder_death);
        kept = pair ? (Kept *)_PyWeakref_RefType.tp_new(&KeptType, pair, NULL) : NULL;
        Py_XDECREF(pair);
    }
    if (kept == NULL) {
        return NULL;
    }
    Py_XDECREF(swap_value(kept, Py_NewRef(args[1])));
    Py_RETURN_NONE;
}

static PyObject *
kept_with(PyObject *Py_UNUSED(module), PyObject *holder)
{
    Kept *kept = (Kept *)weak_reference_of_type(holder, &KeptType);
    if (kept == NULL) {
        Py_RETURN_NONE;
    }
    PyObject *value;
    BEGIN_EXCLUSIVE(kept);
    value = Py_NewRef(kept->value ? kept->value : Py_None);
    END_EXCLUSIVE();
    return value;
}

static PyMethodDef kept_functions[] = {
    {"keep_with", _PyCFunction_CAST(keep_with), METH_FASTCALL, NULL},
    {"kept_with", kept_with, METH_O, NULL},
    {0},
};

int
kept_init(PyObject *module)
{
    if (on_holder_death == NULL) {
        KeptType.tp_base = &_PyWeakref_RefType;
        on_holder_death = PyType_Ready(&KeptType) < 0 ? NULL : PyCFunction_New(&release_kept_def, NULL);
    }
    return on_holder_death ? PyModule_AddFunctions(module, kept_functions) : -1;
}
