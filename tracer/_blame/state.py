"""The state of an exception: its report, kept in a C field that no attribute shows."""

from __future__ import annotations

import sys
from typing import Any

from .._capture.core import core
from .._capture.running import innermost_running, running
from .._capture.tables import BoundedTable
from . import stored
from .report import Report

_RELEASED_ATTRIBUTE = "_tracer_report"  # in the pickles of the first release

# Only an attached note survives a copy or a pickle. In this process its text leads back to the report.
by_text: BoundedTable[str, Report] = BoundedTable(512)

State = core.State  # `_capture/twin/exceptions.py` describes its fields
attributes_of = core.attributes_of


def state_of(exception: BaseException) -> State | None:
    """An exception that came out of a pickle has one as far as its attached note tells."""
    state: State | None = core.state_of(exception)
    if state is not None:
        return state
    attributes = attributes_of(exception)
    return _recovered(attributes) if attributes else None


def store(exception: BaseException, report: Report, last_number: int) -> State | None:
    """Each stored report gets the next `State.number`. The caller has read `last_number` there, or gives 0.

    Returns None if another thread has stored a report on this exception since then.
    """
    state = core.store_report(exception, report, report._is_job, last_number)
    if state is not None and core.running_by_frame:
        tell_running_op(state)
    return state


def tell_running_op(state: State) -> None:
    """Precedence asks whether a loop has gone on to another op since its last failure."""
    current = innermost_running(sys._getframe())
    if isinstance(current, running):
        current._last_blamed, current._last_report = current.origin, state.number


def mark_as_seen(exception: BaseException) -> None:
    """For an exception whose report could not be made. Otherwise an outer op would take the blame."""
    state = core.ensure_state(exception)
    state.number = state.number or core.count_report()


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
