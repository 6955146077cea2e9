"""attach(): the one path from an adapter's Blame to a report on the exception, and on to the outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from .. import _faults
from .._blame import precedence
from .._blame.blame import Blame, Origins
from .._blame.libraries import failed_within_one_call, priority_of
from .._blame.lookup import inherited_state
from .._blame.report import PlacesReport, Priority, Report
from .._blame.state import State, mark_as_seen, state_of, store
from .._capture.core import core
from .._capture.origin import Origin
from .._capture.tables import BoundedTable
from .._outputs import attached, published
from .._outputs import printed as printed_notes
from .._render.advice import StartedBy
from .._render.note import Note
from .._render.settings import Settings, in_force
from . import printers

# An op that fails often gets its report, and so its text, only once.
_recent: BoundedTable[tuple[object, ...], Report] = BoundedTable(512)


def attach(
    exception: BaseException,
    origins: Origins | Callable[[], Blame | None],
    *,
    label: str,
    details: Mapping[str, object] | None = None,
    certain: bool = True,
    labels: Iterable[str] | None = None,
    advice: str | None = None,
    related: Mapping[str, Origin | None] | None = None,
    is_job: bool = False,
    printed: bool = False,
) -> Report | None:
    """Reports that `exception` is the failure of the op `label`, built at one of `origins`.

    In place of origins it takes a function that gives a Blame, and calls that once the note is wanted.
    Returns the report that the exception now has. It raises no error: the caller is handling one.
    """
    settings = in_force()
    try:
        if not printed and not is_a_failure(exception, settings):
            return None
        if callable(origins):
            diagnosis = partial(_diagnose, origins, label, printed, core.capture())
            report = Report(
                partial(diagnosis, settings), is_job, Priority.ASIDE if printed else Priority.PROGRAM
            )
            if settings.started_by is StartedBy.NOTEBOOK:
                report._diagnosis = diagnosis  # `%tracer last` may run it again, under other options
        elif type(origins) is Origin and certain and not (details or labels or advice or related or printed):
            report = _plain_report(exception, origins, label, is_job, settings)
        else:
            blame = Blame(
                origins,
                label=label,
                details=details,
                certain=certain,
                labels=labels,
                advice=advice,
                related=related,
            )
            priority = Priority.ASIDE
            if not printed:
                priority = priority_of(exception, blame._only_origin(), is_job, settings.view)
            kind = PlacesReport if origins is None and related and not is_job else Report
            report = kind(partial(blame._note, settings, printed), is_job, priority)
        return _pick_and_store(exception, report, settings)
    except Exception as error:
        if not isinstance(error, RecursionError):  # the program is at its limit, which is no fault
            _faults.broke("making a report", error)
    try:
        mark_as_seen(exception)
    except Exception as error:
        _faults.raise_if_interruption(error)
    return None


def is_a_failure(exception: BaseException, settings: Settings) -> bool:
    kind = type(exception)
    if id(kind) in settings.ids_of_failures:
        return True
    if not issubclass(kind, BaseExceptionGroup):
        return not settings.is_control_flow(kind)
    members = exception.exceptions  # type: ignore[attr-defined]
    return state_of(exception) is not None or any(_is_unexplained(each, settings) for each in members)


def _is_unexplained(exception: BaseException, settings: Settings) -> bool:
    if not is_a_failure(exception, settings):
        return False
    state = state_of(exception)
    return state is None or (state.report is not None and state.report._priority < Priority.PROGRAM)


def _plain_report(
    exception: BaseException, origin: Origin, label: str, is_job: bool, settings: Settings
) -> Report:
    """For the commonest failure: one certain origin, and nothing else to say."""
    priority = priority_of(exception, origin, is_job, settings.view)
    # The ids stay unique, since the report keeps their objects alive.
    key = id(origin), label, is_job, priority, id(settings.view), id(settings.started_by)
    report = _recent._entries.get(key)
    if report is None:
        report = _recent[key] = Report(Blame(origin, label=label)._note(settings), is_job, priority)
    return report


def _diagnose(
    diagnose: Callable[[], Blame | None], label: str, is_aside: bool, stack: Origin, settings: Settings
) -> Note | None:
    """`stack` is where the op failed."""
    try:
        blame = diagnose()
        if blame is None or failed_within_one_call(blame._only_origin(), stack, settings.view):
            return None
        return blame._note(settings, is_aside)
    except Exception as error:
        _faults.broke(f"the diagnosis of {label}", error)
        return None


def _pick_and_store(exception: BaseException, new: Report, settings: Settings) -> Report | None:
    earlier = state_of(exception)
    last_number = earlier.number if earlier else 0
    report, is_news = new, True
    if earlier is None:
        inherited = inherited_state(exception) if exception.__suppress_context__ else None
        if inherited and inherited.report and inherited.report._priority == Priority.PROGRAM:
            report, is_news = inherited.report, False
    elif earlier.report is not None:
        picked = precedence.pick(exception, earlier, earlier.report, new)
        if picked is None and earlier.number == last_number:
            return earlier.report
        report = picked or new  # unless another thread has changed the state, and then storing fails
    elif last_number:
        return None  # the report on an inner op could not be made, and this op is not to blame
    state = store(exception, report, last_number)
    if state is None:
        return _pick_and_store(exception, new, settings)  # another thread was quicker
    _deliver(exception, state, earlier is not None and earlier.is_attached, settings)
    if is_news:
        published.publish(exception, report, settings)
    return report


def _deliver(exception: BaseException, state: State, had_a_note: bool, settings: Settings) -> None:
    notes = settings.options.notes
    if notes is True or had_a_note:
        attached.update(exception, state, is_wanted=notes is True)
    state.waiting = None
    if notes and not state.is_attached:
        state.waiting = printed_notes.demand()
        printers.arm_for_a_note()
