/* Origins, interned piece by piece: a new stack costs only the pieces that no other stack has. */
#include "core.h"

enum {
    PIECE = 8,
    FEWEST_BUCKETS = 1024,
    RECENT = 256,      /* kept alive, so that a line whose ops die at once still finds its origin */
    TRUNK_LEVELS = 64, /* deeper pieces are found through the table alone */
};

PyTypeObject *OriginType;
static PyTypeObject *CallType;

static Lock table_lock;
static Origin *first_buckets[FEWEST_BUCKETS], **buckets = first_buckets;
static size_t bucket_count = FEWEST_BUCKETS, interned_count;
static Origin *recent[RECENT];
static size_t recent_next;
/* The pieces of the last stack, borrowed. The next one mostly begins alike, and needs no hash there. */
static Origin *trunk[TRUNK_LEVELS];

/* All that makes two pieces the same. */
typedef struct {
    Origin *outer;
    PyObject *remark;
    const Call *calls;
    int level, count, pooled;
} Key;

static inline uint32_t
hash_of(const Key *key)
{
    uint64_t hash = (uintptr_t)key->outer;
    for (int i = 0; i < key->count; i++) {
        hash = (hash << 7 | hash >> 57) + key->calls[i].position;
    }
    return (hash * 0x9E3779B97F4A7C15u) >> 32;
}

static inline int
matches(const Origin *piece, const Key *key)
{
    if (piece->outer != key->outer || piece->level != key->level || piece->count != key->count ||
        piece->remark != key->remark || piece->pooled != key->pooled) {
        return 0;
    }
    Position difference = 0;
    UNROLLED
    for (int i = 0; i < key->count; i++) {
        difference |= piece->calls[i].position ^ key->calls[i].position;
    }
    return difference == 0;
}

static inline Origin **
bucket_for(uint32_t hash)
{
    return &buckets[hash & (bucket_count - 1)];
}

static inline void
link_piece(Origin *piece)
{
    Origin **bucket = bucket_for(piece->hash);
    piece->next = *bucket;
    *bucket = piece;
}

/* Without memory the table keeps its size, and is only slower. */
static Py_NO_INLINE void
resize_table(size_t count)
{
    Origin **old = buckets, **fresh = PyMem_Calloc(count, sizeof(Origin *));
    size_t old_count = bucket_count;
    if (fresh == NULL) {
        return;
    }
    buckets = fresh;
    bucket_count = count;
    for (size_t i = 0; i < old_count; i++) {
        for (Origin *piece = old[i], *next; piece; piece = next) {
            next = piece->next;
            link_piece(piece);
        }
    }
    if (old != first_buckets) {
        PyMem_Free(old);
    }
}

static inline Origin *
make_piece(const Key *key, uint32_t hash)
{
    Origin *piece = PyObject_Malloc(sizeof(Origin) + key->count * sizeof(Call));
    if (piece == NULL) {
        return NULL;
    }
    PyObject_Init((PyObject *)piece, OriginType);
    piece->outer = (Origin *)Py_XNewRef(key->outer);
    piece->hash = hash;
    piece->level = key->level;
    piece->links = key->outer ? key->outer->links + (key->level == 0) : 0;
    piece->count = key->count;
    piece->pooled = key->pooled;
    piece->remark = Py_XNewRef(key->remark);
    piece->given = piece->memo = piece->weak_references = NULL;
    for (int i = 0; i < key->count; i++) {
        piece->calls[i].position = key->calls[i].position;
        piece->calls[i].code = (PyCodeObject *)Py_NewRef(key->calls[i].code);
    }
    allow_try_incref(piece);
    link_piece(piece);
    if (++interned_count > bucket_count / 2) {
        resize_table(bucket_count * 4);
    }
    return piece;
}

/* A new reference, or NULL without memory. */
static inline Origin *
find_or_make(const Key *key, int *is_new)
{
    Origin *piece = key->level < TRUNK_LEVELS ? trunk[key->level] : NULL;
    if (piece && matches(piece, key) && try_incref(piece)) {
        return piece;
    }
    uint32_t hash = hash_of(key);
    piece = *bucket_for(hash);
    while (piece && !(piece->hash == hash && matches(piece, key) && try_incref(piece))) {
        piece = piece->next;
    }
    if (piece == NULL) {
        piece = make_piece(key, hash);
        *is_new = 1;
    }
    if (key->level < TRUNK_LEVELS) {
        trunk[key->level] = piece;
    }
    return piece;
}

/* The origin for `calls`, which are innermost first, after the origin of the op that is `running`. */
PyObject *
intern_stack(const Call *calls, int depth, const Running *running)
{
    Key key = {
        .outer = (Origin *)Py_XNewRef(running->origin),
        .remark = running->remark,
        .pooled = running->pooled,
        .calls = calls + depth,
    };
    Origin *piece, *released = NULL;
    int is_new = 0;
    lock(&table_lock);
    do {
        key.count = Py_MIN(key.calls - calls, PIECE);
        key.calls -= key.count;
        piece = find_or_make(&key, &is_new);
        if (RARELY(piece == NULL)) {
            released = key.outer;
            break;
        }
        Py_XDECREF(key.outer); /* never the last reference, since the piece has one */
        key = (Key){.outer = piece, .calls = key.calls, .level = key.level + 1};
    } while (key.calls > calls);
    if (piece && is_new) {
        released = recent[recent_next];
        recent[recent_next] = (Origin *)Py_NewRef(piece);
        recent_next = (recent_next + 1) % RECENT;
    }
    unlock(&table_lock);
    Py_XDECREF(released); /* which can run Python code, and so capture again */
    return piece ? (PyObject *)piece : PyErr_NoMemory();
}

static inline void
forget(Origin *piece)
{
    lock(&table_lock);
    if (piece->level < TRUNK_LEVELS && trunk[piece->level] == piece) {
        trunk[piece->level] = NULL;
    }
    Origin **link = bucket_for(piece->hash);
    while (*link != piece) {
        link = &(*link)->next;
    }
    *link = piece->next;
    if (--interned_count < bucket_count / 64 && bucket_count > FEWEST_BUCKETS) {
        resize_table(bucket_count / 4);
    }
    unlock(&table_lock);
}

void
origins_after_fork(void)
{
    table_lock = (Lock){0};
}

static PyObject *
origin_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *entries;
    Origin *parent = NULL;
    if (!PyArg_ParseTuple(args, "O!|O!:Origin", &PyTuple_Type, &entries, OriginType, &parent)) {
        return NULL;
    }
    Origin *origin = (Origin *)type->tp_alloc(type, 0);
    if (origin != NULL) {
        origin->given = Py_NewRef(entries);
        origin->outer = (Origin *)Py_XNewRef(parent);
        origin->links = parent ? parent->links + 1 : 0;
    }
    return (PyObject *)origin;
}

static void
origin_dealloc(PyObject *self)
{
    Origin *origin = (Origin *)self, *outer = origin->outer;
    PyTypeObject *type = Py_TYPE(self);
    if (origin->given == NULL) {
        forget(origin);
    }
    if (origin->weak_references) {
        PyObject_ClearWeakRefs(self);
    }
    for (int i = 0; i < origin->count; i++) {
        Py_DECREF(origin->calls[i].code);
    }
    Py_XDECREF(origin->remark);
    Py_XDECREF(origin->given);
    Py_XDECREF(origin->memo);
    type->tp_free(self);
    Py_DECREF(type);
    /* A loop, since recursion along the pieces of a deep stack would overflow the C stack. */
    while (outer && Py_REFCNT(outer) == 1) {
        Py_SETREF(outer, (Origin *)Py_XNewRef(outer->outer));
    }
    Py_XDECREF(outer);
}

static Origin *
first_piece(PyObject *self)
{
    Origin *piece = (Origin *)self;
    while (piece->level) {
        piece = piece->outer;
    }
    return piece;
}

static int
append_call(PyObject *entries, const Call *call)
{
    int offset = position_offset(call->position, call->code);
    if (offset < 0) {
        return 0;
    }
    PyObject *number = PyLong_FromLong(offset), *entry = number ? PyStructSequence_New(CallType) : NULL;
    if (entry == NULL) {
        Py_XDECREF(number);
        return -1;
    }
    PyStructSequence_SetItem(entry, 0, Py_NewRef(call->code));
    PyStructSequence_SetItem(entry, 1, number);
    int status = PyList_Append(entries, entry);
    Py_DECREF(entry);
    return status;
}

static PyObject *
origin_own_entries(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    if (((Origin *)self)->given) {
        return Py_NewRef(((Origin *)self)->given);
    }
    Origin *first = first_piece(self);
    PyObject *entries = PyList_New(0);
    int failed = entries == NULL;
    for (Origin *piece = (Origin *)self; piece != first->outer; piece = piece->outer) {
        for (int i = 0; i < piece->count; i++) {
            failed = failed || append_call(entries, &piece->calls[i]);
        }
    }
    failed = failed || (first->remark && PyList_Append(entries, first->remark)) || PyList_Reverse(entries);
    PyObject *result = failed ? NULL : PyList_AsTuple(entries);
    Py_XDECREF(entries);
    return result;
}

static PyObject *
origin_parent(PyObject *self, void *Py_UNUSED(closure))
{
    Origin *parent = first_piece(self)->outer;
    return Py_NewRef(parent ? (PyObject *)parent : Py_None);
}

static PyObject *
origin_pooled(PyObject *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(first_piece(self)->pooled);
}

static PyMethodDef origin_methods[] = {
    {"_own_entries", origin_own_entries, METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef origin_properties[] = {
    {"_parent", origin_parent, NULL, NULL, NULL},
    {"_pooled", origin_pooled, NULL, NULL, NULL},
    {0},
};

static PyMemberDef origin_members[] = {
    {"_links", Py_T_INT, offsetof(Origin, links), Py_READONLY, NULL},
    {"_memo", _Py_T_OBJECT, offsetof(Origin, memo), 0, NULL},
    {"__weaklistoffset__", Py_T_PYSSIZET, offsetof(Origin, weak_references), Py_READONLY, NULL},
    {0},
};

static PyType_Slot origin_slots[] = {
    {Py_tp_new, origin_new},
    {Py_tp_dealloc, origin_dealloc},
    {Py_tp_methods, origin_methods},
    {Py_tp_getset, origin_properties},
    {Py_tp_members, origin_members},
    {0, NULL},
};

/* origin.py adds its methods to this very type: the garbage collector would track a subclass. */
static PyType_Spec origin_spec = {
    .name = "tracer.Origin",
    .basicsize = sizeof(Origin),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = origin_slots,
};

static PyStructSequence_Field call_fields[] = {{"code", NULL}, {"offset", NULL}, {0}};
static PyStructSequence_Desc call_description = {"tracer._capture.native.Call", NULL, call_fields, 2};

int
origin_init(PyObject *module)
{
    if (OriginType == NULL) {
        CallType = PyStructSequence_NewType(&call_description);
        OriginType = CallType ? (PyTypeObject *)PyType_FromSpec(&origin_spec) : NULL;
    }
    return OriginType == NULL || PyModule_AddObjectRef(module, "Snapshot", (PyObject *)OriginType) ||
           PyModule_AddType(module, CallType);
}
