/* Which op a frame runs. `runs` and `running` say so as the frame starts, `Spawns` as its coroutine is
   made into a task, and `Resumes` through an argument, which costs nothing until someone captures. */
#include "core.h"

PyObject *running_by_frame; /* {id(frame): RunningObject} */
static PyTypeObject RunningType;
static Py_ssize_t report_count;
static PyObject *gap_remark, *frame_name, *await_getter;
static PyObject *is_shared; /* kept once it is set, since another thread may be calling it */
static int workers_may_be_shared;

/* A new reference, or NULL without an error. */
RunningObject *
entered_by(Frame *frame)
{
    PyObject *key = PyLong_FromVoidPtr(frame->frame_obj);
    RunningObject *entered = key ? (RunningObject *)dict_lookup(running_by_frame, key) : NULL;
    if (key == NULL) {
        PyErr_Clear();
    }
    /* A generator can be closed without an event, and its address then goes to another frame. */
    if (entered && entered->code != (PyObject *)frame_code(frame)) {
        Py_CLEAR(entered);
    }
    Py_XDECREF(key);
    return entered;
}

static int
declared_by(Frame *frame, Running *found)
{
    RunningObject *entered = entered_by(frame);
    Running *running = entered ? &entered->running : NULL;
    int is_declared = running && (is_origin(running->origin) || running->pooled);
    if (is_declared && is_origin(running->origin)) {
        found->origin = Py_NewRef(running->origin);
        found->within = Py_XNewRef(running->within);
        found->remark = Py_XNewRef(running->remark);
    }
    else if (is_declared) {
        found->pooled = 1; /* a worker between two jobs continues nothing */
    }
    Py_XDECREF(entered);
    return is_declared;
}

static int
spawned_as(Frame *frame, Running *found)
{
    Record *task = task_run_by(frame);
    if (task) {
        found->origin = origin_in(task);
        found->remark = Py_NewRef(task->spawner->remark);
        found->pooled = task->spawner->pooled;
    }
    return task != NULL;
}

/* An Origin or None. The program may have called capture(), so only its own exceptions come out as NULL. */
static PyObject *
origin_of_job(Frame *frame, Hook *hook)
{
    PyObject *op = frame_argument(frame, hook->resumes);
    if (is_set(op) && is_set(hook->attribute)) {
        Py_SETREF(op, PyObject_GetAttr(op, hook->attribute));
        if (op == NULL && PyErr_ExceptionMatches(PyExc_AttributeError)) {
            PyErr_Clear(); /* a worker that has no job yet */
        }
    }
    if (RARELY(workers_may_be_shared) && hook->pooled && is_set(op)) {
        PyObject *answer = PyObject_CallOneArg(is_shared, op);
        if (answer != Py_False) {
            Py_SETREF(op, answer ? Py_NewRef(Py_None) : NULL);
        }
        Py_XDECREF(answer);
    }
    PyObject *origin = op ? origin_of(op) : NULL;
    Py_XDECREF(op);
    if (origin == NULL && (!PyErr_Occurred() || contain(-1) == 0)) {
        Py_RETURN_NONE;
    }
    return origin;
}

static int
resumed_by(Frame *frame, Hook *hook, Running *found)
{
    PyObject *origin = origin_of_job(frame, hook);
    if (origin == NULL) {
        return -1;
    }
    if (origin == Py_None && !hook->pooled) {
        Py_DECREF(origin);
        return 0;
    }
    found->origin = origin;
    found->remark = is_set(hook->remark) ? Py_NewRef(hook->remark) : NULL;
    found->pooled = hook->pooled;
    return 1;
}

/* A compiled loop runs its tasks directly under the function that started the loop. */
static int
is_an_unseen_task(Frame *frame)
{
    PyObject *coroutine = frame_coroutine(frame);
    Frame *caller = coroutine ? skip_shims(frame->previous) : NULL;
    PyObject *site = caller ? site_of((PyObject *)frame_code(caller)) : NULL;
    int runs_a_loop = 0;
    if (site) {
        EACH_HOOK(hook, site) {
            runs_a_loop |= hook->spawns != NO_ARGUMENT && !is_set(hook->remark);
        }
        Py_DECREF(site);
    }
    return runs_a_loop && !is_recorded(coroutine);
}

/* 1 after filling `found` with new references, 0 if the frame runs no op, and -1 on an error. */
int
running_in(Frame *frame, PyObject *site, Running *found)
{
    int status = 0;
    if (site && frame->frame_obj && PyDict_GET_SIZE(running_by_frame)) {
        status = declared_by(frame, found);
    }
    if (site) {
        EACH_HOOK(hook, site) {
            if (status == 0 && hook->resumes != NO_ARGUMENT) {
                status = resumed_by(frame, hook, found);
            }
        }
    }
    if (status == 0) {
        status = spawned_as(frame, found);
    }
    if (status == 0 && is_an_unseen_task(frame)) {
        found->origin = capture_apart(frame->previous);
        found->remark = Py_NewRef(gap_remark);
        status = found->origin ? 1 : -1;
    }
    return status;
}

static int
tie_to_frame(RunningObject *self, PyFrameObject *frame)
{
    prepare_thread_for_crash();
    Py_XSETREF(self->code, (PyObject *)PyFrame_GetCode(frame));
    self->frame_id = (Py_ssize_t)frame;
    self->reports_before = report_count;
    PyObject *key = PyLong_FromVoidPtr(frame);
    int status = key ? PyDict_SetItem(running_by_frame, key, (PyObject *)self) : -1;
    Py_XDECREF(key);
    return status;
}

/* For the current frame, which is under a `runs` mark. */
int
begin_running(PyObject *op, PyObject *origin)
{
    PyFrameObject *frame = PyEval_GetFrame();
    RunningObject *self = frame ? (RunningObject *)PyType_GenericAlloc(&RunningType, 0) : NULL;
    if (self == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    self->running.origin = Py_NewRef(origin);
    self->running.within = Py_NewRef(Py_None);
    self->running.label = op == Py_None ? Py_NewRef(op) : PyType_GetName(Py_TYPE(op));
    int status = self->running.label ? tie_to_frame(self, frame) : -1;
    Py_DECREF(self);
    return status;
}

void
end_running(Frame *frame)
{
    PyObject *pending = PyErr_GetRaisedException();
    PyObject *key = PyLong_FromVoidPtr(frame->frame_obj);
    if (key) {
        PyDict_DelItem(running_by_frame, key); /* it is missing if the call began before tracing did */
        Py_DECREF(key);
    }
    PyErr_SetRaisedException(pending);
}

static PyObject *
enter(PyObject *Py_UNUSED(module), PyObject *args)
{
    RunningObject *self;
    PyFrameObject *frame;
    if (!PyArg_ParseTuple(args, "O!O!", &RunningType, &self, &PyFrame_Type, &frame) ||
        tie_to_frame(self, frame) < 0 || ensure_site(self->code) < 0) {
        return NULL;
    }
    Py_RETURN_NONE;
}

Py_ssize_t
next_report_number(void)
{
    return increment(&report_count);
}

static PyObject *
count_report(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    return PyLong_FromSsize_t(next_report_number());
}

static PyObject *
find_shared_workers_with(PyObject *Py_UNUSED(module), PyObject *function)
{
    if (is_shared == NULL && function != Py_None) {
        is_shared = Py_NewRef(function);
    }
    workers_may_be_shared = function != Py_None;
    Py_RETURN_NONE;
}

static PyObject *
innermost_frame(PyObject *Py_UNUSED(module), PyObject *outermost)
{
    if (!PyCoro_CheckExact(outermost)) {
        Py_RETURN_NONE;
    }
    PyObject *coroutine = Py_NewRef(outermost), *awaited;
    descrgetfunc get = Py_TYPE(await_getter)->tp_descr_get;
    while ((awaited = get(await_getter, coroutine, NULL)) && PyCoro_CheckExact(awaited)) {
        Py_SETREF(coroutine, awaited);
    }
    PyObject *frame = awaited ? PyObject_GetAttr(coroutine, frame_name) : NULL;
    Py_XDECREF(awaited);
    Py_DECREF(coroutine);
    return frame;
}

static void
running_dealloc(PyObject *object)
{
    RunningObject *self = (RunningObject *)object;
    Py_XDECREF(self->running.origin);
    Py_XDECREF(self->running.label);
    Py_XDECREF(self->running.within);
    Py_XDECREF(self->running.remark);
    Py_XDECREF(self->ledger);
    Py_XDECREF(self->code);
    Py_TYPE(self)->tp_free(self);
}

static PyMemberDef running_members[] = {
    {"origin", Py_T_OBJECT_EX, offsetof(RunningObject, running.origin), 0, NULL},
    {"label", Py_T_OBJECT_EX, offsetof(RunningObject, running.label), 0, NULL},
    {"within", Py_T_OBJECT_EX, offsetof(RunningObject, running.within), 0, NULL},
    {"_remark", _Py_T_OBJECT, offsetof(RunningObject, running.remark), 0, NULL},
    {"_pooled", Py_T_BOOL, offsetof(RunningObject, running.pooled), 0, NULL},
    {"_ledger", _Py_T_OBJECT, offsetof(RunningObject, ledger), 0, NULL},
    {"_item_id", Py_T_PYSSIZET, offsetof(RunningObject, item_id), 0, NULL},
    {"_code", Py_T_OBJECT_EX, offsetof(RunningObject, code), Py_READONLY, NULL},
    {"_frame_id", Py_T_PYSSIZET, offsetof(RunningObject, frame_id), Py_READONLY, NULL},
    {"_reports_before", Py_T_PYSSIZET, offsetof(RunningObject, reports_before), Py_READONLY, NULL},
    {0},
};

static PyTypeObject RunningType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer._capture.native.Running",
    .tp_basicsize = sizeof(RunningObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
    .tp_dealloc = running_dealloc,
    .tp_members = running_members,
};

static PyMethodDef running_functions[] = {
    {"enter", enter, METH_VARARGS, NULL},
    {"innermost_frame", innermost_frame, METH_O, NULL},
    {"find_shared_workers_with", find_shared_workers_with, METH_O, NULL},
    {"count_report", count_report, METH_NOARGS, NULL},
    {0},
};

int
running_init(PyObject *module)
{
    if (running_by_frame == NULL) {
        await_getter = PyObject_GetAttrString((PyObject *)&PyCoro_Type, "cr_await");
        frame_name = await_getter ? PyUnicode_InternFromString("cr_frame") : NULL;
        gap_remark = frame_name ? PyUnicode_InternFromString("in a task whose creator was not seen") : NULL;
        running_by_frame = gap_remark ? PyDict_New() : NULL;
    }
    if (running_by_frame == NULL) {
        return -1;
    }
    return PyModule_AddObjectRef(module, "running_by_frame", running_by_frame) ||
           PyModule_AddType(module, &RunningType) || PyModule_AddFunctions(module, running_functions);
}
