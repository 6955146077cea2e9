"""From an exception to its report."""

from __future__ import annotations

from .propagation import hidden_context, shows
from .report import Priority, Report
from .state import State, state_of


def explain(exception: BaseException) -> Report | None:
    """The report on an exception, or None."""
    if not isinstance(exception, BaseException):
        return None
    state = state_of(exception) or inherited_state(exception)
    if state is None or state.report is None or state.report._priority == Priority.ASIDE:
        return None
    return state.report if is_due(state.report, exceptions_in(exception)) else None


def inherited_state(exception: BaseException) -> State | None:
    """That of the exception which this one was raised in place of, by one `from None` or several."""
    seen = {id(exception)}
    original = hidden_context(exception)
    while original is not None and id(original) not in seen:
        state = state_of(original)
        if state is not None:
            return state
        seen.add(id(original))
        original = hidden_context(original)
    return None


def is_due(report: Report, shown: list[BaseException]) -> bool:
    """A library's own op needs no report if the tracebacks of the `shown` have the program's line."""
    priority = report._final_priority()
    if priority != Priority.LIBRARY:
        return priority != Priority.NONE
    note = report._note()
    call = note.view.programs_call(note.origins[0])
    return call is not None and not any(shows(exception, call) for exception in shown)


def exceptions_in(exception: BaseException) -> list[BaseException]:
    """Itself, and then the causes, contexts and members that its traceback shows."""
    found, seen = [exception], {id(exception)}
    for each in found:
        others = [each.__cause__]
        if each.__cause__ is None and not each.__suppress_context__:
            others = [each.__context__]
        if isinstance(each, BaseExceptionGroup):
            others += each.exceptions
        for other in others:
            if other is not None and id(other) not in seen:
                seen.add(id(other))
                found.append(other)
    return found
