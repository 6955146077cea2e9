"""Tries parts of a failed query without its data: their schemas, and runs on stand-ins."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache
from os import stat
from stat import S_ISDIR, S_ISREG
from typing import Any

import polars as pl

from .attempts import Attempts, OutOfTime
from .functions import PLUGIN, holds_function, is_called_for_schema
from .messages import complaint, is_alike, is_same
from .query import Query
from .stand_ins import Filling, can_stand_in, stand_in
from .steps import FILTER, UNKNOWN, Step, downstream, frames_read_by, upstream
from .suspects import Part, Suspect

# These draw from the program's random numbers, or may make any number of rows.
_NEVER_RUN = re.compile(r"sample|shuffle|random|\brank\(|range|repeat|linear_space|extend_constant|reshape")

type Outcome = BaseException | None


class Trials:
    def __init__(self, query: Query, error: BaseException, attempts: Attempts) -> None:
        self.query = query
        self.error = error
        self.attempts = attempts
        self.resolved: set[Step] = set()  # their schemas are sound
        # The streaming engine leaves some parts of a larger expression to the other.
        self._engines = dict.fromkeys((query.engine, "in-memory"))
        self._schemas: dict[Step, dict[str, Any] | None] = {}
        self._stand_ins: dict[tuple[Step, Filling], Any] = {}

    def by_schema(self, *, may_call_functions: bool) -> Suspect | None:
        """The first step whose inputs have schemas, while asking for its own gives the same error."""
        steps = self.query.steps
        barred = self.barred(may_call_functions=may_call_functions)
        untried = [step for step in steps if step not in barred]
        failed: dict[Step, BaseException] = {}
        while untried:
            step = untried[-1]  # after a data error, this one trial settles them all
            if failed:
                step = untried[len(untried) // 2]
            failure = self._schema_error(step.frame_plan)
            if failure is None:
                settled = set(upstream([step]))
                self.resolved |= settled
            else:
                failed[step] = failure
                settled = downstream([step], untried)
            untried = [step for step in untried if step not in settled]
        first = [step for step in steps if step in failed and self.resolved.issuperset(step.parents)]
        for step in first:
            if is_same(failed[step], self.error):
                try:
                    return next(iter(self._smallest(step, self._schema_errors, is_same)), step)
                except OutOfTime:  # as in a very deep expression
                    return step
        return None

    def without_data(self, filling: Filling) -> list[Suspect]:
        """Those that give this error on a stand-in. Only for errors that the filling cannot cause."""
        steps = [step for step in self.query.steps if step in self.resolved and step.expressions]
        attempt = cache(lambda part: self._errors_without_data(part, filling))
        is_about_predicate = complaint(self.error).startswith("filter predicate must be")
        for fits in (is_same, is_alike):
            found: list[Suspect] = []
            for step in steps:
                if not is_about_predicate:
                    found += self._smallest(step, attempt, fits)
                elif step.kind == FILTER and fits(self._filter_error(step, filling), self.error):
                    found.append(step)
            if found:
                return found
        return []

    def barred(self, *, may_call_functions: bool) -> set[Step]:
        """Steps that must not be tried: sinks, pipes, and what may hide a sink or call a function."""
        sources = []
        for step in self.query.steps:
            if step.is_sink or step.plan is None or any(map(self.is_a_pipe, step.paths)):
                sources.append(step)
            elif may_call_functions:
                if step.kind == UNKNOWN and self._may_hide_a_sink(step):
                    sources.append(step)
            elif step.kind == UNKNOWN or is_called_for_schema(step, self.query.parts(step)):
                sources.append(step)
        return downstream(sources, self.query.steps)

    def is_a_pipe(self, path: str) -> bool:
        """Or a device. To open it again could wait for ever, or take the program's input."""
        mode = self.attempts.result_of(lambda: stat(path).st_mode)
        return mode is not None and not S_ISREG(mode) and not S_ISDIR(mode)

    def schema(self, step: Step) -> dict[str, Any] | None:
        if step not in self._schemas and step in self.resolved:
            self._schemas[step] = self.attempts.result_of(step.frame_plan.clone().collect_schema)
        return self._schemas.get(step)

    def outputs(self, part: Part) -> dict[str, Any] | None:
        """The names and types that a part gives, or None if they are not known."""
        inputs = frames_read_by(part.step)
        expression = part.standalone()
        if part.step not in self.resolved or len(inputs) != 1 or expression is None:
            return None
        frame = self._stand_in(inputs[0], Filling.NO_ROWS)
        if frame is None:
            return None
        outputs: dict[str, Any] | None = self.attempts.result_of(frame.select([expression]).collect_schema)
        return outputs

    def _may_hide_a_sink(self, step: Step) -> bool:
        if step.is_grouping:
            return True
        described = self.attempts.result_of(step.plan.clone().describe_plan)
        return described is None or "SINK" in described.upper()

    def _smallest(
        self, step: Step, attempt: Callable[[Part], Sequence[Outcome]], fits: Callable[..., bool]
    ) -> list[Part]:
        """The parts that give the error while none of their inputs does."""
        found = []
        pending = [part for part in self.query.parts(step) if part.whole is None]
        for part in pending:
            outcomes = attempt(part)
            if not outcomes or any(outcomes) or _may_skip_inputs(part):
                pending += part.inputs
            if any(fits(outcome, self.error) for outcome in outcomes):
                found.append(part)
        wholes = {whole for part in found for whole in part.outward() if whole is not part}
        smallest = set(found) - wholes
        return [part for part in self.query.parts(step) if part in smallest]

    def _schema_errors(self, part: Part) -> list[Outcome]:
        expression = part.standalone()
        if expression is None:
            return []
        plans = [applied(expression, parent.plan) for parent in part.step.parents]
        if part.step.kind in ("sort", "top_k", "bottom_k"):  # which check in another order than `select`
            frame = pl.LazyFrame._from_pyldf(part.step.parents[0].plan)
            plans.append(frame.sort(pl.Expr._from_pyexpr(expression))._ldf)
        return [self._schema_error(plan) for plan in plans]

    def _schema_error(self, plan: Any) -> Outcome:
        # A plan caches its schema in place, so the program's own object is left alone.
        return self.attempts.failure_of(plan.clone().collect_schema)

    def _errors_without_data(self, part: Part, filling: Filling) -> list[Outcome]:
        expression = part.standalone()
        if expression is None or not _may_run(expression):
            return []
        outcomes = []
        for parent in frames_read_by(part.step):
            frame = self._stand_in(parent, filling)
            if frame is not None:
                plan = self._in_its_step(part.step, expression, frame)
                outcomes += [self._run(plan, engine) for engine in self._engines]
        return outcomes

    def _in_its_step(self, step: Step, expression: Any, frame: Any) -> Any:
        if step.kind not in ("agg", "having"):
            return frame.select([expression])
        # Selectors leave the keys out.
        columns = self.schema(frames_read_by(step)[0]) or {}
        keys = [pl.col(name) for name in self.schema(step.parents[0]) or () if name in columns]
        groups = pl.LazyFrame._from_pyldf(frame).group_by(keys or pl.lit(0).alias("_POLARS_KEY"))
        return groups.lgb.agg([expression])

    def _filter_error(self, step: Step, filling: Filling) -> Outcome:
        frame = self._stand_in(step.parents[0], filling)
        if frame is None or not all(map(_may_run, step.expressions)):
            return None
        return next(
            filter(None, (self._run(frame.filter(each), self.query.engine) for each in step.expressions)),
            None,
        )

    def _stand_in(self, step: Step, filling: Filling) -> Any:
        if (step, filling) not in self._stand_ins:
            schema = self.schema(step)
            plan = None
            if schema is not None and can_stand_in(schema):
                plan = self.attempts.result_of(lambda: stand_in(schema, filling))
            self._stand_ins[step, filling] = plan
        return self._stand_ins[step, filling]

    def _run(self, plan: Any, engine: str) -> Outcome:
        return self.attempts.failure_of(lambda: plan.collect(engine, None))


def applied(expression: Any, plan: Any) -> Any:
    if type(plan).__name__ == "PyLazyGroupBy":
        return plan.agg([expression])
    return plan.select([expression])


def _may_skip_inputs(part: Part) -> bool:
    """Polars can answer some calls, such as `is_null` of a struct, without computing all that is in them."""
    return bool(re.search(r"null\(|len\(|count\(|field|when\(", part.text))


def _may_run(expression: Any) -> bool:
    text = re.sub(r'"[^"]*"', "", expression.to_str())
    return not (holds_function(expression.to_str()) or PLUGIN.search(text) or _NEVER_RUN.search(text))
