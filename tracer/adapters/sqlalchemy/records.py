"""Where each object was made, changed and deleted. An object is known by its `InstanceState`.

Nothing is kept on the object or its state, and no record refers to either.
"""

from __future__ import annotations

from itertools import count
from operator import attrgetter
from types import FrameType
from typing import Any
from weakref import getweakrefcount, getweakrefs, ref

from ... import Origin, WeakTable, capture
from .contents import fingerprint, is_a_container, other_types

type State = Any  # an InstanceState
type Origins = tuple[Origin | None, ...]  # None stands for a line that was not seen

BY_FLUSH: Origins = ()  # the flush wrote this foreign key, because of a relationship
_MOST_MUTATIONS = 8
_MOST_LINES = 256
_SCALARS = frozenset({bool, float, int, str})
_KEY_WRITERS = {
    "populate": "sqlalchemy.orm.sync",
    "_populate": "sqlalchemy.orm.sync",
    "_set_state_attr_by_column": "sqlalchemy.orm.mapper",
}


class Changes:
    """What happened to one object after its constructor, other than assignments."""

    __slots__ = ("contents", "deleted", "linked")

    def __init__(self) -> None:
        self.contents: dict[str, int | None] = {}  # by attribute: a container's fingerprint when last seen
        self.linked: dict[str, dict[int, Origin]] = {}  # by relationship, and id of what came or went
        self.deleted: Origin | None = None


# Every new or changed object pays for an entry, so these two are no WeakTables: a reference that pops itself
# takes no call. An entry has its time, and an assignment has the lines that made the present value.
_made: dict[ref[State], tuple[Origin, int]] = {}
_assigned: dict[ref[State], dict[str, tuple[Origins, int]]] = {}  # by attribute
_evict, _evict_assigned = _made.pop, _assigned.pop
_clock = count()
_changes: WeakTable[Changes] = WeakTable()
# By the id of an origin that is known not to be the flush's. Looking at the caller each time costs more.
_programs_lines: dict[int, Origins] = {}


def where_made(state: State) -> Origin | None:
    return _made.get(ref(state), (None,))[0]


def where_assigned(state: State, key: str) -> Origins | None:
    """None if no assignment was seen."""
    return _assigned.get(ref(state), {}).get(key, (None,))[0]


def when_set(state: State, key: str) -> int | None:
    """Comparable between objects. None if that was not seen, or the flush did it."""
    assignment = _assigned.get(ref(state), {}).get(key)
    if assignment is not None:
        origins, time = assignment
        return None if origins == BY_FLUSH else time
    return _made.get(ref(state), (None, None))[1]


def _note_assignment(state: State, key: str, origins: Origins) -> None:
    # If the object has an entry, the new reference dies unused, and so never calls back.
    _assigned.setdefault(ref(state, _evict_assigned), {})[key] = origins, next(_clock)


def changes_of(state: State) -> Changes:
    changes = _changes.get(state)
    if changes is None:
        changes = _changes[state] = Changes()
    return changes


def forget() -> None:
    """A later trace must not trust these records: it missed what happened in between."""
    global _made, _assigned, _evict, _evict_assigned, _changes
    _made, _assigned, _changes = {}, {}, WeakTable()
    _evict, _evict_assigned = _made.pop, _assigned.pop
    _programs_lines.clear()
    other_types.clear()


def made(frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    state, values = variables["self"], variables["instance"].__dict__
    _made[ref(state, _evict)] = capture(), next(_clock)
    try:
        for value in values.values():
            if type(value) not in other_types:
                return _note_all_contents(state, values)
    except RuntimeError:  # the constructor gave the object to another thread, which has set an attribute
        _note_all_contents(state, values)


def _note_all_contents(state: State, values: dict[str, object]) -> None:
    for key, value in list(values.items()):
        _note_contents(state, key, value)


def _note_contents(state: State, key: str, value: object) -> None:
    if is_a_container(value):
        changes_of(state).contents[key] = fingerprint(value)


def may_have_changed_unseen(state: State, key: str) -> bool:
    value = state.dict.get(key)
    if not is_a_container(value):
        return False
    known = changes_of(state).contents.get(key)
    return known is None or known != fingerprint(value)


def copied(frame: FrameType, _: object) -> None:
    _note_if_new(frame.f_locals["self"])


def merged(frame: FrameType, _: object) -> None:
    state = frame.f_locals.get("merged_state")
    if state is not None:
        _note_if_new(state)


def _note_if_new(state: State) -> None:
    if state.key is None and ref(state) not in _made:
        _made[ref(state, _evict)] = capture(), next(_clock)


def made_anew(frame: FrameType, _: object) -> None:
    """`make_transient` turns an object that has a row into one that is to be inserted."""
    state = getattr(frame.f_locals["instance"], "_sa_instance_state", None)
    if state is not None and state.key is not None:
        _made[ref(state, _evict)] = capture(), next(_clock)


# What a constructor assigns belongs to the line that called it, and is most of all assignments. Until it
# returns, the state has no key and `_made` has no weak reference to it. Compiled tests cost the least.
MAY_BE_CONSTRUCTED = attrgetter("key"), getweakrefcount


def assigned(frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    state, attribute = variables["self"], variables["attr"]
    if attribute is None or (state.key is None and ref(state) not in _made):
        return
    if attribute.uses_objects:
        return _relationship_changed(frame, state, attribute)
    key, was_a_scalar = attribute.key, type(variables["previous"]) in _SCALARS
    if not was_a_scalar and variables["is_userland"]:  # `flag_modified`, which gives no previous value
        _note_assignment(state, key, _with_mutation(_before_mutation(state, key)))
        return _note_contents(state, key, state.dict.get(key))
    origin = capture()
    origins = _programs_lines.get(id(origin)) or _origins_of_a_write(origin, frame)
    if origins is None:
        return
    references = getweakrefs(state)  # any of them finds the object's entry, for less than a new one costs
    assignments = _assigned.get(references[0]) if references else None
    if assignments is None:
        assignments = _assigned.setdefault(ref(state, _evict_assigned), {})
    assignments[key] = origins, next(_clock)
    # Only the caller has the new value, and reading its frame is costly. A number or a text is seldom
    # replaced by a container, and then the missing fingerprint only makes the note less certain.
    if not was_a_scalar:
        _note_contents(state, key, frame.f_back and frame.f_back.f_locals.get("value"))


def _origins_of_a_write(origin: Origin, frame: FrameType) -> Origins | None:
    """None if the value stays what the program made it."""
    writer = frame.f_back and frame.f_back.f_back
    if writer and _KEY_WRITERS.get(writer.f_code.co_name, "") == writer.f_globals.get("__name__"):
        return None if _copies_an_inherited_key(writer) else BY_FLUSH
    if len(_programs_lines) >= _MOST_LINES:
        _programs_lines.clear()
    origins = _programs_lines[id(origin)] = (origin,)
    return origins


def _relationship_changed(frame: FrameType, state: State, attribute: Any) -> None:
    key, linked = attribute.key, changes_of(state).linked
    is_first = key not in state.committed_state  # since the last flush
    if is_first and not _is_loading(frame):
        linked.pop(key, None)
    if not (attribute.collection or attribute.dynamic):
        origin = capture()
        _note_assignment(state, key, (origin,))
        linked.setdefault(key, {})[id(frame.f_locals["previous"])] = origin


def _is_loading(frame: FrameType) -> bool:
    """A collection that is loaded takes in what backrefs queued for it, and those lines still count."""
    return frame.f_back is not None and frame.f_back.f_code.co_name == "set_committed_value"


def _before_mutation(state: State, key: str) -> Origins:
    if state.key is not None and key not in state.committed_state:
        return ()  # this is the first change since the last flush
    earlier = where_assigned(state, key)
    if earlier is not None:
        return earlier
    return (where_made(state) if state.key is None else None,)


def _with_mutation(earlier: Origins) -> Origins:
    """A change in place leaves the earlier ones in the value, so any of them may be the bad one."""
    origin = capture()
    if any(each is origin for each in earlier):
        return earlier
    if len(earlier) > _MOST_MUTATIONS:
        return (*earlier[:_MOST_MUTATIONS], None)
    return (*earlier, origin)


def _copies_an_inherited_key(writer: FrameType) -> bool:
    """From one of the object's tables to the next, which leaves the value the program's own."""
    caller = writer.f_back
    return caller is not None and caller.f_globals.get("__name__") == "sqlalchemy.orm.persistence"


def preset(frame: FrameType, _: object) -> None:
    """`set_committed_value` fires no event, but an INSERT sends the value all the same."""
    variables = frame.f_locals
    if ref(variables["state"]) in _made:
        _note_assignment(variables["state"], variables["key"], (capture(),))


def linked(frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    state = variables["state"]
    if state.key is not None or ref(state) in _made:
        changes_of(state).linked.setdefault(variables["self"].key, {})[id(variables["value"])] = capture()


def deleted(frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    if variables["state"] not in variables["self"]._deleted:
        changes_of(variables["state"]).deleted = capture()
