/* A code object's site: the hooks of all probes on it, kept in one of its extra slots. */
#include "core.h"

/* A reader takes the lock of its shard, and a writer takes them all. */
static struct {
    OWN_CACHE_LINE Lock lock;
} site_locks[SHARDS];
static Py_ssize_t site_index = -1;
Py_ssize_t site_changes;

static void
hook_dealloc(PyObject *self)
{
    Hook *hook = (Hook *)self;
    Py_XDECREF(hook->test);
    Py_XDECREF(hook->only);
    Py_XDECREF(hook->attribute);
    Py_XDECREF(hook->remark);
    Py_XDECREF(hook->on_start);
    Py_XDECREF(hook->on_return);
    Py_XDECREF(hook->on_raise);
    Py_XDECREF(hook->on_failure);
    Py_TYPE(self)->tp_free(self);
}

#define FIELD(name, kind) {#name, kind, offsetof(Hook, name), 0, NULL}

static PyMemberDef hook_members[] = {
    FIELD(builds, Py_T_INT),
    FIELD(unless, Py_T_INT),
    FIELD(runs, Py_T_INT),
    FIELD(spawns, Py_T_INT),
    FIELD(resumes, Py_T_INT),
    FIELD(opens, Py_T_INT),
    FIELD(pooled, Py_T_BOOL),
    FIELD(calls_handlers, Py_T_BOOL),
    FIELD(when, Py_T_INT),
    FIELD(puts, Py_T_BOOL),
    FIELD(takes, Py_T_BOOL),
    FIELD(newest_first, Py_T_BOOL),
    FIELD(test, Py_T_OBJECT_EX),
    FIELD(only, Py_T_OBJECT_EX),
    FIELD(attribute, Py_T_OBJECT_EX),
    FIELD(remark, Py_T_OBJECT_EX),
    FIELD(on_start, Py_T_OBJECT_EX),
    FIELD(on_return, Py_T_OBJECT_EX),
    FIELD(on_raise, Py_T_OBJECT_EX),
    FIELD(on_failure, Py_T_OBJECT_EX),
    {0},
};

static PyTypeObject HookType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer._capture.native.HookFields",
    .tp_basicsize = sizeof(Hook),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
    .tp_dealloc = hook_dealloc,
    .tp_members = hook_members,
};

/* A new reference, or NULL without an error. */
PyObject *
site_of(PyObject *code)
{
    void *site = NULL;
    if (PyCode_Check(code) && ((PyCodeObject *)code)->co_extra) {
        Lock *own = &site_locks[own_shard()].lock;
        lock(own);
        PyUnstable_Code_GetExtra(code, site_index, &site);
        Py_XINCREF(site);
        unlock(own);
    }
    return site;
}

static int
set_site(PyObject *code, PyObject *site, int replaces)
{
    void *old = NULL;
    for (int shard = 0; shard < SHARDS; shard++) {
        lock(&site_locks[shard].lock);
    }
    int status = PyUnstable_Code_GetExtra(code, site_index, &old);
    Py_XINCREF(old); /* so that it is freed outside the lock */
    if (status == 0 && (replaces || old == NULL)) {
        status = PyUnstable_Code_SetExtra(code, site_index, Py_NewRef(site));
        site_changes++;
    }
    for (int shard = 0; shard < SHARDS; shard++) {
        unlock(&site_locks[shard].lock);
    }
    Py_XDECREF(old);
    return status;
}

/* A capture asks what a frame runs only if its code has a site, though that may be empty. */
int
ensure_site(PyObject *code)
{
    PyObject *empty = PyTuple_New(0);
    int status = empty ? set_site(code, empty, 0) : -1;
    Py_XDECREF(empty);
    return status;
}

static PyObject *
watch(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *code, *site;
    if (!PyArg_ParseTuple(args, "O!O!", &PyCode_Type, &code, &PyTuple_Type, &site)) {
        return NULL;
    }
    EACH_HOOK(hook, site) {
        if (!PyObject_TypeCheck(hook, &HookType)) {
            return PyErr_Format(PyExc_TypeError, "not a hook: %R", hook);
        }
    }
    return set_site(code, site, 1) < 0 ? NULL : Py_NewRef(Py_None);
}

void
sites_after_fork(void)
{
    memset(site_locks, 0, sizeof site_locks);
}

static void
release_site(void *site)
{
    Py_XDECREF(site);
}

static PyMethodDef sites_functions[] = {
    {"watch", watch, METH_VARARGS, NULL},
    {0},
};

int
sites_init(PyObject *module)
{
    if (site_index < 0 && (site_index = PyUnstable_Eval_RequestCodeExtraIndex(release_site)) < 0) {
        PyErr_SetString(PyExc_ImportError, "code objects have no extra slot left");
        return -1;
    }
    return PyModule_AddType(module, &HookType) || PyModule_AddFunctions(module, sites_functions);
}
