/* Origins, interned piece by piece: a new stack costs only the pieces that no other stack has. */
#include "core.h"

enum {
    PIECE = 8,
    SETS = 2048,
    WAYS = 4,
    RECENT = 256,       /* kept alive, so that a line whose ops die at once still finds its origin */
    MOST_SPARES = 4096, /* about half a megabyte */
};

static const uint64_t SCATTER = 0x9E3779B97F4A7C15u;

PyTypeObject *OriginType;
static PyTypeObject *CallType;

/* The newest pieces with one share of the hashes, borrowed. A table of all pieces would outgrow the CPU's
   caches, and one miss there costs more than a whole capture. A piece that has dropped out is made again. */
typedef struct {
    uint32_t hashes[WAYS];
    Origin *pieces[WAYS];
} Set;

typedef struct {
    OWN_CACHE_LINE Lock lock;
    Set sets[SETS];
    Origin *recent[RECENT];
    size_t recent_next;
    Origin *spares; /* the memory of dead tips, linked by `outer`: a graph is often freed and built again */
    int spare_count;
} Table;

static Table tables[SHARDS];

static inline Table *
table_of(const Origin *piece)
{
    return &tables[piece->shard % SHARDS];
}

/* All that makes two pieces the same. */
typedef struct {
    Origin *outer;
    PyObject *remark;
    const Step *steps;
    int level, count, pooled;
} Key;

static inline uint32_t
hash_of(const Key *key)
{
    uint64_t hash = (uintptr_t)key->outer;
    for (int i = 0; i < key->count; i++) {
        hash = (hash << 13 | hash >> 51) + key->steps[i].position;
    }
    return (hash * SCATTER) >> 32;
}

static inline int
matches(const Origin *piece, const Key *key)
{
    if (piece->outer != key->outer || piece->level != key->level || piece->count != key->count ||
        piece->remark != key->remark || piece->pooled != key->pooled) {
        return 0;
    }
    Position difference = 0;
    for (int i = 0; i < key->count; i++) {
        difference |= piece->calls[i].position ^ key->steps[i].position;
    }
    return difference == 0;
}

static inline Origin *
allocate_piece(Table *table, int count)
{
    if (count != TIP || table->spares == NULL) {
        return PyObject_Malloc(sizeof(Origin) + count * sizeof(Call));
    }
    Origin *piece = table->spares;
    table->spares = piece->outer;
    table->spare_count--;
    return piece;
}

static inline void
free_piece(Origin *piece)
{
    Table *table = table_of(piece);
    lock(&table->lock);
    int is_spare = piece->count == TIP && table->spare_count < MOST_SPARES;
    if (is_spare) {
        piece->outer = table->spares;
        table->spares = piece;
        table->spare_count++;
    }
    unlock(&table->lock);
    if (!is_spare) {
        Py_TYPE(piece)->tp_free(piece);
    }
}

static inline Py_ALWAYS_INLINE Origin *
make_piece(Table *table, const Key *key, uint32_t hash)
{
    Origin *piece = allocate_piece(table, key->count);
    if (piece == NULL) {
        return NULL;
    }
    PyObject_Init((PyObject *)piece, OriginType);
    piece->outer = (Origin *)Py_XNewRef(key->outer);
    piece->hash = hash;
    piece->shard = table - tables;
    piece->level = key->level;
    piece->links = key->outer ? key->outer->links + (key->level == 0) : 0;
    piece->count = key->count;
    piece->pooled = key->pooled;
    piece->remark = Py_XNewRef(key->remark);
    piece->given = piece->memo = piece->weak_references = NULL;
    for (int i = 0; i < key->count; i++) {
        piece->calls[i].position = key->steps[i].position;
        piece->calls[i].code = (PyCodeObject *)Py_NewRef(frame_code(key->steps[i].frame));
    }
    allow_try_incref(piece);
    return piece;
}

/* Lists a new piece. Returns a reference that it displaced, to be released outside the lock. */
static Origin *
remember(Table *table, Set *set, Origin *piece)
{
    for (int way = WAYS - 1; way > 0; way--) {
        set->hashes[way] = set->hashes[way - 1];
        set->pieces[way] = set->pieces[way - 1];
    }
    set->hashes[0] = piece->hash;
    set->pieces[0] = piece;
    Origin *displaced = table->recent[table->recent_next];
    table->recent[table->recent_next] = (Origin *)Py_NewRef(piece);
    table->recent_next = (table->recent_next + 1) % RECENT;
    return displaced;
}

static inline Py_ALWAYS_INLINE Origin *
intern_piece(Key key)
{
    uint32_t hash = hash_of(&key);
    Table *table = &tables[own_shard()];
    Set *set = &table->sets[hash % SETS];
    Origin *piece = NULL, *displaced = NULL;
    lock(&table->lock);
    for (int way = WAYS - 1; way >= 0; way--) {
        Origin *listed = opaque(set->pieces[way]); /* read first, so that the choice needs no branch */
        piece = set->hashes[way] == hash ? listed : piece;
    }
    if (!(piece && matches(piece, &key) && try_incref(piece))) {
        piece = make_piece(table, &key, hash);
        displaced = piece ? remember(table, set, piece) : NULL;
    }
    unlock(&table->lock);
    Py_XDECREF(displaced); /* which can run Python code, and so capture again */
    return piece ? piece : (Origin *)PyErr_NoMemory();
}

/* The innermost full piece of `similar` that ends within its first `shared` calls, or NULL. */
static Origin *
last_shared_piece(Origin *similar, int shared)
{
    Origin *piece = similar;
    while (piece && (piece->count < PIECE || (piece->level + 1) * PIECE > shared)) {
        piece = piece->level ? piece->outer : NULL;
    }
    return piece;
}

/* The origin of these steps, after that of the op that is `running`. `similar` is NULL, or an origin
   that continues the same and begins with `shared` of them. */
Origin *
intern_stack(const Step *steps, int depth, const Running *running, Origin *similar, int shared)
{
    Origin *piece = (Origin *)Py_XNewRef(last_shared_piece(similar, shared));
    if (piece == NULL) {
        piece = intern_piece((Key){
            .outer = (Origin *)running->origin,
            .remark = running->remark,
            .pooled = running->pooled,
            .steps = steps,
            .count = Py_MIN(depth, PIECE),
        });
    }
    while (piece && (piece->level + 1) * PIECE < depth) {
        int start = (piece->level + 1) * PIECE;
        Key key = {.outer = piece, .level = piece->level + 1, .steps = steps + start};
        key.count = Py_MIN(depth - start, PIECE);
        Py_SETREF(piece, intern_piece(key));
    }
    return piece;
}

inline Py_ALWAYS_INLINE Origin *
intern_tip(Origin *outer, const Step *steps, int count)
{
    if (RARELY(count < TIP)) {
        return intern_piece((Key){.outer = outer, .level = outer->level + 1, .steps = steps, .count = count});
    }
    /* With a constant count, the compiler unrolls every loop. */
    return intern_piece((Key){.outer = outer, .level = outer->level + 1, .steps = steps, .count = TIP});
}

static inline void
forget(Origin *piece)
{
    Table *table = table_of(piece);
    lock(&table->lock);
    Set *set = &table->sets[piece->hash % SETS];
    for (int way = 0; way < WAYS; way++) {
        int is_here = set->pieces[way] == piece;
        set->hashes[way] = is_here ? 0 : set->hashes[way];
        set->pieces[way] = is_here ? NULL : set->pieces[way];
    }
    unlock(&table->lock);
}

void
origins_after_fork(void)
{
    for (int shard = 0; shard < SHARDS; shard++) {
        tables[shard].lock = (Lock){0};
    }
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
    free_piece(origin);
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
        for (int i = piece->count - 1; i >= 0; i--) {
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
