/* Origins of the items in a queue, and the job of the worker that takes one. */
#include "core.h"

enum {
    MOST_QUEUE_LINKS = 16, /* work that queues more work would make a chain without end */
    NEAR_FRAMES = 16,      /* how far from a queue's own frames its worker is looked for */
    REFUSALS = 13,
    MOST_IDLE_ENTRIES = 256,
    ITEMS_PER_PUT = 16, /* what starting over may cost, on average */
    KEY_MEMBERS = 4,
    LINKS_OF_A_CHILD = 2, /* as in job.py */
};

typedef struct {
    Py_ssize_t key;
    PyObject *origin; /* or None, or False: see Put in job.py */
} Entry;

/* Most items have no weak references, so their queue knows them by key_of(). While they leave at the ends,
   they wait in `row`, which is several times as quick. After any other take they are in `origins`. */
typedef struct {
    PyObject_HEAD
    Entry *row; /* a ring of `capacity` entries, which is a power of two */
    Py_ssize_t first, in_row, capacity;
    PyObject *origins; /* {key: an Origin or None; or a deque of those, if it is queued more than once} */
    Py_ssize_t count;  /* differs from the queue's length if items came or went unseen */
    Py_ssize_t era;    /* items come and go unseen between two traces */
    Py_ssize_t puts_to_skip;    /* before it may start over again */
    Position refused[REFUSALS]; /* paths of takes that turned out to start no job */
    size_t changes;             /* how many its deque has had, if none was unseen */
    PyObject *takers;           /* workers.py describes it */
} Ledger;

static PyObject *deque_type, *give_to_worker, *without_takers_name;
static Py_ssize_t era;

/* The address of an item. A new tuple nearly always gets that of the last one freed, so its members count too. */
static inline Py_ssize_t
key_of(PyObject *item)
{
    size_t key = (size_t)item;
    for (Py_ssize_t i = 0; PyTuple_Check(item) && i < Py_MIN(PyTuple_GET_SIZE(item), KEY_MEMBERS); i++) {
        key = key * 1000003 + (size_t)PyTuple_GET_ITEM(item, i);
    }
    return (Py_ssize_t)key;
}

static inline Entry *
entry_at(Ledger *ledger, Py_ssize_t index)
{
    return &ledger->row[(ledger->first + index) & (ledger->capacity - 1)];
}

static void
lose_track(Ledger *ledger)
{
    while (ledger->in_row) {
        Py_DECREF(entry_at(ledger, --ledger->in_row)->origin);
    }
    if (ledger->origins) {
        PyDict_Clear(ledger->origins);
    }
    ledger->count = 0;
}

static void
ledger_dealloc(PyObject *self)
{
    lose_track((Ledger *)self);
    PyMem_Free(((Ledger *)self)->row);
    Py_XDECREF(((Ledger *)self)->origins);
    Py_XDECREF(((Ledger *)self)->takers);
    Py_TYPE(self)->tp_free(self);
}

static PyMemberDef ledger_members[] = {
    {"takers", Py_T_OBJECT_EX, offsetof(Ledger, takers), Py_READONLY, NULL},
    {0},
};

static PyTypeObject LedgerType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer._capture.native.Ledger",
    .tp_basicsize = sizeof(Ledger),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = ledger_dealloc,
    .tp_members = ledger_members,
};

/* Borrowed from the queue's record. Gives the queue's items too, and their number. */
static inline Py_ALWAYS_INLINE Ledger *
open_ledger(Frame *frame, Hook *hook, PyObject **items, Py_ssize_t *length)
{
    PyObject *queue = frame_argument(frame, 0);
    Record *record = queue ? ensure_record(queue) : NULL;
    *items = record ? PyObject_GetAttr(queue, hook->attribute) : NULL;
    int is_a_deque = *items && Py_IS_TYPE(*items, (PyTypeObject *)deque_type);
    *length = is_a_deque ? Py_SIZE(*items) : *items ? PyObject_Length(*items) : -1;
    Py_XDECREF(queue);
    if (*length >= 0 && record->ledger == NULL) {
        Ledger *ledger = (Ledger *)PyType_GenericAlloc(&LedgerType, 0);
        if (ledger && !((ledger->origins = PyDict_New()) && (ledger->takers = PySet_New(NULL)))) {
            Py_CLEAR(ledger);
        }
        record->ledger = (PyObject *)ledger;
    }
    Ledger *ledger = *length >= 0 ? (Ledger *)record->ledger : NULL;
    if (ledger && ledger->era != era) {
        lose_track(ledger);
        memset(ledger->refused, 0, sizeof(ledger->refused));
        ledger->era = era;
    }
    if (ledger && is_a_deque) {
        /* The program may swap one item for another at the same address, which leaves the length as it was.
           A take has made its own change by now, and a put is about to. */
        size_t changes = changes_of_deque(*items);
        if (changes != ledger->changes + hook->takes) {
            lose_track(ledger);
        }
        ledger->changes = changes + hook->puts;
    }
    return ledger;
}

static int
add_by_key(Ledger *ledger, Py_ssize_t item_key, PyObject *origin)
{
    PyObject *key = PyLong_FromSsize_t(item_key), *added = NULL;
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
    return added ? 0 : -1;
}

static int
enter_item(Ledger *ledger, PyObject *item, PyObject *origin)
{
    ledger->count++;
    if (PyDict_GET_SIZE(ledger->origins)) {
        return add_by_key(ledger, key_of(item), origin);
    }
    if (ledger->in_row == ledger->capacity) {
        Py_ssize_t capacity = Py_MAX(4, 2 * ledger->capacity);
        Entry *row = PyMem_New(Entry, capacity);
        if (row == NULL) {
            PyErr_NoMemory();
            return -1;
        }
        for (Py_ssize_t i = 0; i < ledger->in_row; i++) {
            row[i] = *entry_at(ledger, i);
        }
        PyMem_Free(ledger->row);
        ledger->row = row;
        ledger->capacity = capacity;
        ledger->first = 0;
    }
    *entry_at(ledger, ledger->in_row++) = (Entry){key_of(item), Py_NewRef(origin)};
    return 0;
}

/* Gives its origin. */
static inline PyObject *
leave_row(Ledger *ledger, int newest_first)
{
    ledger->in_row--;
    PyObject *origin = entry_at(ledger, newest_first ? ledger->in_row : 0)->origin;
    ledger->first = (ledger->first + !newest_first) & (ledger->capacity - 1);
    if (ledger->in_row == 0 && ledger->capacity > MOST_IDLE_ENTRIES) {
        PyMem_Free(ledger->row);
        ledger->row = NULL;
        ledger->capacity = 0;
    }
    return origin;
}

/* Gives what was entered for the item, or None. */
static PyObject *
remove_item(Ledger *ledger, Py_ssize_t item_key, int newest_first)
{
    if (ledger->in_row && entry_at(ledger, newest_first ? ledger->in_row - 1 : 0)->key == item_key) {
        ledger->count--;
        return leave_row(ledger, newest_first);
    }
    while (ledger->in_row) {
        Entry oldest = *entry_at(ledger, 0);
        int status = add_by_key(ledger, oldest.key, oldest.origin);
        Py_DECREF(leave_row(ledger, 0));
        if (status < 0) {
            return NULL;
        }
    }
    PyObject *key = PyLong_FromSsize_t(item_key), *origin = key ? dict_lookup(ledger->origins, key) : NULL;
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
    lose_track(ledger);
    PyObject *list = PySequence_List(items);
    ledger->puts_to_skip = list ? PyList_GET_SIZE(list) / ITEMS_PER_PUT : 0;
    int status = list ? 0 : -1;
    for (Py_ssize_t i = 0; status == 0 && i < PyList_GET_SIZE(list); i++) {
        status = enter_item(ledger, PyList_GET_ITEM(list, i), Py_None);
    }
    Py_XDECREF(list);
    return status;
}

/* The job that a frame of this stack took from that queue, or NULL. `path` is a hash of the calls up to it. */
static RunningObject *
job_from(Ledger *ledger, Frame *frame, Position *path)
{
    *path = 0;
    for (int left = NEAR_FRAMES; frame && left; left--) {
        *path = *path * 1000003 + frame_position(frame);
        /* Whatever enters a frame gives its code a site. */
        RunningObject *job = frame->frame_obj && frame_code(frame)->co_extra ? entered_by(frame) : NULL;
        if (job && job->ledger == (PyObject *)ledger) {
            return job;
        }
        if (job) {
            *path += 2; /* a refusal for a frame without a job does not hold for one that has a job */
        }
        Py_XDECREF(job);
        frame = skip_shims(frame->previous);
    }
    return NULL;
}

static PyObject *
origin_of_put(Ledger *ledger, Frame *frame, PyObject *item)
{
    PyObject *origin = capture_from(frame->previous);
    if (origin && ((Origin *)origin)->links >= MOST_QUEUE_LINKS) {
        Py_SETREF(origin, PyObject_CallMethod(origin, "_on_its_own", NULL));
    }
    Position path;
    RunningObject *job = origin && PyDict_GET_SIZE(running_by_frame) ? job_from(ledger, frame, &path) : NULL;
    if (job && job->item_id == key_of(item)) {
        Py_SETREF(origin, PyObject_CallMethod((PyObject *)job, "give_back", "O", origin));
    }
    Py_XDECREF(job);
    return origin;
}

/* As the queue's method starts, which has the queue and the item as its arguments. */
int
put_item(Hook *hook, Frame *frame)
{
    PyObject *items, *item = frame_argument(frame, 1), *origin = NULL;
    Py_ssize_t length;
    Ledger *ledger = open_ledger(frame, hook, &items, &length);
    if (ledger && ledger->puts_to_skip > 0) {
        ledger->puts_to_skip--;
        if (length != ledger->count) {
            /* A subclass that drops items itself is always out of step, and each put would read them all. */
            lose_track(ledger);
            Py_XDECREF(item);
            Py_DECREF(items);
            return 0;
        }
    }
    if (ledger && item && (length == ledger->count || start_over(ledger, items) == 0)) {
        origin = origin_of_put(ledger, frame, item);
    }
    int status = origin ? enter_item(ledger, item, origin) : -1;
    Py_XDECREF(origin);
    Py_XDECREF(item);
    Py_XDECREF(items);
    return status;
}

/* A take that comes by the same calls as the last one only updates the job. workers.py decides any other. */
static int
update_job(Ledger *ledger, Frame *frame, Py_ssize_t item_key, PyObject *origin)
{
    Position path;
    RunningObject *job = job_from(ledger, frame, &path);
    if (job && job->path == path) {
        PyObject *put = is_origin(origin) && ((Origin *)origin)->links >= LINKS_OF_A_CHILD
                            ? PyObject_CallMethodOneArg((PyObject *)job, without_takers_name, origin)
                            : Py_NewRef(origin == Py_False ? Py_None : origin);
        if (put) {
            job->item_id = item_key;
            Py_XSETREF(job->running.origin, put);
        }
        Py_DECREF(job);
        return put ? 0 : -1;
    }
    Py_XDECREF(job);
    Position question = path + (origin != Py_None), *refused = &ledger->refused[question % REFUSALS];
    if (*refused == question) {
        return 0;
    }
    PyObject *answer =
        PyObject_CallFunction(give_to_worker, "OOOn", PyEval_GetFrame(), ledger, origin, item_key);
    if (answer == NULL) {
        return -1;
    }
    if (answer == Py_None) {
        *refused = question;
    }
    else if ((job = job_from(ledger, frame, &path))) {
        job->path = answer == Py_True ? path : 0;
        Py_DECREF(job);
    }
    Py_DECREF(answer);
    return 0;
}

/* As the queue's method returns the item. */
int
take_item(Hook *hook, Frame *frame, PyObject *item)
{
    PyObject *items, *origin = NULL;
    Py_ssize_t length, item_key = key_of(item);
    Ledger *ledger = open_ledger(frame, hook, &items, &length);
    if (ledger && length + 1 != ledger->count) {
        lose_track(ledger);
    }
    if (ledger) {
        origin = remove_item(ledger, item_key, hook->newest_first);
    }
    int status = origin ? update_job(ledger, frame, item_key, origin) : -1;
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
    give_to_worker = Py_NewRef(function);
    deque_type = Py_NewRef(deque);
    Py_RETURN_NONE;
}

static PyObject *
forget_queued_items(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    (void)increment(&era);
    Py_RETURN_NONE;
}

static PyObject *
key_of_item(PyObject *Py_UNUSED(module), PyObject *item)
{
    return PyLong_FromSsize_t(key_of(item));
}

static PyMethodDef queues_functions[] = {
    {"item_key", key_of_item, METH_O, NULL},
    {"forget_queued_items", forget_queued_items, METH_NOARGS, NULL},
    {"find_workers_with", find_workers_with, METH_VARARGS, NULL},
    {0},
};

int
queues_init(PyObject *module)
{
    if (without_takers_name == NULL) {
        without_takers_name = PyUnicode_InternFromString("without_takers");
    }
    return without_takers_name == NULL || PyType_Ready(&LedgerType) ||
           PyModule_AddFunctions(module, queues_functions);
}
