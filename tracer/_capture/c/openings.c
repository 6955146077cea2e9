/* Where each resource was opened, by its address. twin/openings.py says why no weak reference would do. */
#include "core.h"

#include <fcntl.h>

enum { MOST_OPENINGS = 16384 }; /* as in twin/openings.py */

static PyObject *openings, *openings_by_name;
static PyObject *file_type, *closed_name;
static int records_audited;

static int
drop_oldest_openings(PyObject *table)
{
    PyObject *keys = PyDict_Keys(table);
    for (Py_ssize_t i = 0; keys && i < PyList_GET_SIZE(keys) / 4; i++) {
        if (PyDict_DelItem(table, PyList_GET_ITEM(keys, i)) < 0) {
            PyErr_Clear(); /* another thread was quicker */
        }
    }
    Py_XDECREF(keys);
    return keys ? 0 : -1;
}

/* Takes the reference to `entry`, which is NULL after an error. */
static int
keep_opening(PyObject *resource, PyObject *entry)
{
    if (entry == NULL) {
        PyDict_Clear(openings); /* or this resource would have the line of an earlier one at its address */
        return -1;
    }
    PyObject *key = PyLong_FromVoidPtr(resource);
    int status = key ? PyDict_SetItem(openings, key, entry) : -1;
    Py_XDECREF(key);
    Py_DECREF(entry);
    if (RARELY(PyDict_GET_SIZE(openings) > MOST_OPENINGS) && status == 0) {
        return drop_oldest_openings(openings);
    }
    return status;
}

/* `args` are those of the event `open`: a name, a mode and flags. */
static int
keep_opening_by_name(PyObject *args, PyObject *origin)
{
    PyObject *name = PyTuple_GET_ITEM(args, 0), *flags = PyTuple_GET_ITEM(args, 2);
    if (!PyUnicode_CheckExact(name) || !PyLong_CheckExact(flags)) {
        return 0;
    }
    PyObject *access = PyLong_FromLong(PyLong_AsUnsignedLongMask(flags) & (O_WRONLY | O_RDWR));
    PyObject *key = access ? PyTuple_Pack(2, name, access) : NULL;
    Py_XDECREF(access);
    PyObject *first = key ? PyDict_SetDefault(openings_by_name, key, origin) : NULL; /* only compared */
    int status = first ? 0 : -1;
    if (first && first != origin && first != Py_None) {
        status = PyDict_SetItem(openings_by_name, key, Py_None);
    }
    Py_XDECREF(key);
    if (RARELY(PyDict_GET_SIZE(openings_by_name) > MOST_OPENINGS) && status == 0) {
        return drop_oldest_openings(openings_by_name);
    }
    return status;
}

int
record_opening(Hook *hook, Frame *frame)
{
    PyObject *resource = frame_argument(frame, hook->opens);
    if (resource == NULL) {
        return 0;
    }
    PyObject *origin = capture_from(frame->previous);
    PyObject *kind = origin ? PyLong_FromVoidPtr(Py_TYPE(resource)) : NULL;
    int status = keep_opening(resource, kind ? PyTuple_Pack(3, origin, hook->remark, kind) : NULL);
    Py_XDECREF(origin);
    Py_XDECREF(kind);
    Py_DECREF(resource);
    return status;
}

/* The event `open` has only the path, but FileIO raises it just after the object was allocated. */
static PyObject *
file_being_opened(void)
{
    PyObject *file = newest_container();
    if (file == NULL || (PyObject *)Py_TYPE(file) != file_type) {
        return NULL;
    }
    /* An open one is some other file, and the event came from `os.open` or from a subclass. */
    PyObject *closed = PyObject_GetAttr(file, closed_name);
    if (closed == NULL) {
        PyErr_Clear();
    }
    Py_XDECREF(closed);
    return closed == Py_True ? file : NULL;
}

int
record_audited_opening(const char *event, PyObject *args)
{
    if (!records_audited) {
        return 0;
    }
    int is_a_file = event[0] == 'o' && strcmp(event, "open") == 0;
    int is_given = event[0] == 's' && (event[1] == 'o' || event[1] == 'q') &&
                   (strcmp(event, "socket.__new__") == 0 || strcmp(event, "sqlite3.connect/handle") == 0);
    if (!(is_a_file || is_given) || PyInterpreterState_Get() != PyInterpreterState_Main()) {
        return 0;
    }
    PyObject *resource = NULL;
    int is_named = 0;
    if (is_given && PyTuple_GET_SIZE(args)) {
        resource = PyTuple_GET_ITEM(args, 0);
    }
    else if (is_a_file && PyTuple_GET_SIZE(args) > 2 && PyTuple_GET_ITEM(args, 1) != Py_None) {
        resource = file_being_opened(); /* `os.open` gives no mode */
        is_named = FILES_ARE_RECORDED_BY_NAME;
    }
    if (resource == NULL && !is_named) {
        return 0;
    }
    PyObject *origin = capture_apart(current_frame(PyThreadState_Get()));
    int status = origin ? 0 : -1;
    if (resource) {
        status = keep_opening(resource, Py_XNewRef(origin));
    }
    if (is_named && status == 0) {
        status = keep_opening_by_name(args, origin);
    }
    Py_XDECREF(origin);
    return contain(status);
}

static PyObject *
record_audited_openings(PyObject *Py_UNUSED(module), PyObject *is_wanted)
{
    if (is_wanted == Py_True && add_audit_hook() < 0) {
        return NULL;
    }
    records_audited = is_wanted == Py_True;
    Py_RETURN_NONE;
}

static PyObject *
keep_given_opening(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *resource, *entry;
    if (!PyArg_ParseTuple(args, "OO", &resource, &entry) || keep_opening(resource, Py_NewRef(entry)) < 0) {
        return NULL;
    }
    Py_RETURN_NONE;
}

static PyMethodDef openings_functions[] = {
    {"record_audited_openings", record_audited_openings, METH_O, NULL},
    {"keep_opening", keep_given_opening, METH_VARARGS, NULL},
    {0},
};

int
openings_init(PyObject *module)
{
    if (openings == NULL) {
        PyObject *io = PyImport_ImportModule("_io");
        file_type = io ? PyObject_GetAttrString(io, "FileIO") : NULL;
        Py_XDECREF(io);
        closed_name = file_type ? PyUnicode_InternFromString("closed") : NULL;
        openings_by_name = closed_name ? PyDict_New() : NULL;
        openings = openings_by_name ? PyDict_New() : NULL;
    }
    return openings == NULL || PyModule_AddObjectRef(module, "openings", openings) ||
           PyModule_AddObjectRef(module, "openings_by_name", openings_by_name) ||
           PyModule_AddFunctions(module, openings_functions);
}
