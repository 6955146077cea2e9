/* A test for Probe's `when` that looks at the callers. twin/callers.py describes it. */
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

static PyMethodDef callers_functions[] = {
    {"is_outside", _PyCFunction_CAST(is_outside), METH_FASTCALL, NULL},
    {0},
};

int
callers_init(PyObject *module)
{
    return PyModule_AddFunctions(module, callers_functions);
}
