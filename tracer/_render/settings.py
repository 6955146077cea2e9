"""What is in force: one immutable object, which a trace swaps in."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from .._capture.origin import Origin
from .._capture.tables import BoundedTable, WeakTable
from .advice import StartedBy
from .owners import Owner
from .view import View

if TYPE_CHECKING:
    from .._start.options import Options

_CONTROL_FLOW = (KeyboardInterrupt, SystemExit, GeneratorExit, StopIteration, StopAsyncIteration)


class Settings:
    def __init__(
        self, options: Options, view: View, control_flow: frozenset[str], started_by: StartedBy | None
    ) -> None:
        self.options = options
        self.view = view
        self.started_by = started_by  # None while no trace is on
        self.is_tracing = started_by is not None
        self._control_flow = control_flow  # names of exception classes, as "Name" or "package:Name"
        self._failures: WeakTable[None] = WeakTable()
        self.ids_of_failures = self._failures._ids  # of the classes that are known to be no control flow

    def is_control_flow(self, kind: type) -> bool:
        if issubclass(kind, _CONTROL_FLOW) or getattr(kind, "__tracer_control_flow__", False):
            return True
        if kind.__name__ in self._control_flow:  # a cancellation, which must stay cheap
            return True
        names = [base.__name__ for base in kind.__mro__]
        names += [f"{str(base.__module__).partition('.')[0]}:{base.__name__}" for base in kind.__mro__]
        if not self._control_flow.isdisjoint(names):
            return True
        self._failures[kind] = None
        return False


_in_force: Settings

# Precedents, and the answers of `ask_once`. They hold only under the settings that are in force.
# A key is made of addresses, so its value keeps those objects alive.
decided: BoundedTable[object, Any] = BoundedTable(1024)


def in_force() -> Settings:
    return _in_force


def put_in_force(settings: Settings) -> None:
    global _in_force
    _in_force = settings
    decided._entries.clear()


def is_switched_on() -> bool:
    """True under TRACER=1, with which every new Python process traces itself."""
    return _switch() in ("1", "true", "yes", "on")


def is_switched_off() -> bool:
    """True under TRACER=0. A value that means neither is ignored, since another tool may use the name."""
    return _switch() in ("0", "false", "no", "off")


def _switch() -> str:
    return os.environ.get("TRACER", "").strip().lower()  # cmd.exe keeps the blank of `set TRACER=1 && ...`


def keep_decision(key: object, decision: object, settings: Settings) -> None:
    """`settings` are those that it was made under."""
    decided[key] = decision
    if settings is not _in_force:
        decided.pop(key)


def owner_of(subject: str | Origin, /) -> Owner:
    """Whose a file is, or who asked for the op that was built at an origin."""
    if isinstance(subject, Origin):
        return _in_force.view.owner(subject)
    if not isinstance(subject, str):
        raise TypeError(f"owner_of() takes a file name or an Origin, not a {type(subject).__name__}")
    return _in_force.view.owners.of_file(subject)
