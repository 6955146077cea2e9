/* Finds an engine's objects among the variables of a probed call. twin/variables.py describes the rules. */
#include "core.h"

enum { MOST_PLAIN_ITEMS = 64, LEVELS = 2 };

static int
is_one_of(PyObject *value, PyObject *kinds)
{
    /* By identity, since hashing a class may run the code of its metaclass. */
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(kinds); i++) {
        if (PyTuple_GET_ITEM(kinds, i) == (PyObject *)Py_TYPE(value)) {
            return 1;
        }
    }
    return 0;
}

static int
is_container(PyObject *value)
{
    return PyTuple_CheckExact(value) || PyList_CheckExact(value) || PyDict_CheckExact(value);
}

static int gather(PyObject *found, PyObject *value, PyObject *kinds, int levels);

/* `items` is a tuple or a list. No Python code runs in here, so only another thread could change it. */
static int
gather_items(PyObject *found, PyObject *items, PyObject *kinds, int levels)
{
    Py_ssize_t count = PySequence_Fast_GET_SIZE(items);
    if (count > MOST_PLAIN_ITEMS && !is_one_of(PySequence_Fast_GET_ITEM(items, count - 1), kinds)) {
        return 0;
    }
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && i < PySequence_Fast_GET_SIZE(items); i++) {
        PyObject *item = Py_NewRef(PySequence_Fast_GET_ITEM(items, i));
        status = gather(found, item, kinds, levels);
        Py_DECREF(item);
    }
    return status;
}

static int
gather(PyObject *found, PyObject *value, PyObject *kinds, int levels)
{
    if (!is_container(value)) {
        return is_one_of(value, kinds) ? PyList_Append(found, value) : 0;
    }
    if (levels == 0 || PyObject_Length(value) == 0) {
        return 0;
    }
    int is_a_dict = PyDict_CheckExact(value), status;
    PyObject *items = is_a_dict ? PyDict_Values(value) : Py_NewRef(value);
    if (items == NULL) {
        return -1;
    }
    BEGIN_EXCLUSIVE(items);
    status = gather_items(found, items, kinds, is_a_dict ? 0 : levels - 1);
    END_EXCLUSIVE();
    Py_DECREF(items);
    return status;
}

static PyObject *
instances_in(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 2 || !(PyFrame_Check(args[0]) || PyList_CheckExact(args[0])) || !PyTuple_CheckExact(args[1])) {
        return PyErr_Format(PyExc_TypeError, "instances_in() takes a frame or a list, and a tuple of classes");
    }
    PyObject *found = PyList_New(0);
    Frame *frame = PyFrame_Check(args[0]) ? ((PyFrameObject *)args[0])->f_frame : NULL;
    Py_ssize_t size = frame ? frame_code(frame)->co_nlocalsplus : PyList_GET_SIZE(args[0]);
    for (Py_ssize_t i = 0; found && i < size; i++) {
        PyObject *value = frame ? frame_argument(frame, (int)i) : PySequence_GetItem(args[0], i);
        if (value ? gather(found, value, args[1], LEVELS) < 0 : frame == NULL) {
            Py_CLEAR(found);
        }
        Py_XDECREF(value);
    }
    return found;
}

static PyMethodDef variables_functions[] = {
    {"instances_in", _PyCFunction_CAST(instances_in), METH_FASTCALL, NULL},
    {0},
};

int
variables_init(PyObject *module)
{
    return PyModule_AddFunctions(module, variables_functions);
}
