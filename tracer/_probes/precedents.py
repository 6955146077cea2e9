"""A line that starts many tasks fails the same way many times. Only its first failure is thought about.

That report is a precedent for tasks with the same origin, function and canceller, and the same class of
exception. `core.follow_precedent` gives it to their exceptions, if no earlier report bears on those.
"""

from __future__ import annotations

from collections.abc import Callable
from types import CoroutineType
from typing import Any, NamedTuple

from .._blame.report import Report
from .._blame.state import State, by_text
from .._capture.core import core
from .._capture.origin import Origin
from .._capture.tables import evicting
from .._compat import UNCAUGHT_ERRORS_ARE_PRINTED_IN_C
from .._outputs import attached
from .._render.settings import Settings, decided, in_force, keep_decision
from . import printers

table = decided._entries


class Precedent(NamedTuple):
    """What `attach` did, for the core to do again. The C core knows the order of the fields."""

    report: Report
    is_job: bool
    waiting: object  # as in State
    note: str | None  # for `__notes__`
    by_text: dict[str, Report]  # where that note leads back to the report
    afterwards: Callable[[], None] | None
    validity: object  # keeps the addresses in the key from going to other objects


def establish(
    coroutine: CoroutineType[Any, Any, Any],
    exception: BaseException,
    canceller: Origin | None,
    make_report: Callable[[], bool],
) -> None:
    """`make_report` attaches a report. It returns True if that did not depend on the error's traceback."""
    settings, last_number = in_force(), core.count_report()
    key = core.precedent_key(coroutine, exception, canceller)
    if not make_report() or key is None or not _may_be_repeated(type(exception), settings):
        return
    state: State | None = core.state_of(exception)
    report = None if state is None else state.report
    if state is None or report is None:
        return
    if state.number != last_number + 1:
        return  # another thread has stored a report meanwhile, perhaps on this very exception
    parts = core.stored_origin(coroutine), coroutine.cr_code, coroutine.__qualname__, canceller
    precedent = Precedent(
        report,
        report._is_job,
        state.waiting,
        note=str(report) if state.is_attached else None,
        by_text=by_text._entries,
        afterwards=printers.arm_for_a_note if state.waiting and UNCAUGHT_ERRORS_ARE_PRINTED_IN_C else None,
        # A class may hold the program's data, so it is not kept alive.
        validity=(parts, evicting(type(exception), table, key)),
    )
    keep_decision(key, precedent, settings)


def _may_be_repeated(kind: type[BaseException], settings: Settings) -> bool:
    options = settings.options
    if not settings.is_tracing or options.report is not None or options.on_report is not None:
        return False  # each failure arms the printers, or is published
    if issubclass(kind, BaseExceptionGroup):
        return False  # its members decide whether it is a failure
    return options.notes is not True or attached.takes_notes_plainly(kind)
