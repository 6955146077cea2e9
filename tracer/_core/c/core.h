/* What the files of the C core share. twin.py states the same behaviour in Python. */
#ifndef TRACER_CORE_H
#define TRACER_CORE_H

#include "compat.h"

/* The base of tracer.Origin: either a captured stack or a tuple of steps, after `parent`. */
typedef struct Snapshot {
    PyObject_HEAD
    struct Snapshot *parent;
    PyObject *remark;      /* says how the parent's work was handed over, or NULL */
    PyObject *steps;       /* NULL for a captured stack */
    int links;             /* how many parents it has */
    int depth;
    int sites_seen;        /* the value of `sites_changed` for which `may_resume` holds */
    int may_resume;        /* one of its frames may be running work that was handed over */
    Position *positions;   /* innermost first */
    PyCodeObject **codes;  /* owned, so that no position is reused while it is a key; NULL for a shim */
    size_t hash;
    struct Snapshot *next; /* in its bucket of the intern table */
} Snapshot;

/* The base of tracer.running: the op that one frame is running. */
typedef struct {
    PyObject_HEAD
    PyObject *origin, *label, *within;
    PyObject *code; /* of that frame */
    Py_ssize_t frame_id;
    Py_ssize_t reports_before;
} Activity;

/* An op's origin, in a weak reference that owns itself until the op dies. */
typedef struct {
    PyWeakReference reference;
    PyObject *origin;
    PyObject *spawns; /* of the site that made a coroutine into a task, or NULL */
} Record;

/* A site is what to do for one code object. twin.py describes these tuples. */
enum { BUILDS, ONLY, UNLESS, RUNS, SPAWNS, RESUMES, ON_START, ON_RETURN, ON_UNWIND, SITE_SIZE };
enum { ARGUMENT, REMARK, ON_FAILURE = 2, ATTRIBUTE = 2, POOLED };

/* What Python hands over in configure(). */
typedef struct {
    PyTypeObject *origin_type;
    PyObject *on_fault;    /* (exception) */
    PyObject *on_homeless; /* (op) that can hold no origin */
} Hooks;

#ifdef __GNUC__
#pragma GCC visibility push(hidden)
#endif

extern Hooks hooks;

/* snapshot.c */
extern PyTypeObject SnapshotType;
PyObject *snapshot_of(Frame *top, Frame *end, Snapshot *parent, PyObject *remark);

/* capture.c */
extern PyTypeObject ActivityType;
extern PyObject *activities;
PyObject *capture_from(Frame *top);
PyObject *activity_new(PyObject *origin, PyObject *label, PyObject *code, PyFrameObject *frame);
int capture_init(PyObject *module);

/* store.c */
PyObject *origin_of(PyObject *module, PyObject *op);
int record_origin(PyObject *op, Frame *top, int rebuilt);
int record_task(PyObject *coroutine, Frame *top, PyObject *spawns);
Record *task_run_by(Frame *frame);
int store_init(PyObject *module);

/* events.c */
extern int sites_changed;
PyObject *site_of(PyObject *code);
int events_init(PyObject *module);

/* signals.c */
void prepare_thread_for_crash(void);
int signals_init(PyObject *module);

/* crash_report.c */
int report_crash(PyObject *settings, const char *signal_name, const char *description);

static inline int
index_in(PyObject *tuple, int item)
{
    return (int)PyUnstable_Long_CompactValue((PyLongObject *)PyTuple_GET_ITEM(tuple, item));
}

static inline int
is_origin(PyObject *object)
{
    return object && PyObject_TypeCheck(object, &SnapshotType);
}

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#endif
