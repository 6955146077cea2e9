/* capture(): one walk down the stack, which ends at the innermost frame that runs an op. */
#include "core.h"

enum {
    MOST_LINKS = 32, /* as in origin.py */
    SHALLOW = 256,   /* deeper stacks are copied to the heap */
};

static PyObject *fetch; /* kept once it is set, since another thread may be calling it */
static int fetching;

typedef enum { FAILED = -1, GO_ON, STOP, START_OVER } Verdict;

/* Leaves in `running` an owned origin that the stack may continue as it is, or NULL. */
static Verdict
settle(Running *running)
{
    if (!is_origin(running->origin)) {
        /* A forked worker still has the frames of whoever started it, and they are not its callers. */
        Verdict verdict = running->pooled ? STOP : GO_ON;
        Py_XDECREF(running->origin);
        Py_XDECREF(running->within);
        Py_XDECREF(running->remark);
        *running = (Running){0};
        return verdict;
    }
    if (is_origin(running->within)) {
        Py_SETREF(running->origin, PyObject_CallMethod(running->origin, "continuing", "O", running->within));
    }
    Py_CLEAR(running->within);
    if (is_origin(running->origin) && ((Origin *)running->origin)->links >= MOST_LINKS) {
        Py_SETREF(running->origin, PyObject_CallMethod(running->origin, "_abridged", NULL));
    }
    if (running->origin && !is_origin(running->origin)) {
        PyErr_SetString(PyExc_TypeError, "continuing() must return an Origin");
        Py_CLEAR(running->origin);
    }
    return running->origin ? STOP : FAILED;
}

static Py_NO_INLINE Verdict
examine(Frame *frame, Running *running)
{
    PyObject *site = site_of((PyObject *)frame_code(frame));
    int calls_handlers = 0;
    if (site) {
        EACH_HOOK(hook, site) {
            calls_handlers |= hook->calls_handlers;
        }
    }
    int found = running_in(frame, site, running);
    Py_XDECREF(site);
    if (found) {
        return found < 0 ? FAILED : settle(running);
    }
    return calls_handlers ? START_OVER : GO_ON;
}

typedef struct {
    Frame *frame; /* the next to visit */
    Call *calls;
    int depth, capacity;
} Walk;

/* Copies frames until the buffer is full, the stack ends, or one may run an op; that one it returns.
   This is the hot loop.

   Following `previous` makes each load wait for the one before. Frames mostly lie where they lay in
   the last walk, so the loop goes on from that address, and the CPU checks the guess meanwhile. */
static inline Frame *
copy_frames(Walk *walk)
{
    static PER_THREAD_IF_PARALLEL Frame *last_walk[SHALLOW];
    Frame *frame = walk->frame, *notable = NULL;
    Call *call = walk->calls + walk->depth, *end = walk->calls + walk->capacity;
    for (uint8_t step = walk->depth; frame && call < end; step++) {
        if (!frame_is_shim(frame)) {
            PyCodeObject *code = frame_code(frame);
            *call++ = (Call){frame_position(frame), code};
            if (RARELY(code->co_extra || frame->owner == FRAME_OWNED_BY_GENERATOR)) {
                notable = frame;
                frame = frame->previous;
                break;
            }
        }
        Frame *previous = frame->previous;
        frame = last_walk[step];
        if (RARELY(opaque(frame) != previous)) {
            frame = last_walk[step] = previous;
        }
    }
    walk->frame = frame;
    walk->depth = call - walk->calls;
    return notable;
}

static Py_NO_INLINE Call *
doubled(const Call *calls, int count)
{
    Call *larger = PyMem_New(Call, 2 * (size_t)count);
    return larger ? memcpy(larger, calls, count * sizeof(Call)) : PyErr_NoMemory();
}

PyObject *
capture_from(Frame *top)
{
    if (RARELY(fetching)) {
        PyObject *fetched = PyObject_CallNoArgs(fetch);
        if (fetched != Py_None) {
            return fetched;
        }
        Py_DECREF(fetched);
    }
    Call shallow[SHALLOW], *deep = NULL;
    Walk walk = {.frame = top, .calls = shallow, .capacity = SHALLOW};
    Running running = {0};
    Verdict verdict = GO_ON;
    while (walk.frame && verdict != STOP && verdict != FAILED) {
        if (RARELY(walk.depth == walk.capacity)) {
            walk.calls = doubled(walk.calls, walk.capacity);
            walk.capacity *= 2;
            PyMem_Free(deep);
            if ((deep = walk.calls) == NULL) {
                return NULL;
            }
        }
        Frame *notable = copy_frames(&walk);
        verdict = notable ? examine(notable, &running) : GO_ON;
        if (verdict == START_OVER) {
            walk.depth = 0; /* those were an adapter's own frames */
        }
    }
    PyObject *origin = verdict == FAILED ? NULL : intern_stack(walk.calls, walk.depth, &running);
    Py_XDECREF(running.origin);
    Py_XDECREF(running.remark);
    if (RARELY(deep)) {
        PyMem_Free(deep);
    }
    return origin;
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
    {0},
};

int
capture_init(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
