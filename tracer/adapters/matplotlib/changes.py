"""The op is one setting of one object. Each keeps the line that last changed it, and what that line left."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from types import FrameType
from typing import Any

from ... import Origin, WeakTable, capture, owner_of
from .fingerprints import fingerprint

type Candidates = list[Change | None]  # None stands for a change that no probe saw
type Handler = Callable[[FrameType, Any], None]

# What these functions of matplotlib set, they have worked out from other settings.
_DERIVING = frozenset(
    {"draw", "get_tightbbox", "get_window_extent", "_update_ticks", "apply_aspect", "execute", "relim"}
)

_clock = count()
_changes: WeakTable[dict[Setting, Change]] = WeakTable()


class Change:
    """One call of a setter: its line, its time, and a fingerprint of the value that it left."""

    __slots__ = ("again", "origin", "time", "value", "was_found", "was_valid")

    def __init__(self, origin: Origin, value: object = None) -> None:
        self.origin = origin
        self.value = value  # a fingerprint
        self.time = next(_clock)
        self.again: Change | None = None  # the last line that gave the same value once more
        self.was_found = False  # the value was there before this line, which did not set it
        self.was_valid = False  # the object has been valid at some time since this change

    def was_made_in(self, *functions: str) -> bool:
        """Does one of these functions of matplotlib stand between the program's line and the change?"""
        for filename, function in self.origin.calls():
            owner = owner_of(filename)
            if owner == "program":
                break
            if owner == "engine" and function in functions:
                return True
        return False

    def is_derived(self) -> bool:
        """True if matplotlib set the value while drawing. The line that drew did not choose it."""
        return self.was_made_in(*_DERIVING)


class Setting:
    """`read` gives the fingerprint of this setting in an object."""

    def __init__(self, read: Callable[[Any], object]) -> None:
        self.read = read

    def record(self, holder: object, origin: Origin | None = None) -> Change:
        change = Change(origin or capture(), self.read(holder))
        known = _changes.get(holder)
        if known is None:
            known = _changes[holder] = {}
        known[self] = change
        return change

    def record_or_repeat(self, holder: object) -> None:
        """A line that gives the same value may have read it from the object, so the first one stays."""
        earlier = self.current(holder)
        if earlier is None:
            self.record(holder)
        else:
            earlier.again = Change(capture())

    def note_if_unseen(self, holder: object) -> None:
        """Before a setter runs. If it is given the value that is there, it must not pass for its source."""
        if self.current(holder) is None:
            self.record(holder).was_found = True

    def last(self, holder: object) -> Change | None:
        known = _changes.get(holder)
        return known.get(self) if known else None

    def current(self, holder: object) -> Change | None:
        """The last change, if the object still has its value."""
        change = self.last(holder)
        if change is not None and [change.value] == [self.read(holder)]:  # in a list, a NaN equals itself
            return change
        return None

    def candidates(self, holder: object) -> Candidates:
        change = self.last(holder)
        if change is None or change.is_derived():
            return [None]
        found: Candidates = [None if change.was_found else change]
        if change.again is not None and not change.again.is_derived():
            found.insert(0, change.again)
        if self.current(holder) is None:
            found.append(None)
        return found


def attribute(name: str) -> Setting:
    return Setting(lambda holder: fingerprint(vars(holder).get(name)))


def recorder(*settings: Setting) -> Handler:
    """A handler for the return of a method that sets these."""

    def record(frame: FrameType, _: object) -> None:
        holder, origin = frame.f_locals["self"], capture()
        for setting in settings:
            setting.record(holder, origin)

    return record


def line_recorder() -> Handler:
    """For a setting whose value no rule reads."""
    return recorder(Setting(lambda holder: None))


def all_changes(holder: object) -> list[Change]:
    """Newest first."""
    changes = [change for change in (_changes.get(holder) or {}).values() if not change.was_found]
    return sorted(changes, key=lambda change: -change.time)


def later_than(first: Candidates, others: Candidates) -> Candidates:
    """Those of `others` that may have spoilt what was in order when `first` was set."""
    start = min((change.time for change in first if change is not None), default=-1)
    return [change for change in others if change is None or change.time > start]


def shares_a_line(change: Change, others: Candidates) -> bool:
    return any(other is not None and other.origin.location() == change.origin.location() for other in others)


def caller_of(frame: FrameType) -> str:
    caller = frame.f_back
    return caller.f_code.co_qualname if caller else ""
