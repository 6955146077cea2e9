/* Gives a failing task the report that Python made for an earlier one like it. twin/precedents.py explains. */
#include "core.h"

/* The fields of a Precedent, which is a named tuple. */
enum { REPORT, IS_JOB, WAITING, NOTE, BY_TEXT, AFTERWARDS, VALIDITY, PRECEDENT_SIZE };

static PyObject *notes_name, *released_name;

static PyObject *
identities(PyObject *Py_UNUSED(module), PyObject *const *objects, Py_ssize_t count)
{
    return PyBytes_FromStringAndSize((const char *)objects, count * sizeof *objects);
}

/* 1 or 0, or -1 on an error. */
static int
may_have_a_report(PyBaseExceptionObject *exception)
{
    if (exception->notes || (exception->suppress_context && !is_set(exception->cause))) {
        return 1;
    }
    PyObject *attributes;
    BEGIN_EXCLUSIVE(exception);
    attributes = Py_XNewRef(exception->dict);
    END_EXCLUSIVE();
    int found = attributes ? PyDict_Contains(attributes, notes_name) : 0;
    if (attributes && found == 0) {
        found = PyDict_Contains(attributes, released_name);
    }
    Py_XDECREF(attributes);
    return found;
}

static PyObject *
precedent_key(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    if (count != 3 || !PyCoro_CheckExact(args[0]) || !PyExceptionInstance_Check(args[1])) {
        return PyErr_Format(PyExc_TypeError, "expected a coroutine, an exception and a canceller");
    }
    PyCoroObject *coroutine = (PyCoroObject *)args[0];
    Record *task = record_of(args[0]);
    int has_none = task ? may_have_a_report((PyBaseExceptionObject *)args[1]) : 1;
    if (has_none) {
        return has_none < 0 ? NULL : Py_NewRef(Py_None);
    }
    PyObject *code = (PyObject *)frame_code((Frame *)&coroutine->cr_iframe);
    PyObject *parts[] = {task->origin, code, coroutine->cr_qualname, (PyObject *)Py_TYPE(args[1]), args[2]};
    return identities(module, parts, Py_ARRAY_LENGTH(parts));
}

static int
attach_note(PyObject **fields, PyObject *exception, State *state)
{
    PyObject *notes = Py_BuildValue("[O]", fields[NOTE]);
    state->is_attached = notes && PyObject_SetAttr(exception, notes_name, notes) == 0;
    Py_XDECREF(notes);
    return state->is_attached ? PyDict_SetItem(fields[BY_TEXT], fields[NOTE], fields[REPORT]) : -1;
}

static State *
follow(PyObject *precedent, PyObject *exception)
{
    if (!PyTuple_Check(precedent) || PyTuple_GET_SIZE(precedent) != PRECEDENT_SIZE) {
        return (State *)PyErr_Format(PyExc_TypeError, "not a precedent: %R", precedent);
    }
    PyObject **fields = ((PyTupleObject *)precedent)->ob_item;
    State *state = store_report(exception, fields[REPORT], fields[IS_JOB] == Py_True, 0);
    if (state == NULL) {
        return NULL;
    }
    PyObject *earlier = exchange(&state->waiting, Py_NewRef(fields[WAITING]));
    Py_XDECREF(earlier);
    int failed = is_set(fields[NOTE]) && attach_note(fields, exception, state) < 0;
    if (!failed && is_set(fields[AFTERWARDS])) {
        PyObject *result = PyObject_CallNoArgs(fields[AFTERWARDS]);
        failed = result == NULL;
        Py_XDECREF(result);
    }
    if (failed) {
        Py_CLEAR(state);
    }
    return state;
}

static PyObject *
follow_precedent(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    if (count == 0 || !PyDict_CheckExact(args[0])) {
        return PyErr_Format(PyExc_TypeError, "follow_precedent() takes a dict first");
    }
    PyObject *key = precedent_key(module, args + 1, count - 1);
    PyObject *precedent = is_set(key) ? dict_lookup(args[0], key) : NULL;
    State *state = precedent ? follow(precedent, args[2]) : NULL;
    Py_XDECREF(precedent);
    Py_XDECREF(key);
    return state || PyErr_Occurred() ? (PyObject *)state : Py_NewRef(Py_None);
}

static PyMethodDef precedents_functions[] = {
    {"identities", _PyCFunction_CAST(identities), METH_FASTCALL, NULL},
    {"precedent_key", _PyCFunction_CAST(precedent_key), METH_FASTCALL, NULL},
    {"follow_precedent", _PyCFunction_CAST(follow_precedent), METH_FASTCALL, NULL},
    {0},
};

int
precedents_init(PyObject *module)
{
    if (released_name == NULL) {
        notes_name = PyUnicode_InternFromString("__notes__");
        released_name = notes_name ? PyUnicode_InternFromString("_tracer_report") : NULL;
    }
    return released_name ? PyModule_AddFunctions(module, precedents_functions) : -1;
}
