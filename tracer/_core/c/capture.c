/* capture(): the stack, continuing the origin of the op, task or job that is running, if any. */
#include "core.h"

enum { MOST_LINKS = 32 };

PyObject *activities; /* {id(frame): Activity} */
static PyObject *fetch; /* kept once it is set, since another thread may be calling it */
static int fetching;
static Lock count_lock;
static Py_ssize_t report_count;

PyObject *
activity_new(PyObject *origin, PyObject *label, PyObject *code, PyFrameObject *frame)
{
    prepare_thread_for_crash();
    Activity *activity = (Activity *)PyType_GenericAlloc(&ActivityType, 0);
    if (activity != NULL) {
        activity->reports_before = report_count;
        activity->origin = Py_NewRef(origin);
        activity->label = Py_NewRef(label);
        activity->within = Py_NewRef(Py_None);
        activity->code = Py_NewRef(code);
        activity->frame_id = (Py_ssize_t)frame;
    }
    return (PyObject *)activity;
}

static PyObject *
activity_alloc(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(keywords))
{
    prepare_thread_for_crash();
    return type->tp_alloc(type, 0);
}

static void
activity_dealloc(PyObject *self)
{
    Activity *activity = (Activity *)self;
    Py_XDECREF(activity->origin);
    Py_XDECREF(activity->label);
    Py_XDECREF(activity->within);
    Py_XDECREF(activity->code);
    Py_TYPE(self)->tp_free(self);
}

static PyMemberDef activity_members[] = {
    {"origin", Py_T_OBJECT_EX, offsetof(Activity, origin), 0, NULL},
    {"label", Py_T_OBJECT_EX, offsetof(Activity, label), 0, NULL},
    {"within", Py_T_OBJECT_EX, offsetof(Activity, within), 0, NULL},
    {"_code", Py_T_OBJECT_EX, offsetof(Activity, code), 0, NULL},
    {"_frame_id", Py_T_PYSSIZET, offsetof(Activity, frame_id), 0, NULL},
    {"_reports_before", Py_T_PYSSIZET, offsetof(Activity, reports_before), 0, NULL},
    {0},
};

PyTypeObject ActivityType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer._core.native.Activity",
    .tp_basicsize = sizeof(Activity),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = activity_alloc,
    .tp_dealloc = activity_dealloc,
    .tp_members = activity_members,
};

/* The origin of the op that `frame` runs: NULL if there is none, or on an error. */
static PyObject *
origin_run_by(Frame *frame)
{
    PyObject *key = PyLong_FromVoidPtr(frame->frame_obj);
    Activity *activity = key ? (Activity *)dict_lookup(activities, key) : NULL;
    PyObject *origin = NULL;
    /* A generator can be closed without an event, and its address then goes to another frame. */
    if (activity && activity->code == (PyObject *)frame_code(frame) && is_origin(activity->origin)) {
        origin = is_origin(activity->within)
                     ? PyObject_CallMethod(activity->origin, "continuing", "O", activity->within)
                     : Py_NewRef(activity->origin);
    }
    Py_XDECREF(activity);
    Py_XDECREF(key);
    return origin;
}

/* The frames from `top` to `last`, after `parent`, whose reference it takes. */
static PyObject *
snapshot_continuing(Frame *top, Frame *last, PyObject *parent, PyObject *remark)
{
    if (((Snapshot *)parent)->links >= MOST_LINKS) {
        Py_SETREF(parent, PyObject_CallMethod(parent, "_abridged", NULL));
    }
    PyObject *snapshot = parent ? snapshot_of(top, last->previous, (Snapshot *)parent, remark) : NULL;
    Py_XDECREF(parent);
    return snapshot;
}

/* For a frame that runs a job. NULL without an error if the walk should go on outward. */
static PyObject *
snapshot_resuming(Frame *top, Frame *frame, PyObject *resumes)
{
    PyObject *op = frame_argument(frame, index_in(resumes, ARGUMENT));
    PyObject *attribute = PyTuple_GET_ITEM(resumes, ATTRIBUTE);
    if (op && op != Py_None && attribute != Py_None) {
        Py_SETREF(op, PyObject_GetAttr(op, attribute));
    }
    PyObject *parent = op ? origin_of(NULL, op) : NULL;
    Py_XDECREF(op);
    if (parent && PyTuple_GET_ITEM(resumes, POOLED) == Py_True) {
        PyObject *own = snapshot_of(top, frame->previous, NULL, NULL);
        PyObject *serves = own ? PyObject_CallMethod(own, "_serves_many", NULL) : NULL;
        int alone = serves != Py_False || parent == Py_None;
        Py_XDECREF(serves);
        if (alone) {
            Py_DECREF(parent);
            if (serves == NULL) {
                Py_CLEAR(own);
            }
            return own;
        }
        Py_DECREF(own);
    }
    if (!is_origin(parent)) {
        Py_XDECREF(parent);
        return NULL;
    }
    return snapshot_continuing(top, frame, parent, PyTuple_GET_ITEM(resumes, REMARK));
}

/* Stops at the innermost frame that runs an op, a task or a job. NULL without an error if none does. */
static Py_NO_INLINE PyObject *
capture_continuing(Frame *top)
{
    for (Frame *frame = top; frame; frame = frame->previous) {
        if (frame_is_shim(frame)) {
            continue;
        }
        if (frame->frame_obj && PyDict_GET_SIZE(activities)) {
            PyObject *parent = origin_run_by(frame);
            if (parent || PyErr_Occurred()) {
                return parent ? snapshot_continuing(top, frame, parent, NULL) : NULL;
            }
        }
        Record *task = task_run_by(frame);
        if (task) {
            return snapshot_continuing(top, frame, Py_NewRef(task->origin), PyTuple_GET_ITEM(task->spawns, REMARK));
        }
        PyObject *site = frame_code(frame)->co_extra ? site_of((PyObject *)frame_code(frame)) : NULL;
        PyObject *resumes = site ? PyTuple_GET_ITEM(site, RESUMES) : Py_None;
        PyObject *snapshot = resumes == Py_None ? NULL : snapshot_resuming(top, frame, resumes);
        Py_XDECREF(site);
        if (resumes != Py_None && (snapshot || PyErr_Occurred())) {
            return snapshot;
        }
    }
    return NULL;
}

static Py_NO_INLINE void
look_for_handoffs(Snapshot *snapshot)
{
    int seen = sites_changed, found = 0;
    for (int i = 0; i < snapshot->depth && !found; i++) {
        PyCodeObject *code = snapshot->codes[i];
        PyObject *site = code ? site_of((PyObject *)code) : NULL;
        found = (code && code->co_flags & CO_COROUTINE) || (site && PyTuple_GET_ITEM(site, RESUMES) != Py_None);
        Py_XDECREF(site);
    }
    snapshot->may_resume = found;
    snapshot->sites_seen = seen;
}

PyObject *
capture_from(Frame *top)
{
    if (fetching) {
        PyObject *fetched = PyObject_CallNoArgs(fetch);
        if (fetched != Py_None) {
            return fetched;
        }
        Py_DECREF(fetched);
    }
    Snapshot *whole = (Snapshot *)snapshot_of(top, NULL, NULL, NULL);
    if (RARELY(whole && whole->sites_seen != sites_changed)) {
        look_for_handoffs(whole);
    }
    if (whole && (whole->may_resume || PyDict_GET_SIZE(activities))) {
        PyObject *chained = capture_continuing(top);
        if (chained || PyErr_Occurred()) {
            Py_DECREF(whole);
            return chained;
        }
    }
    return (PyObject *)whole;
}

static PyObject *
capture(PyObject *Py_UNUSED(module), PyObject *const *Py_UNUSED(args), Py_ssize_t count)
{
    /* METH_FASTCALL, since the interpreter has no quick path for a function with METH_NOARGS. */
    if (count) {
        PyErr_SetString(PyExc_TypeError, "capture() takes no arguments");
        return NULL;
    }
    return capture_from(current_frame(PyThreadState_Get()));
}

static PyObject *
count_report(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    lock(&count_lock);
    Py_ssize_t number = ++report_count;
    unlock(&count_lock);
    return PyLong_FromSsize_t(number);
}

static PyObject *
reports_made(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    return PyLong_FromSsize_t(report_count);
}

static PyObject *
fetch_with(PyObject *Py_UNUSED(module), PyObject *function)
{
    if (fetch == NULL && function != Py_None) {
        fetch = Py_NewRef(function);
    }
    fetching = function != Py_None;
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"capture", _PyCFunction_CAST(capture), METH_FASTCALL,
     "capture($module, /)\n--\n\nThe caller's stack as an Origin, traced or not."},
    {"fetch_with", fetch_with, METH_O, NULL},
    {"reports_made", reports_made, METH_NOARGS, NULL},
    {"count_report", count_report, METH_NOARGS, NULL},
    {0},
};

int
capture_init(PyObject *module)
{
    if (activities == NULL && (activities = PyDict_New()) == NULL) {
        return -1;
    }
    return PyModule_AddObjectRef(module, "activities", activities) ||
           PyModule_AddType(module, &ActivityType) || PyModule_AddFunctions(module, functions) ? -1 : 0;
}
