"""Where each object was made, changed and deleted. An object is known by its `InstanceState`.

Nothing is kept on the object or its state, and no record refers to either.
"""

from __future__ import annotations

from itertools import count
from types import FrameType
from typing import Any
from weakref import ref

from ... import Origin, WeakTable, capture
from .contents import fingerprint, is_a_container, other_types

type State = Any  # an InstanceState
type Origins = tuple[Origin | None, ...]  # None stands for a line that was not seen

BY_FLUSH: Origins = ()  # the flush wrote this foreign key, because of a relationship
_MOST_MUTATIONS = 8
_KEY_WRITERS = {
    "populate": "sqlalchemy.orm.sync",
    "_populate": "sqlalchemy.orm.sync",
    "_set_state_attr_by_column": "sqlalchemy.orm.mapper",
}


class Changes:
    """What happened to one object after its constructor."""

    __slots__ = ("assigned", "contents", "deleted", "linked", "times")

    def __init__(self) -> None:
        self.assigned: dict[str, Origins] = {}  # by attribute: the lines that made its present value
        self.contents: dict[str, int | None] = {}  # by attribute: a container's fingerprint after those lines
        self.linked: dict[str, dict[int, Origin]] = {}  # by relationship, and id of what came or went
        self.times: dict[str, int] = {}  # by attribute: when it was last assigned
        self.deleted: Origin | None = None


# Every new object pays for this entry, so it is no WeakTable: a reference that pops itself takes no call.
_made: dict[ref[State], tuple[Origin, int]] = {}  # with its time
_evict = _made.pop
_clock = count()
_changes: WeakTable[Changes] = WeakTable()


def where_made(state: State) -> Origin | None:
    return _made.get(ref(state), (None,))[0]


def when_set(state: State, key: str) -> int | None:
    """Comparable between objects. None if that was not seen, or the flush did it."""
    changes = changes_of(state)
    if key in changes.assigned:
        return None if changes.assigned[key] == BY_FLUSH else changes.times.get(key)
    return _made.get(ref(state), (None, None))[1]


def changes_of(state: State) -> Changes:
    changes = _changes.get(state)
    if changes is None:
        changes = _changes[state] = Changes()
    return changes


def forget() -> None:
    """A later trace must not trust these records: it missed what happened in between."""
    global _made, _evict, _changes
    _made, _changes = {}, WeakTable()
    _evict = _made.pop
    other_types.clear()


def made(frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    state, values = variables["self"], variables["instance"].__dict__
    _made[ref(state, _evict)] = capture(), next(_clock)
    if not other_types.issuperset(map(type, values.values())):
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


def assigned_if_new(frame: FrameType, _: object) -> None:
    state = frame.f_locals["self"]
    if state.key is None and ref(state) in _made:
        assigned(frame, None)


def assigned(frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    state, attribute = variables["self"], variables["attr"]
    if attribute is None:
        return
    key, changes = attribute.key, changes_of(state)
    changes.times[key] = next(_clock)
    is_first = key not in state.committed_state  # since the last flush
    if attribute.uses_objects:
        if is_first and not _is_loading(frame):
            changes.linked.pop(key, None)
        if not (attribute.collection or attribute.dynamic):
            origin = capture()
            changes.assigned[key] = (origin,)
            changes.linked.setdefault(key, {})[id(variables["previous"])] = origin
    elif variables["is_userland"]:
        changes.assigned[key] = _with_mutation(_before_mutation(state, key, is_first))
        _note_contents(state, key, state.dict.get(key))
    else:
        writer = _flushs_writer(frame)
        if writer is None:
            changes.assigned[key] = (capture(),)
            _note_contents(state, key, frame.f_back and frame.f_back.f_locals.get("value"))
        elif not _copies_an_inherited_key(writer):
            changes.assigned[key] = BY_FLUSH


def _is_loading(frame: FrameType) -> bool:
    """A collection that is loaded takes in what backrefs queued for it, and those lines still count."""
    return frame.f_back is not None and frame.f_back.f_code.co_name == "set_committed_value"


def _before_mutation(state: State, key: str, is_first: bool) -> Origins:
    if state.key is None:
        return changes_of(state).assigned.get(key, (where_made(state),))
    if is_first:
        return ()
    return changes_of(state).assigned.get(key, (None,))


def _with_mutation(earlier: Origins) -> Origins:
    """A change in place leaves the earlier ones in the value, so any of them may be the bad one."""
    origin = capture()
    if any(each is origin for each in earlier):
        return earlier
    if len(earlier) > _MOST_MUTATIONS:
        return (*earlier[:_MOST_MUTATIONS], None)
    return (*earlier, origin)


def _flushs_writer(frame: FrameType) -> FrameType | None:
    setter = frame.f_back
    writer = setter.f_back if setter else None
    if writer is None or writer.f_code.co_name not in _KEY_WRITERS:
        return None
    if writer.f_globals.get("__name__") != _KEY_WRITERS[writer.f_code.co_name]:
        return None
    return writer


def _copies_an_inherited_key(writer: FrameType) -> bool:
    """From one of the object's tables to the next, which leaves the value the program's own."""
    caller = writer.f_back
    return caller is not None and caller.f_globals.get("__name__") == "sqlalchemy.orm.persistence"


def preset(frame: FrameType, _: object) -> None:
    """`set_committed_value` fires no event, but an INSERT sends the value all the same."""
    variables = frame.f_locals
    if ref(variables["state"]) in _made:
        changes_of(variables["state"]).assigned[variables["key"]] = (capture(),)


def linked(frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    state = variables["state"]
    if state.key is not None or ref(state) in _made:
        changes_of(state).linked.setdefault(variables["self"].key, {})[id(variables["value"])] = capture()


def deleted(frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    if variables["state"] not in variables["self"]._deleted:
        changes_of(variables["state"]).deleted = capture()
