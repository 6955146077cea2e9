/* What the files of the C core share. twin.py states the same behaviour in Python. */
#ifndef TRACER_CORE_H
#define TRACER_CORE_H

#include "compat.h"

/* The base of tracer.Origin: either a captured stack or a tuple of steps, after `parent`. */
typedef struct Snapshot {
    PyObject_HEAD
    struct Snapshot *parent;
    PyObject *steps;       /* NULL for a captured stack */
    int links;             /* how many parents it has */
    int depth;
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
PyObject *snapshot_of(Frame *top, Frame *end, Snapshot *parent);

/* capture.c */
extern PyTypeObject ActivityType;
extern PyObject *activities;
PyObject *capture_from(Frame *top);
PyObject *activity_new(PyObject *origin, PyObject *label, PyObject *code, PyFrameObject *frame);
int capture_init(PyObject *module);

/* store.c */
PyObject *origin_of(PyObject *module, PyObject *op);
int record_origin(PyObject *op, Frame *top, int rebuilt);
int store_init(PyObject *module);

/* events.c */
int events_init(PyObject *module);

/* signals.c */
void prepare_thread_for_crash(void);
int signals_init(PyObject *module);

/* crash_report.c */
int report_crash(PyObject *settings, const char *signal_name, const char *description);

static inline int
is_origin(PyObject *object)
{
    return object && PyObject_TypeCheck(object, &SnapshotType);
}

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#endif
