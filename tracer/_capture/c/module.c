/* The extension module, and its check that it was compiled for the frames that it finds. */
#include "core.h"

PyObject *on_fault, *on_unfit_op;

static PyObject *
configure(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *fault, *unfit_op;
    if (!PyArg_ParseTuple(args, "OO", &fault, &unfit_op)) {
        return NULL;
    }
    on_fault = Py_NewRef(fault);
    on_unfit_op = Py_NewRef(unfit_op);
    Py_RETURN_NONE;
}

/* Compares each field that the core reads with the public API before following it as a pointer. */
static PyObject *
frames_fit(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    PyThreadState *thread = PyThreadState_Get();
    PyFrameObject *known = PyThreadState_GetFrame(thread);
    Frame *frame = current_frame(thread);
    int fits = known && frame == known->f_frame && thread->py_recursion_limit == Py_GetRecursionLimit();
    while (fits && known) {
        PyCodeObject *code = PyFrame_GetCode(known);
        fits = frame->frame_obj == known && frame_code(frame) == code && !frame_is_shim(frame) &&
               position_offset(frame_position(frame), code) == PyFrame_GetLasti(known);
        Py_DECREF(code);
        Py_SETREF(known, PyFrame_GetBack(known));
        if (fits) {
            frame = _PyFrame_GetFirstComplete(frame->previous);
            fits = frame == (known ? known->f_frame : NULL);
        }
    }
    Py_XDECREF(known);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(fits);
}

/* Without the GIL, a thread that a forked child does not have may have been handed a lock. */
static void
after_fork(void)
{
    origins_after_fork();
    sites_after_fork();
}

static PyMethodDef module_functions[] = {
    {"configure", configure, METH_VARARGS, NULL},
    {"frames_fit", frames_fit, METH_NOARGS, NULL},
    {0},
};

static int
execute(PyObject *module)
{
    if (PyInterpreterState_Get() != PyInterpreterState_Main()) {
        PyErr_SetString(PyExc_ImportError, "the C core runs only in the main interpreter");
        return -1;
    }
    call_in_forked_child(after_fork);
    int failed = origin_init(module) || capture_init(module) || running_init(module) || store_init(module) ||
                 queues_init(module) || sites_init(module) || events_init(module) || signals_init(module) ||
                 exceptions_init(module) || audit_init(module) || variables_init(module) || kept_init(module) ||
                 callers_init(module) || precedents_init(module) || openings_init(module);
    return failed ? -1 : 0;
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, execute},
    GIL_SLOT
    {0, NULL},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tracer._capture.native",
    .m_methods = module_functions,
    .m_slots = slots,
};

PyMODINIT_FUNC
PyInit_native(void)
{
    return PyModuleDef_Init(&definition);
}
