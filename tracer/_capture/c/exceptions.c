/* The tracer's state on an exception. It lives in the `notes` field of the C struct, which CPython
   traverses and clears but never fills: `add_note` uses the `__notes__` attribute. */
#include "core.h"

static PyBaseExceptionObject *
as_exception(PyObject *object)
{
    if (PyExceptionInstance_Check(object)) {
        return (PyBaseExceptionObject *)object;
    }
    PyErr_Format(PyExc_TypeError, "expected an exception, not a %s", Py_TYPE(object)->tp_name);
    return NULL;
}

static PyObject *
state_of(PyObject *Py_UNUSED(module), PyObject *object)
{
    PyBaseExceptionObject *exception = as_exception(object);
    return exception ? Py_NewRef(exception->notes ? exception->notes : Py_None) : NULL;
}

/* Like dict.setdefault. A state is never replaced, so reading it needs no lock. */
static PyObject *
keep_state(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    if (count != 2) {
        PyErr_SetString(PyExc_TypeError, "keep_state takes an exception and its state");
        return NULL;
    }
    PyBaseExceptionObject *exception = as_exception(args[0]);
    if (exception == NULL) {
        return NULL;
    }
    BEGIN_EXCLUSIVE(exception);
    if (exception->notes == NULL) {
        exception->notes = Py_NewRef(args[1]);
    }
    END_EXCLUSIVE();
    return state_of(module, args[0]);
}

/* An exception with an empty `__dict__` has another pickle than one with none, and Python cannot delete it. */
static PyObject *
drop_empty_dict(PyObject *Py_UNUSED(module), PyObject *object)
{
    PyBaseExceptionObject *exception = as_exception(object);
    if (exception == NULL) {
        return NULL;
    }
    BEGIN_EXCLUSIVE(exception);
    if (exception->dict && PyDict_GET_SIZE(exception->dict) == 0) {
        Py_CLEAR(exception->dict);
    }
    END_EXCLUSIVE();
    Py_RETURN_NONE;
}

static PyMethodDef exceptions_functions[] = {
    {"state_of", state_of, METH_O, NULL},
    {"keep_state", _PyCFunction_CAST(keep_state), METH_FASTCALL, NULL},
    {"drop_empty_dict", drop_empty_dict, METH_O, NULL},
    {0},
};

int
exceptions_init(PyObject *module)
{
    return PyModule_AddFunctions(module, exceptions_functions);
}
