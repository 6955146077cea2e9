"""The one path from a failed op to a claim on its exception."""

from __future__ import annotations

import sys

from .. import _faults
from .._capture.core import core
from .._capture.origin import Origin
from .._capture.running import innermost_running, running
from .._capture.tables import BoundedTable
from .._compat import AWAIT, instruction_at
from . import claims, outlets, passage, rivals
from .finding import MOST_KEPT, DeferredFinding, Finding, plain, related_places
from .owners import LIBRARY
from .printed import demand
from .report import Report
from .settings import Settings, in_force

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping


class Blame:
    """What a diagnosis found. The arguments are those of `attach`."""

    __module__ = "tracer"

    def __init__(
        self,
        origins: Origin | Iterable[Origin | None] | None,
        *,
        label: str,
        details: Mapping[str, object] | None = None,
        certain: bool = True,
        labels: Iterable[str] | None = None,
        advice: str | None = None,
        related: Mapping[str, Origin | None] | None = None,
    ) -> None:
        self.origins = origins
        self.label = label
        self.details = details
        self.certain = certain
        self.labels = labels
        self.advice = advice
        self.related = related


# An op that fails often gets its finding, and so its note, only once.
_recent: BoundedTable[tuple[object, ...], Finding] = BoundedTable(MOST_KEPT)


def attach(
    exception: BaseException,
    origins: Origin | Iterable[Origin | None] | Callable[[], Blame | None] | None,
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
        if not printed and not _is_a_failure(exception, settings):
            return None
        finding: Finding
        if callable(origins):
            finding = _deferred_finding(origins, str(label), is_job, settings)
            options = settings.options
            if (options.notes is True or options.report or options.on_report) and finding.is_void:
                return None
        elif type(origins) is Origin and certain and not (details or labels or advice or related or printed):
            finding = _plain_finding(origins, str(label), is_job, settings)
        else:
            finding = _new_finding(origins, str(label), labels, certain, is_job, settings)
            finding.details = plain(dict(details or {}))
            finding.advice = advice
            finding.related = related_places(related or {})
            finding.is_aside = finding.is_minor = printed
        return _settle(exception, finding, settings)
    except Exception as error:
        if not isinstance(error, RecursionError):  # the program is at its limit, which is no fault
            _faults.broke("making a report", error)
    try:
        claim = claims.stake(exception)  # or the next op that the failure passes through would be blamed
        claim.number = claim.number or core.count_report()
    except Exception as error:
        _faults.raise_if_interruption(error)
    return None


def _is_a_failure(exception: BaseException, settings: Settings) -> bool:
    kind = type(exception)
    if id(kind) in settings.ids_of_failures:
        return True
    if issubclass(kind, BaseExceptionGroup):
        members = exception.exceptions  # type: ignore[attr-defined]
        return claims.claim_on(exception) is not None or any(
            _is_unexplained(each, settings) for each in members
        )
    return not settings.is_control_flow(kind)


def _is_unexplained(exception: BaseException, settings: Settings) -> bool:
    if not _is_a_failure(exception, settings):
        return False
    claim = claims.claim_on(exception)
    return claim is None or (claim.finding is not None and claim.finding.is_minor)


def _plain_finding(origin: Origin, label: str, is_job: bool, settings: Settings) -> Finding:
    key = id(origin), label, is_job, id(settings.view)
    finding = _recent._entries.get(key)
    if finding is None:
        finding = _recent[key] = _new_finding(origin, label, None, True, is_job, settings)
    return finding


def _deferred_finding(
    diagnose: Callable[[], Blame | None], label: str, is_job: bool, settings: Settings
) -> Finding:
    under_way = core.capture()

    def find() -> Finding:
        try:
            blame = diagnose()
            if blame is not None:
                return _finding_from(blame, is_job, under_way, settings)
        except Exception as error:
            _faults.broke(f"the diagnosis of {label}", error)
        return Finding(settings.view, label).changed(is_void=True, is_minor=True)

    return DeferredFinding(settings.view, find, is_job)


def _finding_from(blame: Blame, is_job: bool, under_way: Origin, settings: Settings) -> Finding:
    finding = _new_finding(blame.origins, str(blame.label), blame.labels, blame.certain, is_job, settings)
    finding.details = plain(dict(blame.details or {}))
    finding.advice = blame.advice
    finding.related = related_places(blame.related or {})
    call = settings.view.programs_call(finding.origins[0]) if finding.is_for_a_library else None
    if call is not None and _is_under_way(call, under_way):
        return finding.as_librarys_own()
    return finding


def _new_finding(
    origins: Origin | Iterable[Origin | None] | None,
    label: str,
    labels: Iterable[str] | None,
    certain: bool,
    is_job: bool,
    settings: Settings,
) -> Finding:
    finding = Finding(settings.view, label)
    finding.name_origins(
        [origins] if origins is None or isinstance(origins, Origin) else origins, labels, certain
    )
    finding.is_job = is_job
    finding.was_tracing = settings.is_tracing
    finding.is_for_a_library = finding.certain and settings.view.owner(finding.origins[0]) == LIBRARY
    return finding


def _settle(exception: BaseException, new: Finding, settings: Settings) -> Report | None:
    finding = new
    if finding.is_for_a_library and _is_librarys_own(exception, finding):
        finding = finding.as_librarys_own()
    earlier = claims.claim_on(exception)
    is_news, last_number = True, None
    if earlier is not None:
        last_number = earlier.number
        winner = rivals.decide(exception, earlier, finding)
        if earlier.number != last_number:
            return _settle(exception, new, settings)  # another thread was quicker
        if winner is None:
            return Report(earlier.finding) if earlier.finding else None
        finding = winner
    elif exception.__suppress_context__:
        inherited = rivals.inherited(exception)
        if inherited is not None:
            finding, is_news = inherited, False
    if not _claim(exception, finding, last_number, settings):
        return _settle(exception, new, settings)  # another thread was quicker
    report = Report(finding)
    options = settings.options
    if is_news and not finding.is_minor and (options.report or options.on_report is not None):
        outlets.publish(exception, report, options)
    return report


def _is_librarys_own(exception: BaseException, finding: Finding) -> bool:
    """A library asked for the op. Was that a detail of the program's call, and no work that it deferred?"""
    view = finding.view
    call = view.programs_call(finding.origins[0])
    if call is None:
        # With no frame of the program anywhere, the library is the application.
        return not view.has_program(finding.origins[0]) and passage.passed_the_program(exception, view.owners)
    if finding.is_job and not passage.passed_the_program(exception, view.owners):
        return True
    return instruction_at(call.code, call.offset) == AWAIT or _is_under_way(call, core.capture())


def _is_under_way(call: core.Call, stack: Origin) -> bool:
    for entry in stack._own_entries():
        if isinstance(entry, core.Call) and entry.code is call.code and entry.offset == call.offset:
            return True
    return False


def _claim(exception: BaseException, finding: Finding, last_number: int | None, settings: Settings) -> bool:
    """False if an op in another thread has claimed the exception since its `last_number` was read."""
    notes = settings.options.notes
    note = finding.note() if notes is True and not finding.is_minor else None
    top, number = passage.top_of(exception, finding.is_job), core.count_report()
    claim = claims.stake(exception)
    # With no call in these lines, the GIL keeps them together.
    if claim.number != (last_number or 0):
        return False
    claim.finding, claim.number = finding, number
    claim.top_id, claim.top_code, claim.top_traces_lines = top
    if (note or last_number is not None) and not claims.put_note(exception, note):
        note = None
    claim.note = note
    claim.printing = None
    if notes and note is None:
        claim.printing = demand()
    if core.running_by_frame:
        current = innermost_running(sys._getframe())
        if isinstance(current, running):
            current._last_blamed, current._last_report = current.origin, number
    return True
