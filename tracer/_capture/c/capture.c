/* capture(): the frames from the innermost one that runs an op, after that op's origin. */
#include "core.h"

enum { MOST_LINKS = 32 }; /* as in origin.py */

static PyObject *fetch; /* kept once it is set, since another thread may be calling it */
static int fetching;
static struct {
    OWN_CACHE_LINE Trunk *trunk;
} idle[SHARDS];
static PyObject *find_base; /* gives the origin that a whole stack continues, as a greenlet's does; kept too */
static int stacks_have_bases;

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

static Verdict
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

/* Narrows `first` and `last` to the steps that an origin holds. Fills `running` as settle() does.
   Gives 1 if a frame runs an op, 0 if none does, and -1 on an error. */
static Py_NO_INLINE int
find_running(const Step *steps, int *first, int *last, Running *running)
{
    for (int index = steps[*last].notable; index; index = steps[index - 1].notable) {
        Verdict verdict = examine(steps[index].frame, running);
        if (verdict == FAILED) {
            return -1;
        }
        if (verdict == STOP) {
            *first = index;
            return 1;
        }
        if (verdict == START_OVER) {
            *last = index - 1; /* those were an adapter's own frames */
        }
    }
    return 0;
}

static Py_NO_INLINE int
continue_base(Trunk *trunk, Running *running)
{
    running->origin = PyObject_CallNoArgs(find_base);
    trunk->is_grounded = running->origin == Py_None;
    return running->origin == NULL || settle(running) == FAILED ? -1 : 0;
}

static inline int
continues_the_same(const Running *one, const Running *other)
{
    return one->origin == other->origin && one->remark == other->remark && one->pooled == other->pooled;
}

/* Brings the trunk and its origin up to date with the stack that ends in `top`. */
static inline Py_ALWAYS_INLINE int
update_trunk(Trunk *trunk, Frame *top, int asks_for_base)
{
    int stayed = follow_stack(trunk, top), first = 1, last = trunk->depth;
    Running running = {0};
    int runs_an_op = stayed < 0 ? -1 : trunk->steps[last].notable ? find_running(trunk->steps, &first, &last, &running) : 0;
    trunk->is_grounded &= stayed > 0;
    if (RARELY(asks_for_base) && runs_an_op == 0 && !trunk->is_grounded) {
        runs_an_op = continue_base(trunk, &running);
    }
    if (runs_an_op < 0) {
        Py_CLEAR(trunk->origin);
    }
    else {
        Origin *similar = first == trunk->first && continues_the_same(&running, &trunk->running) ? trunk->origin : NULL;
        if (similar == NULL || last != trunk->last || stayed < last) {
            int shared = Py_MIN(stayed, last) - first + 1;
            Py_XSETREF(trunk->origin, intern_stack(trunk->steps + first, last - first + 1, &running, similar, shared));
            trunk->first = first;
            trunk->last = last;
            trunk->running = running;
        }
    }
    Py_XDECREF(running.origin);
    Py_XDECREF(running.remark);
    return trunk->origin ? 0 : -1;
}

static inline Py_ALWAYS_INLINE PyObject *
capture_stack(Frame *top, int asks_for_base)
{
    Step tip[TIP];
    int count = 0;
    for (top = skip_shims(top); count < TIP && top && !is_notable(top); top = skip_shims(top->previous)) {
        count++;
        tip[TIP - count].frame = top;
        tip[TIP - count].position = frame_position(top);
    }
    /* A capture can run Python code, and so start another. Each has a trunk to itself. */
    Trunk **idle_trunk = &idle[own_shard()].trunk;
    Trunk *trunk = exchange(idle_trunk, NULL);
    if (RARELY(trunk == NULL) && (trunk = new_trunk()) == NULL) {
        return NULL;
    }
    Origin *origin = NULL;
    if (update_trunk(trunk, top, asks_for_base) == 0) {
        int has_tip = count && trunk->last == trunk->depth;
        origin = has_tip ? intern_tip(trunk->origin, tip + TIP - count, count) : (Origin *)Py_NewRef(trunk->origin);
    }
    Trunk *spare = exchange(idle_trunk, trunk);
    if (RARELY(spare)) {
        free_trunk(spare);
    }
    return (PyObject *)origin;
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
    return capture_stack(top, stacks_have_bases);
}

/* For frames that the current ones continue. */
PyObject *
capture_apart(Frame *top)
{
    return capture_stack(top, 0);
}

/* The frame must be suspended, or be on this thread's stack. */
static PyObject *
capture_at(PyObject *Py_UNUSED(module), PyObject *frame)
{
    if (!PyFrame_Check(frame)) {
        return PyErr_Format(PyExc_TypeError, "not a frame: %R", frame);
    }
    return capture_apart(((PyFrameObject *)frame)->f_frame);
}

static PyObject *
find_bases_with(PyObject *Py_UNUSED(module), PyObject *function)
{
    if (find_base == NULL && function != Py_None) {
        find_base = Py_NewRef(function);
    }
    stacks_have_bases = function != Py_None;
    Py_RETURN_NONE;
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

static PyMethodDef capture_functions[] = {
    {"capture", _PyCFunction_CAST(capture), METH_FASTCALL,
     "capture($module, /)\n--\n\nThe caller's stack as an Origin, traced or not."},
    {"capture_at", capture_at, METH_O, NULL},
    {"find_bases_with", find_bases_with, METH_O, NULL},
    {"fetch_with", fetch_with, METH_O, NULL},
    {0},
};

int
capture_init(PyObject *module)
{
    return PyModule_AddFunctions(module, capture_functions);
}
