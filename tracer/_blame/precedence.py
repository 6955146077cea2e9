"""Which op is named when one exception reaches several. TABLE decides: its first row that applies."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from .._capture.running import innermost_running, running
from .._render.note import MOST_CANDIDATES, Note
from .._render.settings import in_force
from . import propagation
from .report import PlacesReport, Priority, Report
from .state import State


class Conflict:
    """An exception with the `old` report has failed the op of the `new` one. The methods observe how."""

    def __init__(self, exception: BaseException, state: State, old: Report, new: Report) -> None:
        self.exception = exception
        self.state = state
        self.old = old
        self.new = new

    @cached_property
    def is_raised_anew(self) -> bool:
        return propagation.is_raised_anew(self.exception, self.state, in_force().view.owners)

    def new_is_minor(self) -> bool:
        return self.new._priority < Priority.PROGRAM

    def old_is_an_aside(self) -> bool:
        return self.old._priority <= Priority.ASIDE

    def one_has_only_places(self) -> bool:
        return PlacesReport in (type(self.old), type(self.new))

    def new_began_later(self) -> bool:
        """The op that is blamed now is still running, and had not started when the old report was stored."""
        current = innermost_running(sys._getframe())
        if current is None or not self.state.number:
            return False
        reports_before = current._reports_before
        if isinstance(current, running) and current._last_blamed is not current.origin:
            # A loop has gone on to another op since its last failure.
            reports_before = max(reports_before, current._last_report)
        if self.state.number > reports_before:
            return False
        if self.old._is_job and not self.is_raised_anew:
            return False  # the op only waited for that job
        running_op = current.origin and current.origin.continuing(current.within)
        return running_op in (self.new._note().origins or [None])

    def old_served_the_new(self) -> bool:
        if self.old._priority == Priority.LIBRARY:
            return True
        return self.old._is_job and not self.new._is_job and self._old_was_built_in_the_new()

    def is_a_returning_copy(self) -> bool:
        """It has just been unpickled, but its note was made here: the worker had it before the job began."""
        was_just_unpickled = self.exception.__traceback__ is None and not self.state.number
        return self.new._is_job and was_just_unpickled and self.old._note().started_by is not None

    def two_jobs_raised_it(self) -> bool:
        if not (self.old._is_job and self.new._is_job) or self.is_raised_anew:
            return False
        old, new = self.old._note(), self.new._note()
        if old.origins == new.origins or any(origin in old.related.values() for origin in new.origins):
            return False  # two adapters have reported one task
        return propagation.was_not_delivered(self.exception, self.state, in_force().view.owners)

    def only_propagated(self) -> bool:
        return not self.is_raised_anew

    def its_creator_raised_it(self) -> bool:
        return self.new.certain and self._old_was_built_in_the_new()

    def _old_was_built_in_the_new(self) -> bool:
        old = self.old._note()
        if not old.certain:
            return False
        places = old.view.places(old.origins[0])
        for start in map(old.view.places, self.new._note().origins):
            if start and len(start) < len(places) and places[: len(start)] == start:
                return True
        return False


def _the_old(conflict: Conflict) -> None:
    return None


def _the_new(conflict: Conflict) -> Report:
    return conflict.new


def _the_new_with_the_old_as_related(conflict: Conflict) -> Report | None:
    """The old op's line is kept only if nothing else shows it."""
    old, new = conflict.old._note(), conflict.new._note()
    if not new.origins:
        return None
    call = old.view.programs_call(old.origins[0])
    if call is None or propagation.shows(conflict.exception, call):
        return conflict.new
    if call in map(new.view.programs_call, new.origins):
        return conflict.new
    return conflict.new._with(related=new.related | {f"It failed in {old.label}, made here:": old.origins[0]})


def _the_old_with_the_new_as_related(conflict: Conflict) -> Report:
    old, new = conflict.old._note(), conflict.new._note()
    heading = f"It was raised again in {new.label}, made here:"
    return conflict.old._with(related=old.related | {heading: new.origins[0]})


def _the_op_with_the_places(conflict: Conflict) -> Report | None:
    op, places = conflict.old, conflict.new
    if type(places) is not PlacesReport:
        op, places = places, op
    if op._final_priority() < Priority.PROGRAM:
        return None if places is conflict.old else places
    related = op._note().related | places._note().related
    if op is conflict.old and related == op._note().related:
        return None
    return op._with(related=related)


def _both(conflict: Conflict) -> Report:
    """Whoever holds the exception may have it from any of the ops that it failed."""
    old, new = conflict.old._note(), conflict.new._note()
    others: list[Note] = [replace(old, others=(), more_others=0, stored_text=None), *old.others]
    others = [other for other in others if other.origins != new.origins]
    if not others:
        return conflict.new
    kept = others[: MOST_CANDIDATES - 1]
    left_out = old.more_others + len(others) - len(kept)
    if not left_out:
        return conflict.new._with(others=tuple(kept))
    # The reader's op may be none of those that are shown.
    kept = [replace(other, certain=False, stored_text=None) for other in kept]
    return conflict.new._with(others=tuple(kept), more_others=left_out, certain=False)


class Row(NamedTuple):
    applies: Callable[[Conflict], bool]
    names: Callable[[Conflict], Report | None]
    example: str


TABLE = (
    Row(Conflict.new_is_minor, _the_old, "An op's error leaves a task that a library made for itself."),
    Row(Conflict.old_is_an_aside, _the_new, "A warning that an adapter named is raised, under -W error."),
    Row(Conflict.one_has_only_places, _the_op_with_the_places, "A thread uses a pool that was shut down."),
    Row(Conflict.new_began_later, _the_new, "A cached exception is raised by a later node of a graph."),
    Row(Conflict.old_served_the_new, _the_new_with_the_old_as_related, "A Dask task uses a pool of its own."),
    Row(Conflict.is_a_returning_copy, _both, "A process raises an exception that it was sent."),
    Row(Conflict.two_jobs_raised_it, _both, "Two threads raise one exception at the same time."),
    Row(Conflict.only_propagated, _the_old, "A task awaits a task that failed."),
    Row(Conflict.its_creator_raised_it, _the_old_with_the_new_as_related, "A task raises its child's error."),
    Row(lambda _: True, _both, "A batcher or a circuit breaker fails two jobs with one exception."),
)


def pick(exception: BaseException, state: State, old: Report, new: Report) -> Report | None:
    """The report to store, or None if the exception keeps the old one."""
    conflict = Conflict(exception, state, old, new)
    row = next(row for row in TABLE if row.applies(conflict))
    return row.names(conflict)
