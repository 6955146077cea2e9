/* Audit events. An audit hook in Python would be called for every `id()` in the program, so this one
   picks out the events that are wanted. */
#include "core.h"

enum { MOST_EVENTS = 8 };

static struct {
    PyObject *name;
    const char *text; /* of that name */
    PyObject *handler;
} watched[MOST_EVENTS];
static int watched_count;

static int
on_audit_event(const char *event, PyObject *args, void *Py_UNUSED(data))
{
    for (int i = 0; i < watched_count; i++) {
        if (event[0] != watched[i].text[0] || strcmp(event, watched[i].text)) {
            continue;
        }
        if (PyInterpreterState_Get() != PyInterpreterState_Main()) {
            return 0; /* a C hook serves every interpreter, but the handler is the main one's */
        }
        PyObject *result = PyObject_CallOneArg(watched[i].handler, args);
        Py_XDECREF(result);
        return result ? 0 : -1;
    }
    return record_audited_opening(event, args);
}

/* No audit hook can be removed, so it is added once, and only when it is needed. */
int
add_audit_hook(void)
{
    static int is_added;
    if (!is_added && PySys_AddAuditHook(on_audit_event, NULL) < 0) {
        return -1;
    }
    is_added = 1;
    return 0;
}

static PyObject *
watch_audit_event(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *name, *handler;
    if (!PyArg_ParseTuple(args, "UO", &name, &handler)) {
        return NULL;
    }
    for (int i = 0; i < watched_count; i++) {
        if (PyUnicode_Compare(name, watched[i].name) == 0) {
            Py_RETURN_NONE; /* the first handler stays */
        }
    }
    if (watched_count == MOST_EVENTS) {
        return PyErr_Format(PyExc_RuntimeError, "at most %d audit events can be watched", MOST_EVENTS);
    }
    const char *text = PyUnicode_AsUTF8(name);
    if (text == NULL || add_audit_hook() < 0) {
        return NULL;
    }
    watched[watched_count].name = Py_NewRef(name);
    watched[watched_count].text = text;
    watched[watched_count].handler = Py_NewRef(handler);
    watched_count++;
    Py_RETURN_NONE;
}

static PyMethodDef audit_functions[] = {
    {"watch_audit_event", watch_audit_event, METH_VARARGS, NULL},
    {0},
};

int
audit_init(PyObject *module)
{
    return PyModule_AddFunctions(module, audit_functions);
}
