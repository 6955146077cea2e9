"""Tries parts of a failed query: their schemas, and under --rerun their data."""

from __future__ import annotations

import re
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import polars as pl

from .functions import calling_for_schema
from .messages import is_alike, is_same
from .steps import UNKNOWN, Step, Suspect, downstream, upstream

SECONDS = 2.0
SECONDS_WITH_RERUN = 60.0


@dataclass(frozen=True, slots=True)
class Query:
    roots: list[Step]
    engine: str
    optimizations: Any
    runs_data: bool


class OutOfTime(Exception):
    pass


class Trials:
    """One search for the step that raised `error`."""

    def __init__(self, query: Query, error: BaseException, *, rerun: bool) -> None:
        self.query, self.error, self.rerun = query, error, rerun
        self.ordered = upstream(query.roots)
        self.resolved: set[Step] = set()  # their schemas are sound
        self._outcomes: dict[Step, BaseException | None] = {}
        self._deadline = time.monotonic() + (SECONDS_WITH_RERUN if rerun else SECONDS)

    def by_schema(self) -> Suspect | None:
        """The first step whose inputs have schemas, while asking for its own gives the same error."""
        barred = self._barred()
        if not self.rerun:
            barred |= downstream((each.step for each in calling_for_schema(self.ordered)), self.ordered)
        untried = [step for step in self.ordered if step not in barred]
        failed: dict[Step, BaseException] = {}
        while untried:
            # The last step first: after a data error, that one trial settles them all.
            step = untried[len(untried) // 2 if failed else -1]
            if failure := self._schema_error(_plan_of(step)):
                failed[step], settled = failure, downstream([step], untried)
            else:
                self.resolved |= (settled := set(upstream([step])))
            untried = [step for step in untried if step not in settled]
        for step in self.ordered:
            if is_same(failed.get(step), self.error) and self.resolved.issuperset(step.parents):
                return self._narrowed(step, self._schema_error)[0]
        return None

    def by_running(self, plausible: Sequence[Suspect]) -> tuple[list[Suspect], bool]:
        """Those that fail with this error on inputs that compute, and whether no other can be to blame."""
        barred = self._barred()
        same: list[Suspect] = []
        alike: list[Suspect] = []
        unclear: set[Step] = set()
        # From the end, and never past a step that computes: the optimiser may drop what fails before it.
        pending = list(dict.fromkeys(self.query.roots))
        seen = set(pending)
        for step in pending:
            if step not in barred and self._outcome(step) is None:
                continue
            pending += [parent for parent in dict.fromkeys(step.parents) if parent not in seen]
            seen.update(step.parents)
            if step in barred:
                unclear.add(step)
            elif not any(self._outcome(parent) for parent in step.parents):
                if is_alike(self._outcome(step), self.error):
                    found = self._narrowed(step, self._data_error)
                    (same if is_same(self._outcome(step), self.error) else alike).extend(found)
                else:
                    same += self._failing_alone(step)  # another expression may have failed first
                    unclear.add(step)
            else:
                same += self._failing_alone(step)
                unclear.add(step)
        if same:
            return same, True
        rivals = [suspect for suspect in plausible if suspect.step in unclear]
        return alike + rivals, bool(alike) and not rivals

    def _barred(self) -> set[Step]:
        """Steps that must not be tried: sinks, and what may hide a sink or a function."""
        sources = [
            step for step in self.ordered if step.is_sink or (step.kind == UNKNOWN and self._may_hide(step))
        ]
        return downstream(sources, self.ordered)

    def _may_hide(self, step: Step) -> bool:
        if step.plan is None or step.is_grouping:
            return True
        if self.rerun:
            with suppress(Exception):
                return "SINK" in step.plan.clone().describe_plan().upper()
        return True

    def _narrowed(self, step: Step, attempt: Callable[[Any], BaseException | None]) -> list[Suspect]:
        """The expressions that give the error by themselves, or else the step."""
        parts = [part for part in step.suspects() if part.index is not None]
        failures = {part: attempt(_applied(part, step.parents[0].plan)) for part in parts}
        found = [part for part in parts if is_same(failures[part], self.error)]
        return found or [part for part in parts if is_alike(failures[part], self.error)] or [Suspect(step)]

    def _failing_alone(self, step: Step) -> list[Suspect]:
        """For a step whose input fails as a whole, perhaps only in columns that the query does not use."""
        if not step.expression_origins or step.kind == "agg":
            return []
        found = []
        for part in step.suspects():
            expression = step.expressions[part.index or 0]
            names = set(expression.meta_root_names())
            if names and "cs." not in expression.to_str():  # a selector may read any column
                inputs = step.parents[0].plan.select([pl.col(name)._pyexpr for name in names])
                failure = self._data_error(_applied(part, inputs))
                if is_same(failure, self.error) and self._data_error(inputs) is None:
                    found.append(part)
        return found

    def _outcome(self, step: Step) -> BaseException | None:
        if step not in self._outcomes:
            self._outcomes[step] = self._data_error(_plan_of(step))
        return self._outcomes[step]

    def _schema_error(self, plan: Any) -> BaseException | None:
        # A plan caches its schema in place, so the program's own object is left alone.
        return self._attempt(plan.clone().collect_schema)

    def _data_error(self, plan: Any) -> BaseException | None:
        if self.query.optimizations is not None:
            plan = plan.with_optimizations(self.query.optimizations)
        return self._attempt(lambda: plan.collect(self.query.engine, None))

    def _attempt(self, action: Callable[[], object]) -> BaseException | None:
        if time.monotonic() >= self._deadline:
            raise OutOfTime
        try:
            action()
        except (Exception, pl.exceptions.PanicException) as failure:
            return failure.with_traceback(None)
        return None


def _plan_of(step: Step) -> Any:
    return step.plan.agg([]) if step.is_grouping else step.plan


def _applied(part: Suspect, source: Any) -> Any:
    """The plan of a step with only one of its expressions."""
    kind, expression = part.step.kind, part.step.expressions[part.index or 0]
    return source.filter(expression) if kind == "_filter" else getattr(source, kind)([expression])


@contextmanager
def no_warnings(*, in_any_thread: bool) -> Iterator[None]:
    """`catch_warnings` would make Python show again the warnings that it has shown once."""
    # Polars warns in the name of its caller, or of itself when on one of its own threads.
    modules = None if in_any_thread else re.compile(rf"{re.escape(__name__)}$|(sys|<sys>)$")
    rule = ("ignore", None, Warning, modules, 0)
    filters: Any = warnings.filters
    filters.insert(0, rule)
    try:
        yield
    finally:
        with suppress(ValueError):  # the program has reset its filters meanwhile
            filters.remove(rule)
