/* The sys.monitoring callbacks. In each, the monitored frame is the thread's current one. */
#include "core.h"

typedef enum { START, YIELD, RETURN, UNWIND } Event;

/* Python calls allowed beyond the program's limit, so that a probe works in its deepest frame. */
enum { HEADROOM = 100 };

/* An error that left a callback would become the program's. on_fault raises only what is the program's. */
int
contain(int status)
{
    if (status == 0 || !PyErr_ExceptionMatches(PyExc_Exception)) {
        return status;
    }
    PyObject *error = PyErr_GetRaisedException();
    PyObject *result = PyObject_CallOneArg(on_fault, error);
    Py_DECREF(error);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static int
call(PyObject *handler, PyObject *subject, PyObject *value)
{
    PyObject *args[] = {subject, value};
    PyObject *result = subject ? PyObject_Vectorcall(handler, args, 2, NULL) : PyErr_NoMemory();
    Py_XDECREF(result);
    return result ? 0 : -1;
}

/* An op is built where its class is called, so the __init__ of each subclass is left out. */
static Frame *
caller_of_constructor(Frame *frame, PyObject *op)
{
    PyObject *name = frame_code(frame)->co_name;
    for (Frame *outer = frame->previous; outer; outer = outer->previous) {
        if (frame_is_shim(outer)) {
            continue;
        }
        PyCodeObject *code = frame_code(outer);
        PyObject *self = code->co_name == name && code->co_argcount ? frame_argument(outer, 0) : NULL;
        Py_XDECREF(self);
        if (self != op) {
            break;
        }
        frame = outer;
    }
    return frame->previous;
}

static int
build(Hook *hook, Frame *frame, PyObject *result)
{
    if (hook->unless != NO_ARGUMENT) {
        PyObject *excuse = frame_argument(frame, hook->unless);
        Py_XDECREF(excuse);
        if (excuse != Py_None) {
            return 0;
        }
    }
    int is_result = hook->builds == RESULT;
    PyObject *op = is_result ? Py_NewRef(result) : frame_argument(frame, hook->builds);
    if (op == NULL) {
        return 0;
    }
    int wanted = 1;
    if (is_set(hook->only)) {
        PyObject *answer = PyObject_CallOneArg(hook->only, op);
        wanted = answer ? answer == Py_True : -1;
        Py_XDECREF(answer);
    }
    Frame *top = is_result ? frame->previous : caller_of_constructor(frame, op);
    int status = wanted > 0 ? record_origin(op, top, !is_result) : wanted;
    Py_DECREF(op);
    return status;
}

static int
spawn(Hook *hook, Frame *frame)
{
    PyObject *coroutine = frame_argument(frame, hook->spawns);
    int status = coroutine ? record_task(coroutine, frame->previous, hook) : 0;
    Py_XDECREF(coroutine);
    return status;
}

/* Of the arguments that several marks say the frame runs, the first with an origin counts. */
static int
run(Hook *hook, Frame *frame, int *is_settled)
{
    PyObject *op = *is_settled ? NULL : frame_argument(frame, hook->runs);
    if (op == NULL) {
        return 0;
    }
    PyObject *origin = origin_of(op);
    int status = origin ? begin_running(op, origin) : -1;
    *is_settled = is_set(origin);
    Py_XDECREF(origin);
    Py_DECREF(op);
    return status;
}

/* 1 or 0, or -1 on an error. A tuple of tests passes if any of them does. */
static int
ask(PyObject *test, PyObject *subject)
{
    int passes = 0;
    if (PyTuple_CheckExact(test)) {
        for (Py_ssize_t i = 0; passes == 0 && i < PyTuple_GET_SIZE(test); i++) {
            passes = ask(PyTuple_GET_ITEM(test, i), subject);
        }
    }
    else if (!Py_IS_TYPE(test, &PyMethodDescr_Type) || PyObject_TypeCheck(subject, PyDescr_TYPE(test))) {
        PyObject *answer = PyObject_CallOneArg(test, subject);
        passes = answer ? PyObject_IsTrue(answer) : -1;
        Py_XDECREF(answer);
    }
    return passes;
}

/* The test is asked of the argument, or of its first item. */
static int
passes_test(Hook *hook, Frame *frame)
{
    PyObject *argument = frame_argument(frame, hook->when), *subject = argument ? argument : Py_None;
    if (PyTuple_CheckExact(subject)) {
        subject = PyTuple_GET_SIZE(subject) ? PyTuple_GET_ITEM(subject, 0) : NULL;
    }
    int passes = subject ? ask(hook->test, subject) : 0;
    Py_XDECREF(argument);
    return passes;
}

static inline int
call_handler(Hook *hook, PyObject *handler, Frame *frame, PyObject *value)
{
    int passes = hook->when == NO_ARGUMENT ? 1 : passes_test(hook, frame);
    return passes > 0 ? call(handler, (PyObject *)PyEval_GetFrame(), value) : passes;
}

/* All marks act before any handler, so that a handler finds the origins. */
static inline Py_ALWAYS_INLINE int
act(Event event, PyObject *site, Frame *frame, PyObject *value)
{
    int status = 0, runs = 0, is_settled = 0;
    EACH_HOOK(hook, site) {
        runs |= hook->runs != NO_ARGUMENT;
        if (status == 0 && event == START && hook->runs != NO_ARGUMENT) {
            status = contain(run(hook, frame, &is_settled));
        }
        if (status == 0 && event == START && hook->spawns != NO_ARGUMENT) {
            status = contain(spawn(hook, frame));
        }
        if (status == 0 && event == START && RARELY(hook->opens != NO_ARGUMENT)) {
            status = contain(record_opening(hook, frame));
        }
        if (status == 0 && event == START && hook->puts) {
            status = contain(put_item(hook, frame));
        }
        if (status == 0 && event == RETURN && hook->takes) {
            status = contain(take_item(hook, frame, value));
        }
        if (status == 0 && event == RETURN && hook->builds != NO_ARGUMENT) {
            status = contain(build(hook, frame, value));
        }
        if (status == 0 && event == YIELD && hook->builds == RESULT) {
            status = contain(build(hook, frame, value));
        }
    }
    if (event == YIELD) {
        return status; /* the call goes on */
    }
    EACH_HOOK(hook, site) {
        PyObject *handler = event == START ? hook->on_start : event == RETURN ? hook->on_return : hook->on_raise;
        if (status == 0 && is_set(handler)) {
            status = contain(call_handler(hook, handler, frame, value));
        }
    }
    if (event != START && runs) {
        end_running(frame);
    }
    return status;
}

/* NULL under compiled code (Cython), which fires events for code objects that have no interpreter frame. */
static inline Frame *
monitored_frame(PyThreadState *thread, PyObject *code)
{
    Frame *frame = current_frame(thread);
    return frame && !frame_is_shim(frame) && (PyObject *)frame_code(frame) == code ? frame : NULL;
}

static inline Py_ALWAYS_INLINE PyObject *
dispatch(Event event, PyObject *const *args, Py_ssize_t count)
{
    PyObject *site = count >= 2 ? site_of(args[0]) : NULL;
    if (site == NULL) {
        Py_RETURN_NONE;
    }
    PyThreadState *thread = PyThreadState_Get();
    Frame *frame = monitored_frame(thread, args[0]);
    int status = 0;
    if (frame) {
        thread->py_recursion_remaining += HEADROOM;
        status = act(event, site, frame, count > 2 ? args[2] : Py_None);
        thread->py_recursion_remaining -= HEADROOM;
    }
    Py_DECREF(site);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *
on_start(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    return dispatch(START, args, count);
}

static PyObject *
on_yield(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    return dispatch(YIELD, args, count);
}

static PyObject *
on_return(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    return dispatch(RETURN, args, count);
}

static Py_NO_INLINE int
fail_task(PyObject *code, PyObject *exception)
{
    PyThreadState *thread = PyThreadState_Get();
    Frame *frame = monitored_frame(thread, code);
    Record *task = frame ? task_run_by(frame) : NULL;
    if (task == NULL) {
        return 0;
    }
    thread->py_recursion_remaining += HEADROOM;
    PyObject *coroutine = frame_coroutine(frame), *first = task->spawner->on_failure;
    int status = is_set(first) ? contain(call(first, coroutine, exception)) : 0;
    for (Py_ssize_t i = 0; status == 0 && task->also && i < PyList_GET_SIZE(task->also); i++) {
        status = contain(call(PyList_GET_ITEM(task->also, i), coroutine, exception));
    }
    thread->py_recursion_remaining -= HEADROOM;
    return status;
}

/* Every exception in the program comes here, for each frame that it leaves. */
static PyObject *
on_unwind(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    PyCodeObject *code = count == 3 && PyCode_Check(args[0]) ? (PyCodeObject *)args[0] : NULL;
    if (code == NULL || (code->co_extra == NULL && !(code->co_flags & CO_COROUTINE))) {
        Py_RETURN_NONE;
    }
    PyObject *result = dispatch(UNWIND, args, count);
    if (result && code->co_flags & CO_COROUTINE && fail_task(args[0], args[2]) < 0) {
        Py_CLEAR(result);
    }
    return result;
}

static PyMethodDef events_functions[] = {
    {"on_start", _PyCFunction_CAST(on_start), METH_FASTCALL, NULL},
    {"on_yield", _PyCFunction_CAST(on_yield), METH_FASTCALL, NULL},
    {"on_return", _PyCFunction_CAST(on_return), METH_FASTCALL, NULL},
    {"on_unwind", _PyCFunction_CAST(on_unwind), METH_FASTCALL, NULL},
    {0},
};

int
events_init(PyObject *module)
{
    return PyModule_AddFunctions(module, events_functions);
}
