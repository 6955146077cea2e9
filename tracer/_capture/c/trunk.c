/* The trunk: the stack as the last capture saw it. The next one mostly begins alike, so its outer
   frames are only checked, and neither copied nor hashed. */
#include "core.h"

enum { FIRST_CAPACITY = 64 };

Trunk *
new_trunk(void)
{
    Trunk *trunk = PyMem_Calloc(1, sizeof(Trunk));
    Step *steps = trunk ? PyMem_Calloc(FIRST_CAPACITY, sizeof(Step)) : NULL;
    if (steps == NULL) {
        PyMem_Free(trunk);
        return (Trunk *)PyErr_NoMemory();
    }
    trunk->steps = steps;
    trunk->capacity = FIRST_CAPACITY;
    return trunk;
}

void
free_trunk(Trunk *trunk)
{
    Py_XDECREF(trunk->origin);
    PyMem_Free(trunk->steps);
    PyMem_Free(trunk);
}

static inline int *
hint_for(Trunk *trunk, Frame *frame)
{
    return &trunk->index_by_address[((uintptr_t)frame >> 6) % Py_ARRAY_LENGTH(trunk->index_by_address)];
}

/* From a step whose frame is live, outward to the first that has changed, or to step 0. The hot loop.

   Following `previous` would make each load wait for the one before. The loop goes on from the
   address that it expects, while the CPU checks that the frame really points there. */
static inline Step *
first_changed(Step *step)
{
    for (Frame *frame = step->frame; frame; step--) {
        Frame *expected = step[-1].frame;
        if (RARELY(frame_position(frame) != step->position)) {
            break;
        }
        if (RARELY(frame->previous != opaque(expected)) && skip_shims(frame->previous) != opaque(expected)) {
            break;
        }
        frame = expected;
    }
    return step;
}

/* For a notable frame. Most of an async stack is coroutines that another one awaits, and these run no op.
   A task's coroutine has a record, which is a weak reference, or else its loop calls it. */
static inline int
is_only_awaited(Frame *frame, Frame *caller)
{
    return !frame_code(frame)->co_extra && !owner_has_weak_references(frame) && caller && frame_coroutine(caller) &&
           !frame_code(caller)->co_extra;
}

/* After its first `stayed` steps, gives the trunk the `added` frames that end in `top`. */
static Py_NO_INLINE int
extend(Trunk *trunk, Frame *top, int stayed, int added)
{
    int depth = stayed + added;
    if (depth >= trunk->capacity) {
        Step *larger = PyMem_Realloc(trunk->steps, 2 * (size_t)depth * sizeof(Step));
        if (larger == NULL) {
            PyErr_NoMemory();
            return -1;
        }
        trunk->steps = larger;
        trunk->capacity = 2 * depth;
    }
    Step *steps = trunk->steps;
    for (int index = depth; index > stayed; index--) {
        Frame *caller = skip_shims(top->previous);
        steps[index].frame = top;
        steps[index].position = frame_position(top);
        steps[index].notable = is_notable(top) && !is_only_awaited(top, caller) ? index : 0;
        *hint_for(trunk, top) = index;
        top = caller;
    }
    for (int index = stayed + 1, notable = steps[stayed].notable; index <= depth; index++) {
        steps[index].notable = notable = Py_MAX(notable, steps[index].notable);
    }
    trunk->depth = depth;
    return stayed;
}

/* Makes the trunk the stack that ends in `top`, which is no shim. Returns how many steps stayed, or -1. */
inline Py_ALWAYS_INLINE int
follow_stack(Trunk *trunk, Frame *top)
{
    if (RARELY(trunk->site_changes != site_changes)) {
        trunk->site_changes = site_changes;
        trunk->depth = 0; /* other frames are notable now */
    }
    int added = 0;
    for (Frame *frame = top; frame; frame = skip_shims(frame->previous), added++) {
        int index = trunk->depth; /* the likeliest, and known before `frame` is */
        if (RARELY(trunk->steps[index].frame != frame)) {
            index = *hint_for(trunk, frame);
            if (index > trunk->depth || trunk->steps[index].frame != frame) {
                continue;
            }
        }
        Step *changed = first_changed(&trunk->steps[index]);
        if (changed == trunk->steps) {
            return added ? extend(trunk, top, index, added) : (trunk->depth = index);
        }
        added += &trunk->steps[index] - changed;
        frame = changed->frame;
    }
    return extend(trunk, top, 0, added);
}
