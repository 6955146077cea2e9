"""Which op keeps an exception that has reached several."""

from __future__ import annotations

import sys

from .._capture.running import innermost_running, running
from . import passage
from .claims import Claim, claim_on
from .finding import MOST_CANDIDATES, Finding


def decide(exception: BaseException, earlier: Claim, new: Finding) -> Finding | None:
    """The finding that the exception is to have now, or None if it keeps the earlier one."""
    old = earlier.finding
    if old is None and not earlier.number:
        return new  # another thread has only begun its claim
    if old is None or new.is_minor:
        return None
    if old.is_aside:
        return new
    owners = new.view.owners
    if _began_later(new, earlier) and (not old.is_job or passage.is_raised_anew(exception, earlier, owners)):
        return new
    if old.is_librarys_own or (old.is_job and not new.is_job and _is_within(old, new)):
        return _outer_first(exception, new, old) if new.origins else None
    if new.is_job and _is_a_returning_copy(exception, earlier, old):
        return _each(new, old)
    if not passage.is_raised_anew(exception, earlier, owners):
        is_another_job = old.is_job and new.is_job and not _names(old, new)
        if is_another_job and passage.was_not_delivered(exception, earlier, owners):
            return _each(new, old)
        return None
    if new.certain and _is_within(old, new):
        return old.changed(
            related=old.related | {f"It was raised again in {new.label}, made here:": new.origins[0]}
        )
    return _each(new, old)


def inherited(exception: BaseException) -> Finding | None:
    """That of the exception which this one was raised in place of."""
    original = passage.hidden_original(exception)
    claim = None if original is None else claim_on(original)
    if claim is None or claim.finding is None or claim.finding.is_minor:
        return None
    return claim.finding


def _began_later(new: Finding, earlier: Claim) -> bool:
    """Was the claim made before the op that is now blamed, and still running, had started?"""
    current = innermost_running(sys._getframe())
    if current is None or not earlier.number:
        return False
    older = current._reports_before
    if isinstance(current, running) and current._last_blamed is not current.origin:
        older = max(older, current._last_report)  # a loop has gone on to another op since that failure
    if earlier.number > older:
        return False
    blamed = current.origin and current.origin.continuing(current.within)
    return blamed in (new.origins or [None])


def _names(old: Finding, new: Finding) -> bool:
    """Two adapters may report one task, and the first may have made it a related place."""
    return old.origins == new.origins or any(origin in old.related.values() for origin in new.origins)


def _is_a_returning_copy(exception: BaseException, earlier: Claim, old: Finding) -> bool:
    """It has just been unpickled, but its note was made here: the worker had it before the job began."""
    return exception.__traceback__ is None and not earlier.number and old.was_tracing


def _is_within(inner: Finding, outer: Finding) -> bool:
    """Was the inner op built while the outer one ran?"""
    if not inner.certain:
        return False
    places = inner.view.places(inner.origins[0])
    for origin in outer.origins:
        start = inner.view.places(origin)
        if start and len(start) < len(places) and places[: len(start)] == start:
            return True
    return False


def _outer_first(exception: BaseException, outer: Finding, inner: Finding) -> Finding:
    """The inner op only carried a part of the outer one's work. Its line is kept if nothing else shows it."""
    call = inner.view.programs_call(inner.origins[0])
    if call is None or passage.shows(exception, call) or call in map(outer.view.programs_call, outer.origins):
        return outer
    return outer.changed(
        related=outer.related | {f"It failed in {inner.label}, made here:": inner.origins[0]}
    )


def _each(new: Finding, old: Finding) -> Finding:
    """Whoever holds the exception may have it from any of the ops that it failed."""
    others = [old.changed(others=(), more_others=0), *old.others]
    others = [other for other in others if other.origins != new.origins]
    if not others:
        return new
    kept = others[: MOST_CANDIDATES - 1]
    left_out = old.more_others + len(others) - len(kept)
    if left_out:  # the reader's op may be none of those shown
        new, kept = new.changed(certain=False), [other.changed(certain=False) for other in kept]
    return new.changed(others=tuple(kept), more_others=left_out)
