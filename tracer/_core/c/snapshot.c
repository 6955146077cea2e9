/* Snapshots of the stack, interned: one object for each distinct stack that is still in use. */
#include "core.h"

enum {
    FEWEST_BUCKETS = 1024,
    RECENT = 256,    /* kept alive, so that a site whose ops die at once still finds its snapshot */
    SHALLOW = 256,   /* deeper stacks take a slower path */
};

static Lock table_lock;
static Snapshot *first_buckets[FEWEST_BUCKETS], **buckets = first_buckets;
static size_t bucket_count = FEWEST_BUCKETS, interned_count;
static Snapshot *recent[RECENT];
static size_t recent_next;

static inline Snapshot **
bucket_for(size_t hash)
{
    return &buckets[(((uint64_t)hash * 0x9E3779B97F4A7C15u) >> 32) & (bucket_count - 1)];
}

static void
link_snapshot(Snapshot *snapshot)
{
    Snapshot **bucket = bucket_for(snapshot->hash);
    snapshot->next = *bucket;
    *bucket = snapshot;
}

/* Without memory the table keeps its size, and is only slower. */
static void
resize_table(size_t count)
{
    Snapshot **old = buckets, **fresh = PyMem_Calloc(count, sizeof(Snapshot *));
    size_t old_count = bucket_count;
    if (fresh == NULL) {
        return;
    }
    buckets = fresh;
    bucket_count = count;
    for (size_t i = 0; i < old_count; i++) {
        for (Snapshot *snapshot = old[i], *next; snapshot; snapshot = next) {
            next = snapshot->next;
            link_snapshot(snapshot);
        }
    }
    if (old != first_buckets) {
        PyMem_Free(old);
    }
}

static void
intern(Snapshot *snapshot)
{
    allow_try_incref(snapshot);
    lock(&table_lock);
    link_snapshot(snapshot);
    if (++interned_count > bucket_count) {
        resize_table(bucket_count * 2);
    }
    Snapshot *evicted = recent[recent_next];
    recent[recent_next] = (Snapshot *)Py_NewRef(snapshot);
    recent_next = (recent_next + 1) % RECENT;
    unlock(&table_lock);
    Py_XDECREF(evicted);
}

static void
forget(Snapshot *snapshot)
{
    lock(&table_lock);
    Snapshot **link = bucket_for(snapshot->hash);
    while (*link != snapshot) {
        link = &(*link)->next;
    }
    *link = snapshot->next;
    if (--interned_count < bucket_count / 8 && bucket_count > FEWEST_BUCKETS) {
        resize_table(bucket_count / 2);
    }
    unlock(&table_lock);
}

static inline int
same_positions(const Position *known, const Position *walked, int depth)
{
    /* No memcmp: its wide loads would stall on the narrow stores that the walk has just made. */
    Position difference = 0;
    UNROLLED
    for (int i = 0; i < depth; i++) {
        difference |= (Position)opaque((void *)known[i]) ^ walked[i];
    }
    return difference == 0;
}

static inline Snapshot *
find(const Position *positions, int depth, size_t hash, Snapshot *parent, PyObject *remark)
{
    lock(&table_lock);
    Snapshot *found = *bucket_for(hash);
    while (found && !(found->hash == hash && found->depth == depth && found->parent == parent &&
                      found->remark == remark && same_positions(found->positions, positions, depth) &&
                      try_incref(found))) {
        found = found->next;
    }
    unlock(&table_lock);
    return found;
}

static Py_NO_INLINE PyObject *
make(Frame *top, int depth, size_t hash, Snapshot *parent, PyObject *remark)
{
    Position *positions = PyMem_Malloc(depth * (sizeof(Position) + sizeof(PyCodeObject *)));
    if (positions == NULL) {
        return PyErr_NoMemory();
    }
    Snapshot *snapshot = (Snapshot *)hooks.origin_type->tp_alloc(hooks.origin_type, 0);
    if (snapshot == NULL) {
        PyMem_Free(positions);
        return NULL;
    }
    snapshot->parent = (Snapshot *)Py_XNewRef(parent);
    snapshot->links = parent ? parent->links + 1 : 0;
    snapshot->remark = Py_XNewRef(remark);
    snapshot->hash = hash;
    snapshot->positions = positions;
    snapshot->codes = (PyCodeObject **)(positions + depth);
    for (Frame *frame = top; snapshot->depth < depth; frame = frame->previous) {
        positions[snapshot->depth] = frame_position(frame);
        snapshot->codes[snapshot->depth++] = frame_is_shim(frame) ? NULL : (void *)Py_NewRef(frame_code(frame));
    }
    intern(snapshot);
    return (PyObject *)snapshot;
}

static inline size_t
mix(size_t hash, Position position)
{
    return (hash << 7 | hash >> (8 * sizeof(size_t) - 7)) + position;
}

static inline PyObject *
find_or_make(Frame *top, const Position *positions, int depth, size_t hash, Snapshot *parent, PyObject *remark)
{
    Snapshot *found = find(positions, depth, hash, parent, remark);
    return found ? (PyObject *)found : make(top, depth, hash, parent, remark);
}

static Py_NO_INLINE PyObject *
deep_snapshot_of(Frame *top, Frame *end, Snapshot *parent, PyObject *remark)
{
    int depth = 0;
    for (Frame *frame = top; frame != end; frame = frame->previous) {
        depth++;
    }
    Position *positions = PyMem_Malloc(depth * sizeof(Position)), *next = positions;
    if (positions == NULL) {
        return PyErr_NoMemory();
    }
    size_t hash = (size_t)parent;
    for (Frame *frame = top; frame != end; frame = frame->previous) {
        hash = mix(hash, *next++ = frame_position(frame));
    }
    PyObject *snapshot = find_or_make(top, positions, depth, hash, parent, remark);
    PyMem_Free(positions);
    return snapshot;
}

/* The frames from `top` down to, but not including, `end`. This is the hot loop.

   Following `previous` makes each load wait for the one before. Frames mostly lie where they lay in
   the last walk, so the loop goes on from that address, and the CPU checks the guess meanwhile. */
PyObject *
snapshot_of(Frame *top, Frame *end, Snapshot *parent, PyObject *remark)
{
    static PER_THREAD_IF_PARALLEL Frame *last_walk[SHALLOW];
    Position positions[SHALLOW];
    size_t hash = (size_t)parent;
    Py_ssize_t depth = 0;
    UNROLLED
    for (Frame *frame = top; frame != end; depth++) {
        if (depth == SHALLOW) {
            return deep_snapshot_of(top, end, parent, remark);
        }
        hash = mix(hash, positions[depth] = frame_position(frame));
        Frame *previous = frame->previous;
        frame = last_walk[depth];
        if (RARELY(opaque(frame) != previous)) {
            frame = last_walk[depth] = previous;
        }
    }
    return find_or_make(top, positions, (int)depth, hash, parent, remark);
}

static PyObject *
snapshot_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *steps;
    Snapshot *parent = NULL;
    if (!PyArg_ParseTuple(args, "O!|O!:Origin", &PyTuple_Type, &steps, &SnapshotType, &parent)) {
        return NULL;
    }
    Snapshot *snapshot = (Snapshot *)type->tp_alloc(type, 0);
    if (snapshot != NULL) {
        snapshot->steps = Py_NewRef(steps);
        snapshot->parent = (Snapshot *)Py_XNewRef(parent);
        snapshot->links = parent ? parent->links + 1 : 0;
    }
    return (PyObject *)snapshot;
}

static void
snapshot_dealloc(PyObject *self)
{
    Snapshot *snapshot = (Snapshot *)self;
    if (snapshot->positions) {
        forget(snapshot);
        for (int i = 0; i < snapshot->depth; i++) {
            Py_XDECREF(snapshot->codes[i]);
        }
        PyMem_Free(snapshot->positions);
    }
    Py_XDECREF(snapshot->remark);
    Py_XDECREF(snapshot->steps);
    Py_XDECREF(snapshot->parent);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *
snapshot_own_steps(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    Snapshot *snapshot = (Snapshot *)self;
    if (snapshot->steps) {
        return Py_NewRef(snapshot->steps);
    }
    PyObject *pairs = snapshot->remark ? Py_BuildValue("[O]", snapshot->remark) : PyList_New(0);
    for (int i = snapshot->depth - 1; pairs && i >= 0; i--) {
        int offset = position_offset(snapshot->positions[i], snapshot->codes[i]);
        if (offset < 0) {
            continue;
        }
        PyObject *pair = Py_BuildValue("Oi", snapshot->codes[i], offset);
        if (pair == NULL || PyList_Append(pairs, pair) < 0) {
            Py_CLEAR(pairs);
        }
        Py_XDECREF(pair);
    }
    if (pairs) {
        Py_SETREF(pairs, PyList_AsTuple(pairs));
    }
    return pairs;
}

static PyMethodDef snapshot_methods[] = {
    {"_own_steps", snapshot_own_steps, METH_NOARGS, NULL},
    {0},
};

static PyMemberDef snapshot_members[] = {
    {"_parent", _Py_T_OBJECT, offsetof(Snapshot, parent), Py_READONLY, NULL},
    {"_links", Py_T_INT, offsetof(Snapshot, links), Py_READONLY, NULL},
    {0},
};

PyTypeObject SnapshotType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tracer._core.native.Snapshot",
    .tp_basicsize = sizeof(Snapshot),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = snapshot_new,
    .tp_dealloc = snapshot_dealloc,
    .tp_methods = snapshot_methods,
    .tp_members = snapshot_members,
};
