/* The handler for fatal signals. It reports, and then the signal goes where it would have gone. */
#include "core.h"

#ifdef HAVE_SIGACTION
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum { ALTERNATE_STACK_BYTES = 256 * 1024, SETTINGS_SIZE = 8 };

static struct Fatal {
    int number;
    const char *name, *description;
    struct sigaction previous;
    int in_chain;        /* ours is installed, or the program's own may pass on to it */
    int in_chain_twice;  /* so `previous` may lead back here */
    volatile sig_atomic_t passing_on;
} fatal[] = {
    {.number = SIGSEGV, .name = "SIGSEGV", .description = "Segmentation fault"},
    {.number = SIGBUS, .name = "SIGBUS", .description = "Bus error"},
    {.number = SIGFPE, .name = "SIGFPE", .description = "Floating-point exception"},
    {.number = SIGILL, .name = "SIGILL", .description = "Illegal instruction"},
    {.number = SIGABRT, .name = "SIGABRT", .description = "Aborted"},
};
#define EACH_FATAL(item) for (struct Fatal *item = fatal; item < fatal + sizeof(fatal) / sizeof(*fatal); item++)

static PyObject *_Atomic settings; /* NULL while crashes are not to be reported */
static atomic_int state;
enum { READY, REPORTING, REPORTED };
static pthread_key_t stack_key;

/* Returns whether it was this call that reported. */
static int
report_once(struct Fatal *signal)
{
    int expected = READY, reported = 0;
    if (atomic_compare_exchange_strong(&state, &expected, REPORTING)) {
        PyObject *current = settings;
        reported = current && report_crash(current, signal->name, signal->description);
        state = reported ? REPORTED : READY;
    }
    /* A second thread that faults must not end the process in the middle of the first one's report. */
    for (int waited = 0; state == REPORTING && waited < 1000; waited++) {
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    return reported;
}

static void
handle(int number, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    struct Fatal *signal = fatal;
    while (signal->number != number) {
        signal++;
    }
    int reported = report_once(signal);
    errno = saved_errno;

    struct sigaction previous = signal->previous, by_default = {.sa_handler = SIG_DFL};
    int dies = previous.sa_handler == SIG_DFL || (signal->in_chain_twice && signal->passing_on);
    if (dies || previous.sa_flags & SA_RESETHAND) {
        sigaction(number, &by_default, NULL);
    }
    signal->passing_on = 1;
    if (dies) {
        raise(number);
    }
    else if (previous.sa_flags & SA_SIGINFO) {
        previous.sa_sigaction(number, info, context);
    }
    else {
        previous.sa_handler(number);
    }
    signal->passing_on = 0;
    /* The program has survived a signal that was sent. A fault, though, may now come again for ever. */
    if (reported && !dies && info && (info->si_code <= 0 || info->si_code == SI_USER)) {
        state = READY;
    }
}

static void
free_alternate_stack(void *memory)
{
    stack_t current;
    if (sigaltstack(NULL, &current) == 0 && current.ss_sp == memory) {
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    }
    free(memory);
}

/* After a stack overflow the handler needs another stack, and each thread must bring its own. */
void
prepare_thread_for_crash(void)
{
    static _Thread_local int prepared;
    if (settings == NULL || prepared) {
        return;
    }
    prepared = 1;
    stack_t current, fresh = {.ss_size = ALTERNATE_STACK_BYTES};
    if (sigaltstack(NULL, &current) == 0 && current.ss_flags & SS_DISABLE &&
        (fresh.ss_sp = malloc(fresh.ss_size)) != NULL) {
        pthread_setspecific(stack_key, fresh.ss_sp);
        sigaltstack(&fresh, NULL);
    }
}

static void
switch_handlers(int on)
{
    struct sigaction current, ours = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    EACH_FATAL(signal) {
        sigaction(signal->number, NULL, &current);
        int is_ours = current.sa_sigaction == handle;
        if (on && !is_ours && current.sa_handler != SIG_IGN) {
            signal->previous = current;
            signal->in_chain_twice = signal->in_chain;
            signal->in_chain = 1;
            sigaction(signal->number, &ours, NULL);
        }
        else if (!on && is_ours) {
            sigaction(signal->number, &signal->previous, NULL);
            signal->in_chain = signal->in_chain_twice;
        }
    }
}

static PyObject *
report_crashes(PyObject *Py_UNUSED(module), PyObject *given)
{
    if (given != Py_None && !(PyTuple_Check(given) && PyTuple_GET_SIZE(given) == SETTINGS_SIZE)) {
        return PyErr_Format(PyExc_TypeError, "not the settings for crashes: %R", given);
    }
    PyObject *old = atomic_exchange(&settings, given == Py_None ? NULL : Py_NewRef(given));
    if ((old == NULL) != (given == Py_None)) {
        switch_handlers(old == NULL);
    }
    if (state != REPORTING) { /* or a dying thread is reading it */
        Py_XDECREF(old);
    }
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"report_crashes", report_crashes, METH_O, NULL},
    {0},
};

int
signals_init(PyObject *module)
{
    return pthread_key_create(&stack_key, free_alternate_stack) ? 0 : PyModule_AddFunctions(module, functions);
}

#else /* Windows: crashes.py falls back to faulthandler */

void
prepare_thread_for_crash(void)
{
}

int
signals_init(PyObject *Py_UNUSED(module))
{
    return 0;
}
#endif
