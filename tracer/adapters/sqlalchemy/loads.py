"""An attribute that cannot be loaded: who detached its object from the session, and who expired it.

A commit or a close acts on every object of a session, but takes only one entry, under the session's identity
map. Every object keeps a weak reference to its last map, and finds the entry by that.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from itertools import count
from types import FrameType
from typing import Any
from weakref import ref

from ... import Origin, capture
from .causes import class_of
from .records import State
from .reporting import show
from .statements import frames_below, is_call

type Expiry = tuple[int, Origin | None]  # its time, by which the last one is known

_DETACHED = "The object was detached from its session here:"
_EXPIRED = "The object's attributes were expired here:"
_EXPIRED_ALONE = "The attribute was expired here:"
_NEVER: Expiry = (-1, None)
_FEWEST_TO_SWEEP = 64

_clock = count()
# What happened to single objects, by state.
_expunged: dict[ref[State], Origin] = {}
_expired: dict[ref[State], Expiry] = {}
_expired_alone: dict[ref[State], dict[str, Expiry]] = {}  # by attribute


class _ByMap:
    """What happened to all objects of an identity map. An entry is needed while any has that reference."""

    def __init__(self) -> None:
        # All by the id of the reference. The first keeps it alive, so that no other takes that id.
        self.references: dict[int, object] = {}
        self.closed: dict[int, Origin] = {}
        self.expired: dict[int, Expiry] = {}
        self._sweep_at = _FEWEST_TO_SWEEP

    def key_for(self, reference: object) -> int:
        if len(self.references) >= self._sweep_at:
            self._sweep()
        key = id(reference)
        self.references[key] = reference
        return key

    def _sweep(self) -> None:
        # Nothing reports the end of a weak reference, so its count has to tell.
        references, control = self.references, {0: object()}
        count_if_unused = sys.getrefcount(control.get(0))
        for key in list(references):
            if sys.getrefcount(references.get(key)) <= count_if_unused:
                self.closed.pop(key, None)
                self.expired.pop(key, None)
                references.pop(key, None)
        self._sweep_at = max(2 * len(references), _FEWEST_TO_SWEEP)


_by_map = _ByMap()


def forget() -> None:
    for table in _expunged, _expired, _expired_alone, _by_map.closed, _by_map.expired, _by_map.references:
        table.clear()


def _map_of(state: State) -> object:
    """The weak reference to the identity map that has the object, or had it until that map was given up."""
    return vars(state).get("_instance_dict")


def _last_expiry(state: State) -> Expiry:
    own, shared = _expired.get(ref(state), _NEVER), _by_map.expired.get(id(_map_of(state)), _NEVER)
    return own if own[0] > shared[0] else shared


def _expire_all(session: Any) -> None:
    _by_map.expired[_by_map.key_for(session.identity_map._wr)] = next(_clock), capture()


def _expire(states: Iterable[State]) -> None:
    expiry = next(_clock), capture()
    for state in states:
        _expired[ref(state, _expired.pop)] = expiry


def _carry_expiry(state: State) -> None:
    """The object is about to leave its map or join another, whose earlier commits are not its own."""
    time, origin = _last_expiry(state)
    now, alone = next(_clock), _expired_alone.get(ref(state), {})
    _expired[ref(state, _expired.pop)] = now, origin
    for key, (its_time, its_origin) in list(alone.items()):
        if its_time > time:
            alone[key] = next(_clock), its_origin


def is_expired(state: State) -> bool:
    """In whole or in part."""
    return bool(state.expired or state.expired_attributes)


def added(frame: FrameType, _: None) -> None:
    _carry_expiry(frame.f_locals["state"])


def expunged(frame: FrameType, _: None) -> None:
    for state in frame.f_locals["states"]:
        if is_expired(state):
            _carry_expiry(state)


def detached(frame: FrameType, _: None) -> None:
    states, origin = frame.f_locals["states"], capture()
    if frame.f_back and is_call(frame.f_back, "sqlalchemy.orm.session", "expunge_all"):
        reference = _map_of(states[0])  # the objects that have a row come first
        if reference is not None:
            _by_map.closed[_by_map.key_for(reference)] = origin
    else:
        for state in states:
            _expunged[ref(state, _expunged.pop)] = origin


def committed(frame: FrameType, _: None) -> None:
    transaction = frame.f_locals["self"]
    if transaction.session.expire_on_commit and not transaction.nested:
        _expire_all(transaction.session)


def rolled_back(frame: FrameType, _: object) -> None:
    """Called as it returns, since a rollback also brings deleted objects back."""
    variables = frame.f_locals
    transaction = variables["self"]
    if variables["dirty_only"]:  # a savepoint leaves the others as they were
        _expire(filter(transaction.session.identity_map.contains_state, list(transaction._dirty)))
    else:
        _expire_all(transaction.session)


def savepoint_ends(frame: FrameType, _: None) -> None:
    """Its rollback also expires the objects with unsent changes, which are not known afterwards."""
    _expire(list(frame.f_locals["self"].session.identity_map._modified))


def all_expired(frame: FrameType, _: None) -> None:
    _expire_all(frame.f_locals["self"])


def one_expired(frame: FrameType, _: None) -> None:
    _expire([frame.f_locals["state"]])


def bulk_matched(_: FrameType, matches: list[tuple[Any, State, Any, bool]]) -> None:
    """A bulk UPDATE or DELETE expires each object for which it cannot tell whether its row matched."""
    _expire(state for _, state, _, is_unsure in matches if is_unsure and not state.expired)


def some_expired(frame: FrameType, _: None) -> None:
    """A flush does this to each value that the server makes, as with `onupdate=func.now()`."""
    variables = frame.f_locals
    names = variables["attribute_names"]
    if type(names) in (list, tuple, set, frozenset):  # reading an iterator would use it up
        expiries = _expired_alone.setdefault(ref(variables["self"], _expired_alone.pop), {})
        expiries.update(dict.fromkeys(names, (next(_clock), capture())))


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
    whole, alone = _last_expiry(state), _expired_alone.get(ref(state), {}).get(key, _NEVER)
    if alone[0] > whole[0] and key in state.expired_attributes:
        related[_EXPIRED_ALONE] = alone[1]
    elif state.expired:
        related[_EXPIRED] = whole[1]
    if state.session_id is None:  # a session that was only dropped leaves its id behind, and has no line
        reference = _map_of(state)
        is_expunged = reference is None
        related[_DETACHED] = _expunged.get(ref(state)) if is_expunged else _by_map.closed.get(id(reference))
    show(error, f"the load of {class_of(state)}.{key}", related)
