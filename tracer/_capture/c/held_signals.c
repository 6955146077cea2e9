/* Puts signals off for one call. A mask would not do: the kernel would hand them to another thread,
   and Python would still run their handlers in this one. */
#include "core.h"

#include <signal.h>

static int is_holding;

#ifdef HAVE_SIGACTION
#include <stdatomic.h>

static struct {
    struct sigaction previous;
    atomic_int is_held, came;
} held[NSIG];

static void remember(int number);

/* Unless the program has put another handler there meanwhile. */
static void
restore(int number)
{
    struct sigaction current;
    if (sigaction(number, NULL, &current) == 0 && current.sa_handler == remember) {
        sigaction(number, &held[number].previous, NULL);
    }
}

static void
send_again(int number)
{
    if (atomic_exchange(&held[number].came, 0)) {
        kill(getpid(), number);
    }
}

static void
remember(int number)
{
    int saved_errno = errno;
    held[number].came = 1;
    /* It came just as the call ended; or system(), in another thread, saved this handler and put it back. */
    if (!held[number].is_held) {
        restore(number);
        send_again(number);
    }
    errno = saved_errno;
}

static void
hold(int number)
{
    restore(number);
    struct sigaction current, ours = {.sa_handler = remember};
    if (sigaction(number, NULL, &current) || current.sa_handler == SIG_IGN || current.sa_handler == SIG_DFL) {
        return;
    }
    ours.sa_flags = current.sa_flags & ~SA_SIGINFO;
    held[number].previous = current;
    held[number].is_held = 1;
    sigaction(number, &ours, NULL);
}

static void
release_all(void)
{
    for (int number = 1; number < NSIG; number++) {
        if (held[number].is_held) {
            restore(number);
            held[number].is_held = 0;
            send_again(number);
        }
    }
    is_holding = 0;
}

static void
forget_the_parents_signals(void)
{
    for (int number = 1; number < NSIG; number++) {
        held[number].came = 0;
    }
    release_all();
}

#else /* Windows */
#define hold(number) ((void)(number))
#define release_all() (is_holding = 0)
#define forget_the_parents_signals NULL
#endif

static PyObject *
call_with_signals_held(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *numbers, *function, *argument;
    if (!PyArg_ParseTuple(args, "SOO", &numbers, &function, &argument)) {
        return NULL;
    }
    if (!_PyOS_IsMainThread() || is_holding) { /* only the main thread runs handlers */
        return PyObject_CallOneArg(function, argument);
    }
    is_holding = 1;
    for (Py_ssize_t index = 0; index < PyBytes_GET_SIZE(numbers); index++) {
        unsigned char number = PyBytes_AS_STRING(numbers)[index];
        if (number < NSIG) {
            hold(number);
        }
    }
    /* A signal that came a moment ago is handled first. */
    PyObject *result = PyErr_CheckSignals() ? NULL : PyObject_CallOneArg(function, argument);
    release_all();
    return result;
}

static PyMethodDef functions[] = {
    {"call_with_signals_held", call_with_signals_held, METH_VARARGS, NULL},
    {0},
};

int
held_signals_init(PyObject *module)
{
    call_in_forked_child(forget_the_parents_signals);
    return PyModule_AddFunctions(module, functions);
}
