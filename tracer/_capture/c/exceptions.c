/* The tracer's state on an exception. It lives in the `notes` field of the C struct, which CPython
   traverses and clears but never fills: `add_note` uses the `__notes__` attribute. */
#include "core.h"

static int
state_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((State *)self)->report);
    Py_VISIT(((State *)self)->waiting);
    return 0;
}

static int
state_clear(PyObject *self)
{
    Py_CLEAR(((State *)self)->report);
    Py_CLEAR(((State *)self)->waiting);
    Py_CLEAR(((State *)self)->top_code);
    return 0;
}

static void
state_dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    state_clear(self);
    Py_TYPE(self)->tp_free(self);
}

static PyMemberDef state_members[] = {
    {"report", _Py_T_OBJECT, offsetof(State, report), 0, NULL},
    {"waiting", _Py_T_OBJECT, offsetof(State, waiting), 0, NULL},
    {"number", Py_T_PYSSIZET, offsetof(State, number), 0, NULL},
    {"is_attached", Py_T_BOOL, offsetof(State, is_attached), 0, NULL},
    {"top_id", Py_T_PYSSIZET, offsetof(State, top_id), Py_READONLY, NULL},
    {"top_code", _Py_T_OBJECT, offsetof(State, top_code), Py_READONLY, NULL},
    {"top_traces_lines", Py_T_BOOL, offsetof(State, top_traces_lines), Py_READONLY, NULL},
    {0},
};

static PyTypeObject StateType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer._capture.native.State",
    .tp_basicsize = sizeof(State),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_dealloc = state_dealloc,
    .tp_traverse = state_traverse,
    .tp_clear = state_clear,
    .tp_members = state_members,
};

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

/* A state is never replaced, so reading it needs no lock. */
static PyObject *
ensure_state(PyObject *Py_UNUSED(module), PyObject *object)
{
    PyBaseExceptionObject *exception = as_exception(object);
    PyObject *state = exception ? PyType_GenericAlloc(&StateType, 0) : NULL;
    if (state == NULL) {
        return NULL;
    }
    BEGIN_EXCLUSIVE(exception);
    if (exception->notes == NULL) {
        exception->notes = Py_NewRef(state);
    }
    END_EXCLUSIVE();
    Py_DECREF(state);
    return Py_NewRef(exception->notes);
}

static int
is_being_handled(PyObject *exception)
{
    PyObject *handled = PyErr_GetHandledException();
    Py_XDECREF(handled);
    return handled == exception;
}

/* NULL on an error, or without one if another thread was quicker. The twin explains the steps. */
State *
store_report(PyObject *exception, PyObject *given, int is_job, Py_ssize_t last_number)
{
    State *state = (State *)ensure_state(NULL, exception);
    if (state == NULL) {
        return NULL;
    }
    int is_stored;
    PyTracebackObject *top = (PyTracebackObject *)PyException_GetTraceback(exception);
    PyFrameObject *frame = top && PyTraceBack_Check(top) ? top->tb_frame : NULL;
    PyObject *code = frame ? (PyObject *)PyFrame_GetCode(frame) : NULL, *report = Py_NewRef(given);
    if (is_job && code && ((PyCodeObject *)code)->co_flags & CO_COROUTINE && !is_being_handled(exception)) {
        frame->f_trace_lines = 0;
    }
    BEGIN_EXCLUSIVE(state);
    is_stored = state->number == last_number;
    if (is_stored) {
        report = exchange(&state->report, report);
        code = exchange(&state->top_code, code);
        state->number = next_report_number();
        state->top_id = frame ? (Py_ssize_t)top : 0;
        state->top_traces_lines = frame && frame->f_trace_lines;
    }
    END_EXCLUSIVE();
    Py_XDECREF(report);
    Py_XDECREF(code);
    Py_XDECREF(top);
    if (!is_stored) {
        Py_CLEAR(state);
    }
    return state;
}

static PyObject *
store_report_from_python(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 4) {
        return PyErr_Format(PyExc_TypeError, "store_report() takes an exception, a report, is_job and a number");
    }
    Py_ssize_t last_number = PyLong_AsSsize_t(args[3]);
    int is_job = PyErr_Occurred() ? -1 : PyObject_IsTrue(args[2]);
    State *state = is_job < 0 ? NULL : store_report(args[0], args[1], is_job, last_number);
    return state || PyErr_Occurred() ? (PyObject *)state : Py_NewRef(Py_None);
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

static PyObject *
attributes_of(PyObject *Py_UNUSED(module), PyObject *object)
{
    PyBaseExceptionObject *exception = as_exception(object);
    if (exception == NULL) {
        return NULL;
    }
    PyObject *attributes;
    BEGIN_EXCLUSIVE(exception);
    attributes = Py_NewRef(exception->dict ? exception->dict : Py_None);
    END_EXCLUSIVE();
    return attributes;
}

static PyMethodDef exceptions_functions[] = {
    {"attributes_of", attributes_of, METH_O, NULL},
    {"store_report", _PyCFunction_CAST(store_report_from_python), METH_FASTCALL, NULL},
    {"state_of", state_of, METH_O, NULL},
    {"ensure_state", ensure_state, METH_O, NULL},
    {"drop_empty_dict", drop_empty_dict, METH_O, NULL},
    {0},
};

int
exceptions_init(PyObject *module)
{
    return PyModule_AddType(module, &StateType) || PyModule_AddFunctions(module, exceptions_functions);
}
