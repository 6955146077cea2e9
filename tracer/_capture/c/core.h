/* What the files of the C core share. twin/ states the same behaviour in Python. */
#ifndef TRACER_CORE_H
#define TRACER_CORE_H

#include "compat.h"

/* One frame of a captured stack. */
typedef struct {
    Position position;
    PyCodeObject *code;
} Call;

/* tracer.Origin. A captured stack is cut into pieces of up to eight calls, counted from the outermost,
   and then its tip. It is known by that last piece. Stacks that begin alike share their outer pieces. */
typedef struct Origin {
    PyObject_HEAD
    struct Origin *outer; /* the piece before this one; for the first, the origin that it continues */
    uint32_t hash;
    int32_t level;        /* how many pieces of the same stack come before it */
    int32_t links;        /* how many origins it continues */
    uint8_t count;        /* of calls */
    uint8_t pooled;       /* of the first piece, as in Running */
    uint8_t shard;        /* whose table lists it */
    PyObject *remark;     /* of the first piece, as in Running */
    PyObject *given;      /* in place of calls: the entries of an origin that was not captured */
    PyObject *memo;       /* what Python has worked out about it */
    PyObject *weak_references;
    Call calls[];         /* outermost first; the code is owned, so no position is reused as a key */
} Origin;

/* "This frame runs that op", however it was declared. Any field may be NULL or None. */
typedef struct {
    PyObject *origin;
    PyObject *within; /* an origin that `origin` continues */
    PyObject *label;
    PyObject *remark; /* says how the op was handed over */
    char pooled;      /* the frame may be a worker's, which goes on to serve other callers */
} Running;

/* One frame of a live stack. */
typedef struct {
    Frame *frame;
    Position position;
    int notable; /* the innermost step up to this one whose frame may run an op, or 0 */
} Step;

/* The stack of the last capture, without its tip. A frame here may be dead by now, until follow_stack has checked it. */
typedef struct {
    Step *steps; /* the outermost is at 1; step 0 has no frame */
    int depth, capacity;
    Py_ssize_t site_changes;
    Origin *origin;  /* of its steps from `first` to `last`, or NULL */
    int first, last;
    int is_grounded; /* nothing continues into its outermost frame */
    Running running; /* what that origin continues, borrowed from it */
    int index_by_address[256]; /* a hint at the step of a frame */
} Trunk;

/* The base of tracer.running: a Running that a frame keeps until it leaves. */
typedef struct {
    PyObject_HEAD
    Running running;
    PyObject *code;
    Py_ssize_t frame_id;
    Py_ssize_t reports_before;
    PyObject *ledger;   /* for a job: of the queue that it came from */
    Py_ssize_t item_id; /* for a job: as key_of() in queues.c gives it */
    Position path;      /* for a job: a hash of the calls by which its item was taken */
} RunningObject;

/* What one probe does in one code object. hook.py describes the fields. A site is a tuple of these. */
typedef struct {
    PyObject_HEAD
    int builds, unless, runs, spawns, resumes, opens, when;
    char pooled, calls_handlers, puts, takes, newest_first;
    PyObject *test, *only, *attribute, *remark;
    PyObject *on_start, *on_return, *on_raise, *on_failure;
} Hook;

/* The innermost frames, in which one capture mostly differs from the last. */
enum { TIP = 4 };

enum { NO_ARGUMENT = -2, RESULT = -1 };

/* An op's origin, in a weak reference that owns itself until the op dies. */
typedef struct {
    PyWeakReference reference;
    PyObject *origin;
    Hook *spawner;   /* that made a coroutine into a task, or NULL */
    PyObject *also;  /* a list of the on_failure of further hooks that saw the same task, or NULL */
    PyObject *ledger; /* of a queue, or NULL */
    PyObject *cancellation; /* of a task: what its adapter knows of the last one, or NULL */
    PyObject *op;     /* borrowed; it is still there when its death is reported */
} Record;

/* What the tracer keeps on an exception. twin/exceptions.py describes the fields. */
typedef struct {
    PyObject_HEAD
    PyObject *report, *waiting, *top_code;
    Py_ssize_t number, top_id;
    char is_attached, top_traces_lines;
} State;

#ifdef __GNUC__
#pragma GCC visibility push(hidden)
#endif

/* module.c: the Python functions that configure() was given */
extern PyObject *on_fault, *on_unfit_op;

/* origin.c */
extern PyTypeObject *OriginType;
Origin *intern_stack(const Step *steps, int depth, const Running *running, Origin *similar, int shared);
Origin *intern_tip(Origin *outer, const Step *steps, int count);
void origins_after_fork(void);
int origin_init(PyObject *module);

/* trunk.c */
Trunk *new_trunk(void);
void free_trunk(Trunk *trunk);
int follow_stack(Trunk *trunk, Frame *top);

/* capture.c */
PyObject *capture_from(Frame *top);
PyObject *capture_apart(Frame *top);
int capture_init(PyObject *module);

/* running.c */
extern PyObject *running_by_frame;
RunningObject *entered_by(Frame *frame);
int running_in(Frame *frame, PyObject *site, Running *found);
int begin_running(PyObject *op, PyObject *origin);
void end_running(Frame *frame);
Py_ssize_t next_report_number(void);
int running_init(PyObject *module);

/* store.c */
PyObject *origin_of(PyObject *op);
int record_origin(PyObject *op, Frame *top, int rebuilt);
int record_task(PyObject *coroutine, Frame *top, Hook *spawner);
Record *record_of(PyObject *op);
Record *task_run_by(Frame *frame);
PyObject *origin_in(Record *record);
Record *ensure_record(PyObject *op);
int is_recorded(PyObject *op);
int store_init(PyObject *module);

/* queues.c */
int put_item(Hook *hook, Frame *frame);
int take_item(Hook *hook, Frame *frame, PyObject *item);
int queues_init(PyObject *module);

/* sites.c */
extern Py_ssize_t site_changes;
PyObject *site_of(PyObject *code);
int ensure_site(PyObject *code);
void sites_after_fork(void);
int sites_init(PyObject *module);

/* events.c */
int contain(int status);
int events_init(PyObject *module);

/* exceptions.c */
State *store_report(PyObject *exception, PyObject *report, int is_job, Py_ssize_t last_number);
int exceptions_init(PyObject *module);

/* callers.c */
int callers_init(PyObject *module);

/* kept.c */
int kept_init(PyObject *module);

/* variables.c */
int variables_init(PyObject *module);

/* precedents.c */
int precedents_init(PyObject *module);

/* audit.c */
int add_audit_hook(void);
int audit_init(PyObject *module);

/* openings.c */
int record_opening(Hook *hook, Frame *frame);
int record_audited_opening(const char *event, PyObject *args);
int openings_init(PyObject *module);

/* signals.c */
void prepare_thread_for_crash(void);
int signals_init(PyObject *module);

/* crash_report.c */
int report_crash(PyObject *settings, const char *signal_name, const char *description);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#define EACH_HOOK(hook, site) \
    for (Hook *hook, **at_ = (Hook **)((PyTupleObject *)(site))->ob_item, **end_ = at_ + PyTuple_GET_SIZE(site); \
         at_ < end_ && (hook = *at_); at_++)

static inline Frame *
skip_shims(Frame *frame)
{
    while (frame && RARELY(frame_is_shim(frame))) {
        frame = frame->previous;
    }
    return frame;
}

/* May this frame run an op? */
static inline int
is_notable(Frame *frame)
{
    return RARELY(frame_code(frame)->co_extra) || RARELY(frame->owner == FRAME_OWNED_BY_GENERATOR);
}

static inline int
is_set(PyObject *field)
{
    return field && field != Py_None;
}

static inline int
is_origin(PyObject *object)
{
    return object && PyObject_TypeCheck(object, OriginType);
}

#endif
