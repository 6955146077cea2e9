"""The state of an exception: its report, kept in a C field that no attribute shows."""

from __future__ import annotations

import sys
from inspect import CO_COROUTINE
from types import CodeType, TracebackType
from typing import Any

from .._capture.core import core
from .._capture.running import innermost_running, running
from .._capture.tables import BoundedTable
from . import stored
from .report import Report

_RELEASED_ATTRIBUTE = "_tracer_report"  # in the pickles of the first release

# Only an attached note survives a copy or a pickle. In this process its text leads back to the report.
by_text: BoundedTable[str, Report] = BoundedTable(512)


class State:
    __slots__ = ("_top_code", "_top_id", "_top_traces_lines", "is_attached", "number", "report", "waiting")

    def __init__(self) -> None:
        self.report: Report | None = None  # None if making it failed, or while `number` is still 0
        self.number = 0  # counts reports, to tell which ops began later; 0 if it came out of a pickle
        self.is_attached = False  # the note is in `__notes__`
        self.waiting: object = None  # set while the note is to be added to printed tracebacks
        # The outermost entry of the traceback when the report was stored. Holding it would keep frames alive.
        self._top_id: int | None = None
        self._top_code: CodeType | None = None
        self._top_traces_lines = True

    def had_a_traceback(self) -> bool:
        return self._top_id is not None

    def was_stored_at(self, entry: TracebackType) -> bool:
        frame = entry.tb_frame
        if id(entry) != self._top_id or frame.f_code is not self._top_code:
            return False
        return frame.f_trace_lines == self._top_traces_lines


def state_of(exception: BaseException) -> State | None:
    """An exception that came out of a pickle has one as far as its attached note tells."""
    state: State | None = core.state_of(exception)
    if state is not None:
        return state
    attributes = attributes_of(exception)
    return _recovered(attributes) if attributes else None


def store(exception: BaseException, report: Report, last_number: int) -> State | None:
    """None if another thread has stored a report since the caller read `last_number`."""
    top, number = exception.__traceback__, core.count_report()
    top_id, code, traces_lines = None, None, True
    if top is not None:
        frame = top.tb_frame
        if report._is_job and frame.f_code.co_flags & CO_COROUTINE and sys.exception() is not exception:
            # The frame has run its last line. This idle flag tells it from a later one at its address.
            frame.f_trace_lines = False
        top_id, code, traces_lines = id(top), frame.f_code, frame.f_trace_lines
    state = core.keep_state(exception, State())
    # With no call in these lines, the GIL keeps them together.
    if state.number != last_number:
        return None
    state.report, state.number = report, number
    state._top_id, state._top_code, state._top_traces_lines = top_id, code, traces_lines
    if core.running_by_frame:
        current = innermost_running(sys._getframe())
        if isinstance(current, running):
            current._last_blamed, current._last_report = current.origin, number
    return state


def mark_as_seen(exception: BaseException) -> None:
    """For an exception whose report could not be made. Otherwise an outer op would take the blame."""
    state = core.keep_state(exception, State())
    state.number = state.number or core.count_report()


def attributes_of(exception: BaseException) -> dict[str, Any] | None:
    """Its `__dict__`, if it has one yet. `vars` would make one, which changes the exception's pickle."""
    reduced: Any = BaseException.__reduce__(exception)
    return reduced[2] if len(reduced) > 2 else None


def _recovered(attributes: dict[str, Any]) -> State | None:
    notes = attributes.get("__notes__")
    ours = [note for note in notes if stored.is_a_note(note)] if type(notes) is list else []
    data = attributes.get(_RELEASED_ATTRIBUTE)
    if not ours and not data:
        return None
    state = State()
    state.is_attached = bool(ours)
    if data and (not ours or data["note"] in ours):
        state.report = Report(data)
    else:
        state.report = by_text.get(ours[-1]) or Report(stored.from_text(ours[-1]))
        by_text[ours[-1]] = state.report
    return state
