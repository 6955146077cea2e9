/* Origins of the items in a queue, and the job of the worker that takes one. */
#include "core.h"

enum {
    MOST_LINKS = 16,  /* work that queues more work would make a chain without end */
    NEAR_FRAMES = 16, /* how far from a queue's own frames its worker is looked for */
};

/* Most items have no weak references, so their queue knows them by address. */
typedef struct {
    PyObject_HEAD
    PyObject *origins; /* {id(item): an Origin or None; or a deque of those, if it is queued more than once} */
    Py_ssize_t count;  /* differs from the queue's length if items came or went unseen */
    Position refused;  /* of the last caller that turned out to be no worker */
} Ledger;

static PyObject *deque_type, *find_worker;

static void
ledger_dealloc(PyObject *self)
{
    Py_XDECREF(((Ledger *)self)->origins);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject LedgerType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer._capture.native.Ledger",
    .tp_basicsize = sizeof(Ledger),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = ledger_dealloc,
};

/* Borrowed from the queue's record. Gives the queue's items too, and their number. */
static Ledger *
open_ledger(Frame *frame, Hook *hook, PyObject **items, Py_ssize_t *length)
{
    PyObject *queue = frame_argument(frame, 0);
    Record *record = queue ? ensure_record(queue) : NULL;
    *items = record ? PyObject_GetAttr(queue, hook->attribute) : NULL;
    *length = *items ? PyObject_Length(*items) : -1;
    Py_XDECREF(queue);
    if (*length >= 0 && record->ledger == NULL) {
        Ledger *ledger = (Ledger *)PyType_GenericAlloc(&LedgerType, 0);
        if (ledger && (ledger->origins = PyDict_New()) == NULL) {
            Py_CLEAR(ledger);
        }
        record->ledger = (PyObject *)ledger;
    }
    return *length >= 0 ? (Ledger *)record->ledger : NULL;
}

static int
enter_item(Ledger *ledger, PyObject *item, PyObject *origin)
{
    PyObject *key = PyLong_FromVoidPtr(item), *added = NULL;
    Py_ssize_t distinct = PyDict_GET_SIZE(ledger->origins);
    PyObject *earlier = key ? PyDict_SetDefault(ledger->origins, key, origin) : NULL;
    if (earlier && PyDict_GET_SIZE(ledger->origins) > distinct) {
        added = Py_NewRef(origin);
    }
    else if (earlier && Py_IS_TYPE(earlier, (PyTypeObject *)deque_type)) {
        added = PyObject_CallMethod(earlier, "append", "O", origin);
    }
    else if (earlier) {
        added = PyObject_CallFunction(deque_type, "([OO])", earlier, origin);
        if (added && PyDict_SetItem(ledger->origins, key, added) < 0) {
            Py_CLEAR(added);
        }
    }
    Py_XDECREF(key);
    Py_XDECREF(added);
    ledger->count++;
    return added ? 0 : -1;
}

/* An Origin or None. */
static PyObject *
remove_item(Ledger *ledger, PyObject *item, int newest_first)
{
    PyObject *key = PyLong_FromVoidPtr(item), *origin = key ? dict_lookup(ledger->origins, key) : NULL;
    int is_the_last = origin != NULL;
    if (origin && Py_IS_TYPE(origin, (PyTypeObject *)deque_type)) {
        is_the_last = PyObject_Length(origin) == 1;
        Py_SETREF(origin, PyObject_CallMethod(origin, newest_first ? "pop" : "popleft", NULL));
    }
    if (origin && is_the_last && PyDict_DelItem(ledger->origins, key) < 0) {
        Py_CLEAR(origin);
    }
    Py_XDECREF(key);
    ledger->count -= origin != NULL;
    return origin || PyErr_Occurred() ? origin : Py_NewRef(Py_None);
}

/* Enters the items that are there, with no origins. */
static int
start_over(Ledger *ledger, PyObject *items)
{
    PyDict_Clear(ledger->origins);
    ledger->count = 0;
    PyObject *list = PySequence_List(items);
    int status = list ? 0 : -1;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(list); i++) {
        status = enter_item(ledger, PyList_GET_ITEM(list, i), Py_None);
    }
    Py_XDECREF(list);
    return status;
}

/* The job that a frame of this stack took from that queue, or NULL. */
static RunningObject *
job_from(Ledger *ledger, Frame *frame)
{
    for (int left = PyDict_GET_SIZE(running_by_frame) ? NEAR_FRAMES : 0; frame && left; left--) {
        RunningObject *job = frame->frame_obj ? entered_by(frame) : NULL;
        if (job && job->ledger == (PyObject *)ledger) {
            return job;
        }
        Py_XDECREF(job);
        frame = skip_shims(frame->previous);
    }
    return NULL;
}

static PyObject *
origin_of_put(Ledger *ledger, Frame *frame, PyObject *item)
{
    RunningObject *job = job_from(ledger, frame);
    int is_put_back = job && job->item_id == (Py_ssize_t)item;
    Py_XDECREF(job);
    if (is_put_back) {
        Py_RETURN_NONE; /* a connection or a token: whoever used it last is not the caller of its next user */
    }
    PyObject *origin = capture_from(frame->previous);
    if (origin && ((Origin *)origin)->links >= MOST_LINKS) {
        Py_SETREF(origin, PyObject_CallMethod(origin, "_on_its_own", NULL));
    }
    return origin;
}

/* As the queue's method starts, which has the queue and the item as its arguments. */
int
put_item(Hook *hook, Frame *frame)
{
    PyObject *items, *item = frame_argument(frame, 1), *origin = NULL;
    Py_ssize_t length;
    Ledger *ledger = open_ledger(frame, hook, &items, &length);
    if (ledger && item && (length == ledger->count || start_over(ledger, items) == 0)) {
        origin = origin_of_put(ledger, frame, item);
    }
    int status = origin ? enter_item(ledger, item, origin) : -1;
    Py_XDECREF(origin);
    Py_XDECREF(item);
    Py_XDECREF(items);
    return status;
}

static Position
position_of_taker(Frame *frame)
{
    PyObject *queues_file = frame_code(frame)->co_filename;
    while (frame && frame_code(frame)->co_filename == queues_file) {
        frame = skip_shims(frame->previous);
    }
    return frame ? frame_position(frame) : 0;
}

static int
give_to_worker(Ledger *ledger, Frame *frame, PyObject *item, PyObject *origin)
{
    RunningObject *job = job_from(ledger, frame);
    if (job == NULL && origin != Py_None && position_of_taker(frame) != ledger->refused) {
        PyObject *found = PyObject_CallFunction(find_worker, "OO", PyEval_GetFrame(), ledger);
        if (found == NULL) {
            return -1;
        }
        Py_DECREF(found);
        job = job_from(ledger, frame);
        ledger->refused = job ? 0 : position_of_taker(frame);
    }
    if (job) {
        job->item_id = (Py_ssize_t)item;
        Py_XSETREF(job->running.origin, Py_NewRef(origin));
        Py_DECREF(job);
    }
    return 0;
}

/* As the queue's method returns the item. */
int
take_item(Hook *hook, Frame *frame, PyObject *item)
{
    PyObject *items, *origin = NULL;
    Py_ssize_t length;
    Ledger *ledger = open_ledger(frame, hook, &items, &length);
    if (ledger && length + 1 != ledger->count) {
        PyDict_Clear(ledger->origins);
        ledger->count = 0;
    }
    if (ledger) {
        origin = remove_item(ledger, item, hook->newest_first);
    }
    int status = origin ? give_to_worker(ledger, frame, item, origin) : -1;
    Py_XDECREF(origin);
    Py_XDECREF(items);
    return status;
}

static PyObject *
find_workers_with(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *function, *deque;
    if (!PyArg_ParseTuple(args, "OO!", &function, &PyType_Type, &deque)) {
        return NULL;
    }
    find_worker = Py_NewRef(function);
    deque_type = Py_NewRef(deque);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"find_workers_with", find_workers_with, METH_VARARGS, NULL},
    {0},
};

int
queues_init(PyObject *module)
{
    return PyType_Ready(&LedgerType) || PyModule_AddFunctions(module, functions);
}
