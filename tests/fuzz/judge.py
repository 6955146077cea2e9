"""Compares a report with the fault that a program's generator planted. It is the same for every engine."""

from collections.abc import Callable
from dataclasses import dataclass

import tracer

CERTAIN = "certain"
CANDIDATES = "candidates"
INCOMPLETE = "incomplete list"  # it lacks the planted line, which the tracer could not have recorded
RELATED = "related only"
NO_NOTE = "no note"
WRONG = "wrong"
VERDICTS = (CERTAIN, CANDIDATES, INCOMPLETE, RELATED, NO_NOTE, WRONG)
UPSTREAM_MISSED = "upstream missed"  # beside any verdict


@dataclass
class Trial:
    """A program that has failed under the tracer."""

    source: str
    error: BaseException | None  # None if it ran, though it fails untraced
    is_planted: Callable[[tracer.Origin], bool]
    kind: str = ""  # of fault, scheduler or driver; each gets a row in the tally
    is_observable: bool = True  # False if the fault was planted where no probe can see it
    # Names anything else in the report that is false, such as a file or a related place.
    false_detail: Callable[[tracer.Report], str | None] = lambda report: None
    # Knows the line of an earlier step that caused the failure, if one was planted.
    is_upstream: Callable[[tracer.Origin], bool] | None = None
    # It may be slow, so it is only asked about a program whose planted line was not named.
    has_another_fault: Callable[[], bool] = lambda: False


def verdict_on(trial):
    report = None if trial.error is None else tracer.explain(trial.error)
    if report is None:
        return NO_NOTE
    if trial.false_detail(report):
        return WRONG
    if not report.origins:
        return RELATED if report.related else NO_NOTE
    if report.certain:
        return CERTAIN if trial.is_planted(report.origin) else WRONG

    note = report._note()  # `origins` lacks the candidates that are listed in short
    if any(trial.is_planted(report._as_shown(each.origin)) for each in note.candidates):
        return CANDIDATES
    # A reader takes a list to be complete, unless it says that some candidates have no origin.
    if note.unknown or not trial.is_observable:
        return INCOMPLETE
    return WRONG


def shows_upstream(trial):
    report = None if trial.error is None else tracer.explain(trial.error)
    return report is not None and any(map(trial.is_upstream, report.related.values()))


def lines_in(origin, filename):
    """The origin's line numbers in that file, outermost first."""
    return [frame.lineno for frame in origin.frames() if frame.filename == str(filename)]
