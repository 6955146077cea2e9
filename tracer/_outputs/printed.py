"""Which notes a printed traceback gains. Each must say something that the traceback does not."""

from __future__ import annotations

from collections.abc import Callable
from weakref import ref

from .._blame.lookup import exceptions_in, inherited_state, is_due
from .._blame.propagation import shows_exactly
from .._blame.report import Priority, Report
from .._blame.state import state_of
from .._capture.core import core

type Otherwise = Callable[[BaseException], str | None] | None  # the note for an error that is no op's


class _Demand:
    """The traces hold it, and so does each exception whose note waits. The printers are probed as long."""


_demand: ref[_Demand] = ref(_Demand())  # dead from the start


def demand() -> object:
    global _demand
    held = _demand()
    if held is None:
        held = _Demand()
        _demand = ref(held)
    return held


def is_in_demand() -> bool:
    return _demand() is not None


def expect(exception: BaseException) -> None:
    """This exception leaves a trace. If it hides one with an attached note, the printers must add that."""
    for each in exceptions_in(exception):
        hidden = inherited_state(each)
        if hidden is not None and hidden.is_attached:
            hidden.waiting = demand()


def notes_for(printed: BaseException, otherwise: Otherwise = None) -> dict[int, str]:
    """By the id of each exception in its traceback that gains one."""
    shown = exceptions_in(printed)
    notes: dict[int, str] = {}
    seen: set[tuple[object, ...]] = set()
    for exception in shown:
        report = waiting_report(exception)
        if report is None or not is_due(report, shown) or _says_nothing_new(report, shown):
            continue
        note = report._note()
        if _came_back_as_text(note.text, exception):
            continue
        if note.places() and note.places() in seen:
            notes[id(exception)] = note.in_short("as shown for another exception")
        else:
            notes[id(exception)] = note.text
        seen.add(note.places())
    if otherwise is not None and id(printed) not in notes and not any(map(_is_explained, shown)):
        text = otherwise(printed)
        if text is not None:
            notes[id(printed)] = text
    return notes


def waiting_report(exception: BaseException) -> Report | None:
    state = state_of(exception)
    if state is not None:
        return state.report if state.waiting and not state.is_attached else None
    hidden = inherited_state(exception)
    if hidden is None or hidden.report is None or hidden.report._priority == Priority.ASIDE:
        return None
    return hidden.report if hidden.waiting or hidden.is_attached else None


def _says_nothing_new(report: Report, shown: list[BaseException]) -> bool:
    """As for `await asyncio.to_thread(f)`, where the call that started the job also waits for it."""
    note = report._note()
    if not report._is_job or not note.certain or note.details or note.related or note.others:
        return False
    frames = note.view.programs_entries(note.origins[0])
    for frame in frames:
        if not isinstance(frame, core.Call) or not any(shows_exactly(each, frame) for each in shown):
            return False
    return bool(frames)


def _came_back_as_text(note: str, exception: BaseException) -> bool:
    """A pool makes the cause of an exception from its printed traceback, which may have this note already."""
    cause = exception.__cause__
    return cause is not None and any(type(text) is str and note in text for text in _args_of(cause))


_args_of = vars(BaseException)["args"].__get__  # a subclass may have an `args` of its own


def _is_explained(exception: BaseException) -> bool:
    state = state_of(exception)
    if state is None or state.report is None:
        return state is not None and state.number > 0  # its report could not be made
    return state.report._priority == Priority.PROGRAM
