"""An attribute that cannot be loaded: who detached its object from the session, and who expired it."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from itertools import repeat
from types import FrameType
from typing import Any
from weakref import ref

from ... import Origin, capture
from .causes import class_of
from .records import State
from .reporting import show
from .statements import frames_below, is_call

_DETACHED = "The object was detached from its session here:"
_EXPIRED = "The object's attributes were expired here:"
_EXPIRED_ALONE = "The attribute was expired here:"
_FEWEST_TO_SWEEP = 64

# By state. These are no Places, since one call writes an entry for each object of a session.
_expired: dict[ref[State], Origin] = {}
_expunged: dict[ref[State], Origin] = {}
_expired_alone: dict[ref[State], dict[str, Origin]] = {}  # since the whole object was, by attribute


class _Closings:
    """Where each identity map was given up, as `Session.close` does.

    Every object keeps the one weak reference to its last map. So a close takes one entry, under that
    reference, however many objects were loaded. The entry is needed while any object still has it.
    """

    def __init__(self) -> None:
        self.entries: dict[int, tuple[object, Origin]] = {}
        self._sweep_at = _FEWEST_TO_SWEEP

    def add(self, reference: object, origin: Origin) -> None:
        self.entries[id(reference)] = reference, origin
        if len(self.entries) >= self._sweep_at:
            self._sweep()

    def get(self, reference: object) -> Origin | None:
        return self.entries.get(id(reference), (None, None))[1]

    def _sweep(self) -> None:
        # Nothing reports the end of a weak reference, so its count has to tell.
        control = (object(), None)
        count_if_unused = sys.getrefcount(control[0])
        for key, entry in self.entries.copy().items():
            if sys.getrefcount(entry[0]) <= count_if_unused:
                self.entries.pop(key, None)
        self._sweep_at = max(2 * len(self.entries), _FEWEST_TO_SWEEP)


_closings = _Closings()


def forget() -> None:
    for table in _expired, _expired_alone, _expunged, _closings.entries:
        table.clear()


def _note(table: dict[ref[State], Origin], states: Iterable[State]) -> None:
    table.update(zip(map(ref, states, repeat(table.pop)), repeat(capture())))


def _note_expiry(states: list[State]) -> None:
    _note(_expired, states)
    if _expired_alone:
        for state in states:
            _expired_alone.pop(ref(state), None)


def _map_of(state: State) -> object:
    """The weak reference to the identity map that has the object, or had it until that map was given up."""
    return vars(state).get("_instance_dict")


def detached(frame: FrameType, _: None) -> None:
    states = frame.f_locals["states"]
    if frame.f_back and is_call(frame.f_back, "sqlalchemy.orm.session", "expunge_all"):
        reference = _map_of(states[0])  # the objects that have a row come first
        if reference is not None:
            _closings.add(reference, capture())
    else:
        _note(_expunged, states)


def committed(frame: FrameType, _: None) -> None:
    transaction = frame.f_locals["self"]
    if transaction.session.expire_on_commit and not transaction.nested:
        _note_expiry(transaction.session.identity_map.all_states())


def rolled_back(frame: FrameType, _: object) -> None:
    """Called as it returns, since a rollback also brings deleted objects back."""
    variables = frame.f_locals
    states = variables["self"].session.identity_map.all_states()
    if variables["dirty_only"]:  # a savepoint leaves the others as they were
        states = [state for state in states if state in variables["self"]._dirty]
    _note_expiry(states)


def savepoint_ends(frame: FrameType, _: None) -> None:
    """Its rollback also expires the objects with unsent changes, which are not known afterwards."""
    _note_expiry(list(frame.f_locals["self"].session.identity_map._modified))


def all_expired(frame: FrameType, _: None) -> None:
    _note_expiry(frame.f_locals["self"].identity_map.all_states())


def one_expired(frame: FrameType, _: None) -> None:
    _note_expiry([frame.f_locals["state"]])


def some_expired(frame: FrameType, _: None) -> None:
    """A flush does this to each value that the server makes, as with `onupdate=func.now()`."""
    variables = frame.f_locals
    names = variables["attribute_names"]
    if type(names) in (list, tuple, set, frozenset):  # reading an iterator would use it up
        origins = _expired_alone.setdefault(ref(variables["self"], _expired_alone.pop), {})
        origins.update(dict.fromkeys(names, capture()))


def load_failed(frame: FrameType, error: BaseException) -> None:
    if any(each.f_code is frame.f_code for each in frames_below(error)):
        return  # it is about another load, as in an event handler
    variables = frame.f_locals
    _explain(error, variables["state"], variables["key"])


def query_failed(frame: FrameType, error: BaseException) -> None:
    """A relationship with `lazy="dynamic"`."""
    query = frame.f_locals["self"]
    _explain(error, query.instance._sa_instance_state, query.attr.key)


def _explain(error: BaseException, state: State, key: str) -> None:
    cause: Any = vars(error).get("orig", error)  # a StatementError may wrap it
    if type(cause).__name__ not in ("DetachedInstanceError", "MissingGreenlet"):
        return
    related: dict[str, Origin | None] = {}
    alone = _expired_alone.get(ref(state), {}).get(key)
    if alone is not None and key in state.expired_attributes:
        related[_EXPIRED_ALONE] = alone
    elif state.expired:
        related[_EXPIRED] = _expired.get(ref(state))
    if state.session_id is None:  # a session that was only dropped leaves its id behind, and has no line
        reference = _map_of(state)
        related[_DETACHED] = _expunged.get(ref(state)) if reference is None else _closings.get(reference)
    show(error, f"the load of {class_of(state)}.{key}", related)
