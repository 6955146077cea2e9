/* Looks at the callers without making frame objects. twin/callers.py describes the functions. */
#include "core.h"

static PyObject *
is_outside(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 3 || !PyDict_Check(args[0]) || !PyUnicode_Check(args[1])) {
        return PyErr_Format(PyExc_TypeError, "is_outside() takes a dict of code objects, a folder and an argument");
    }
    Frame *probed = skip_shims(current_frame(PyThreadState_Get()));
    for (Frame *frame = probed ? skip_shims(probed->previous) : NULL; frame; frame = skip_shims(frame->previous)) {
        PyCodeObject *code = frame_code(frame);
        if (PyUnicode_Tailmatch(code->co_filename, args[1], 0, PY_SSIZE_T_MAX, -1) != 1) {
            break;
        }
        PyObject *key = PyLong_FromVoidPtr(code);
        int is_listed = key ? PyDict_Contains(args[0], key) : -1;
        Py_XDECREF(key);
        if (is_listed) {
            return is_listed < 0 ? NULL : Py_NewRef(Py_False);
        }
    }
    Py_RETURN_TRUE;
}

static PyObject *
self_at(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 2 || !PyLong_Check(args[0]) || !PyCode_Check(args[1]) || !((PyCodeObject *)args[1])->co_argcount) {
        return PyErr_Format(PyExc_TypeError, "self_at() takes a depth and the code of a method");
    }
    Py_ssize_t depth = PyLong_AsSsize_t(args[0]);
    if (depth == -1 && PyErr_Occurred()) {
        return NULL;
    }
    Frame *frame = skip_shims(current_frame(PyThreadState_Get()));
    for (; frame && depth > 0; depth--) {
        frame = skip_shims(frame->previous);
    }
    PyObject *self = frame && (PyObject *)frame_code(frame) == args[1] ? frame_argument(frame, 0) : NULL;
    return self ? self : Py_NewRef(Py_None);
}

static PyMethodDef callers_functions[] = {
    {"is_outside", _PyCFunction_CAST(is_outside), METH_FASTCALL, NULL},
    {"self_at", _PyCFunction_CAST(self_at), METH_FASTCALL, NULL},
    {0},
};

int
callers_init(PyObject *module)
{
    return PyModule_AddFunctions(module, callers_functions);
}
