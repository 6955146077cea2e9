/* The sys.monitoring callbacks. In each, the monitored frame is the thread's current one. */
#include "core.h"

enum { RESULT = -1 };

/* Python calls allowed beyond the program's limit, so that a probe works in its deepest frame. */
enum { HEADROOM = 100 };

int sites_changed = 1;
static Lock site_lock;
static Py_ssize_t site_index = -1; /* among the extra slots of every code object */

PyObject *
site_of(PyObject *code)
{
    void *site = NULL;
    lock(&site_lock);
    if (PyCode_Check(code) && ((PyCodeObject *)code)->co_extra) {
        PyUnstable_Code_GetExtra(code, site_index, &site);
        Py_XINCREF(site);
    }
    unlock(&site_lock);
    return site;
}

static PyObject *
watch(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *code, *site;
    if (!PyArg_ParseTuple(args, "O!O", &PyCode_Type, &code, &site)) {
        return NULL;
    }
    if (site != Py_None && !(PyTuple_Check(site) && PyTuple_GET_SIZE(site) == SITE_SIZE)) {
        return PyErr_Format(PyExc_TypeError, "not a site: %R", site);
    }
    PyObject *old = site_of(code); /* freed outside the lock */
    lock(&site_lock);
    int status = PyUnstable_Code_SetExtra(code, site_index, site == Py_None ? NULL : Py_NewRef(site));
    sites_changed++;
    unlock(&site_lock);
    Py_XDECREF(old);
    return status < 0 ? NULL : Py_NewRef(Py_None);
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
build(PyObject *site, Frame *frame, PyObject *result)
{
    if (PyTuple_GET_ITEM(site, UNLESS) != Py_None) {
        PyObject *excuse = frame_argument(frame, index_in(site, UNLESS));
        int excused = excuse != Py_None;
        Py_XDECREF(excuse);
        if (excused) {
            return 0;
        }
    }
    int index = index_in(site, BUILDS);
    PyObject *op = index == RESULT ? Py_NewRef(result) : frame_argument(frame, index);
    PyObject *only = PyTuple_GET_ITEM(site, ONLY);
    if (op == NULL) {
        return 0;
    }
    int wanted = 1;
    if (only != Py_None) {
        PyObject *answer = PyObject_CallOneArg(only, op);
        wanted = answer ? answer == Py_True : -1;
        Py_XDECREF(answer);
    }
    Frame *top = index == RESULT ? frame->previous : caller_of_constructor(frame, op);
    int status = wanted > 0 ? record_origin(op, top, index != RESULT) : wanted;
    Py_DECREF(op);
    return status;
}

static int
spawn(PyObject *spawns, Frame *frame)
{
    PyObject *coroutine = frame_argument(frame, index_in(spawns, ARGUMENT));
    int status = coroutine ? record_task(coroutine, frame->previous, spawns) : 0;
    Py_XDECREF(coroutine);
    return status;
}

static int
begin_running(PyObject *site, Frame *frame)
{
    PyObject *op = frame_argument(frame, index_in(site, RUNS));
    if (op == NULL) {
        return 0;
    }
    PyObject *origin = origin_of(NULL, op);
    PyObject *label = !origin ? NULL : op == Py_None ? Py_NewRef(op) : PyType_GetName(Py_TYPE(op));
    PyFrameObject *object = PyEval_GetFrame();
    PyObject *activity = label ? activity_new(origin, label, (PyObject *)frame_code(frame), object) : NULL;
    PyObject *key = activity ? PyLong_FromVoidPtr(object) : NULL;
    int status = key ? PyDict_SetItem(activities, key, activity) : -1;
    Py_XDECREF(key);
    Py_XDECREF(activity);
    Py_XDECREF(label);
    Py_XDECREF(origin);
    Py_DECREF(op);
    return status;
}

static void
end_running(Frame *frame)
{
    PyObject *key = PyLong_FromVoidPtr(frame->frame_obj);
    if (key == NULL || PyDict_DelItem(activities, key) < 0) {
        PyErr_Clear(); /* it began before tracing did */
    }
    Py_XDECREF(key);
}

static int
call_handler(PyObject *handler, PyObject *value)
{
    PyObject *args[] = {(PyObject *)PyEval_GetFrame(), value};
    PyObject *result = args[0] ? PyObject_Vectorcall(handler, args, 2, NULL) : PyErr_NoMemory();
    Py_XDECREF(result);
    return result ? 0 : -1;
}

/* An error that left a callback would become the program's. Only KeyboardInterrupt and its kin may. */
static int
contain_error(void)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception)) {
        return -1;
    }
    PyObject *error = PyErr_GetRaisedException();
    Py_XDECREF(PyObject_CallOneArg(hooks.on_fault, error));
    Py_DECREF(error);
    PyErr_Clear();
    return 0;
}

static inline Py_ALWAYS_INLINE PyObject *
dispatch(int event, PyObject *const *args, Py_ssize_t count)
{
    PyObject *site = count >= 2 ? site_of(args[0]) : NULL;
    if (site == NULL) {
        Py_RETURN_NONE;
    }
    PyThreadState *thread = PyThreadState_Get();
    Frame *frame = current_frame(thread);
    PyObject *value = count > 2 ? args[2] : Py_None, *handler = PyTuple_GET_ITEM(site, event);
    int runs = PyTuple_GET_ITEM(site, RUNS) != Py_None, status = 0;

    /* Compiled code (Cython) fires events for code objects that have no interpreter frame. */
    if (frame && !frame_is_shim(frame) && (PyObject *)frame_code(frame) == args[0]) {
        thread->py_recursion_remaining += HEADROOM;
        if (event == ON_START && runs) {
            status = begin_running(site, frame);
        }
        if (event == ON_START && status == 0 && PyTuple_GET_ITEM(site, SPAWNS) != Py_None) {
            status = spawn(PyTuple_GET_ITEM(site, SPAWNS), frame);
        }
        if (event == ON_RETURN && PyTuple_GET_ITEM(site, BUILDS) != Py_None) {
            status = build(site, frame, value);
        }
        if (status == 0 && handler != Py_None) {
            status = call_handler(handler, value);
        }
        if (status < 0) {
            status = contain_error();
        }
        if (event != ON_START && runs && status == 0) {
            end_running(frame);
        }
        thread->py_recursion_remaining -= HEADROOM;
    }
    Py_DECREF(site);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *
on_start(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    return dispatch(ON_START, args, count);
}

static PyObject *
on_return(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    return dispatch(ON_RETURN, args, count);
}

static Py_NO_INLINE int
fail_task(PyObject *code, PyObject *exception)
{
    PyThreadState *thread = PyThreadState_Get();
    Frame *frame = current_frame(thread);
    Record *task = frame && !frame_is_shim(frame) && (PyObject *)frame_code(frame) == code ? task_run_by(frame) : NULL;
    PyObject *handler = task ? PyTuple_GET_ITEM(task->spawns, ON_FAILURE) : Py_None;
    if (handler == Py_None) {
        return 0;
    }
    thread->py_recursion_remaining += HEADROOM;
    PyObject *result = PyObject_CallFunctionObjArgs(handler, frame_coroutine(frame), exception, NULL);
    int status = result ? 0 : contain_error();
    Py_XDECREF(result);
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
    PyObject *result = dispatch(ON_UNWIND, args, count);
    if (result && code->co_flags & CO_COROUTINE && fail_task(args[0], args[2]) < 0) {
        Py_CLEAR(result);
    }
    return result;
}

static PyMethodDef functions[] = {
    {"watch", watch, METH_VARARGS, NULL},
    {"on_start", _PyCFunction_CAST(on_start), METH_FASTCALL, NULL},
    {"on_return", _PyCFunction_CAST(on_return), METH_FASTCALL, NULL},
    {"on_unwind", _PyCFunction_CAST(on_unwind), METH_FASTCALL, NULL},
    {0},
};

static void
release_site(void *site)
{
    Py_XDECREF(site);
}

int
events_init(PyObject *module)
{
    if (site_index < 0 && (site_index = PyUnstable_Eval_RequestCodeExtraIndex(release_site)) < 0) {
        PyErr_SetString(PyExc_ImportError, "code objects have no extra slot left");
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
