"""`PendingRollbackError`: an earlier failure was swallowed, and nobody rolled its transaction back."""

from __future__ import annotations

from types import FrameType

from ... import Origin, Place, capture, explain
from .reporting import show

FLUSH_FAILED = Place("The earlier flush failed here:")
INVALIDATED = Place("The connection was invalidated here:")
_LABEL = "the use of a transaction that needs a rollback"
_MOST_CANDIDATES = 5


def flush_failed(frame: FrameType, _: None) -> None:
    """A flush has a transaction of its own, which leaves the error with its parent."""
    parent = frame.f_locals["self"].parent
    if parent is not None:
        FLUSH_FAILED[parent] = capture()


def session_refused(frame: FrameType, error: BaseException) -> None:
    if type(error).__name__ == "PendingRollbackError":
        transaction = frame.f_locals["self"]
        related = _causes_of(transaction._rollback_exception)
        show(error, _LABEL, related | {FLUSH_FAILED.heading: FLUSH_FAILED.get(transaction)})


def _causes_of(failure: BaseException) -> dict[str, Origin | None]:
    report = explain(failure)
    if report is None:
        return {}
    if report.certain:
        return {f"An earlier flush failed on {report.label}, made here:": report.origin}
    failed, count = f"An earlier flush failed on {report.label}.", len(report.origins)
    return {
        f"{failed} Candidate {number} of {count} was made here:": origin
        for number, origin in enumerate(report.origins[:_MOST_CANDIDATES], 1)
    }


def connection_refused(frame: FrameType, error: BaseException) -> None:
    connection = frame.f_locals["self"]
    if connection.invalidated:
        show(error, _LABEL, {INVALIDATED.heading: INVALIDATED.get(connection)})
