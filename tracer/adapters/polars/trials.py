"""Tries parts of a failed query without its data: their schemas, and runs on stand-ins."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import dropwhile
from typing import Any

import polars as pl

from .attempts import Attempts, OutOfTime
from .functions import PLUGIN, holds_function, is_called_for_schema
from .messages import Error, complaint, is_alike, is_same
from .parts import Op, Part, step_at
from .query import Query
from .snapshots import Snapshot, snapshot_of
from .stand_ins import Filling, can_stand_in, has_shared_categories, stand_in
from .steps import FILTER, UNKNOWN, Step, downstream, frames_read_by, upstream

# These draw from the program's random numbers, or may make any number of rows.
_NEVER_RUN = re.compile(r"sample|shuffle|random|\brank\(|range|repeat|linear_space|extend_constant|reshape")
# Polars prints the target type of a cast, but not that of these calls or of a Series.
_MAY_MAKE_CATEGORIES = re.compile(
    r"Categorical|dtype_of|Series|\bcat\.|\bext\.|replace_strict|json_decode|cut\(|bin_\w+\(|hist\(|reinterpret"
)
# Polars 1.34 resolves each scan only as it reaches it.
_RESOLVES_ALL_SCANS_FIRST = not pl.__version__.startswith("1.")

type Outcome = Error | None


class Trials:
    def __init__(self, query: Query, error: Error, attempts: Attempts) -> None:
        self.query = query
        self.error = error
        self.attempts = attempts
        self.resolved: set[Step] = set()  # their schemas are sound
        # The streaming engine leaves some parts of a larger expression to the other.
        self._probes = dict.fromkeys((query.engine, "in-memory"))
        self._schemas: dict[Step, dict[str, Any] | None] = {}
        self._stand_ins: dict[tuple[Step, Filling], Any] = {}

    @cached_property
    def changed(self) -> dict[Step, Snapshot]:
        """The scans whose files are no longer as they were at the failure, and how they are now."""
        now = {step: snapshot_of(step.paths) for step in self.query.snapshots}
        return {step: snapshot for step, snapshot in now.items() if snapshot != self.query.snapshots[step]}

    def by_schema(self, *, rerun: bool) -> Op | None:
        """The first step that has no schema, if asking for it gives the same error."""
        failed = self.resolve(rerun=rerun)
        if failed is None:
            return None
        step, failure = failed
        if step in self.changed or not is_same(failure, self.error):
            return None
        try:
            return next(iter(self._smallest(step, self._schema_errors, is_same)), step)
        except OutOfTime:  # as in a very deep expression
            return step

    def resolve(self, *, rerun: bool) -> tuple[Step, Error] | None:
        """Finds the steps that have a schema, and gives the first that has none.

        It bisects them in Polars' own order, so that only what the failed call did is repeated.
        To resolve a step for the first time has effects: a scan keeps its schema and list of files for good,
        and a literal may become a category.
        """
        steps = self.query.steps
        barred = self.barred(rerun=rerun)
        untried = [step for step in steps if step not in barred]
        # Polars may have stopped at a step that cannot be tried, and so never have reached the later ones.
        past_barred = set(dropwhile(lambda step: rerun or step.is_sink or step not in barred, steps))
        failed = None
        while untried:
            choices = [step for step in _next_in_order(untried) if step not in past_barred] or untried[:1]
            step = choices[-1]  # after a data error, this one trial settles them all
            if failed:
                step = choices[len(choices) // 2]
            if step in past_barred and self._may_leave_a_mark(step):
                settled = downstream([step], untried)
            elif failure := self._schema_error(step.frame_plan):
                failed = step, failure
                settled = set(untried[untried.index(step) :])
            else:
                settled = set(upstream([step]))
                self.resolved |= settled
            untried = [step for step in untried if step not in settled]
        if failed and self.resolved.issuperset(failed[0].parents):
            return failed
        return None

    def without_data(self, filling: Filling) -> list[Op]:
        """Those that give this error on a stand-in. Only for errors that the filling cannot cause."""
        steps = [step for step in self.query.steps if step in self.resolved and step.expressions]
        attempt = cache(lambda part: self._errors_without_data(part, filling))
        is_about_predicate = complaint(self.error).startswith("filter predicate must be")
        for fits in (is_same, is_alike):
            found: list[Op] = []
            for step in steps:
                if not is_about_predicate:
                    found += self._smallest(step, attempt, fits)
                elif step.kind == FILTER and fits(self._filter_error(step, filling), self.error):
                    found.append(step)
            if found:
                return found
        return []

    def barred(self, *, rerun: bool) -> set[Step]:
        """The steps that must not be tried, and those built on them."""
        return downstream(
            [step for step in self.query.steps if self._is_barred(step, rerun)], self.query.steps
        )

    def _is_barred(self, step: Step, rerun: bool) -> bool:
        if step.is_sink or step.plan is None:
            return True
        if step.paths and self.query.snapshots[step].has_a_pipe:
            return True
        # If its files are gone, as a temporary folder soon is, a scan gives the schema that it kept or none.
        if step in self.changed and not self.changed[step].is_empty:
            return True
        if rerun:
            return step.kind == UNKNOWN and self._may_hide_a_sink(step)
        return (
            step.kind == UNKNOWN or step.may_be_remote or is_called_for_schema(step, self.query.parts(step))
        )

    def _may_leave_a_mark(self, step: Step) -> bool:
        """True if it matters whether the failed call has resolved this step already."""
        if step.paths:
            return not _RESOLVES_ALL_SCANS_FIRST
        return self._may_make_categories(step)

    def _may_make_categories(self, op: Op) -> bool:
        """Polars converts a literal that meets a Categorical as soon as it resolves the step."""
        names = None
        if isinstance(op, Step):
            texts = [expression.to_str() for expression in op.expressions]
        elif any(inner.is_literal for inner in op.inward()):
            texts, names = [op.text], op.columns()
        else:
            return False
        if any(map(_MAY_MAKE_CATEGORIES.search, texts)):
            return True
        for parent in frames_read_by(step_at(op)):
            for name, dtype in (self.schema(parent) or {}).items():
                if (names is None or name in names) and "Categorical" in str(dtype):
                    return True
        return False

    def _may_run(self, part: Part) -> bool:
        text = re.sub(r'"[^"]*"', "", part.text)
        if holds_function(part.text) or PLUGIN.search(text) or _NEVER_RUN.search(text):
            return False
        # A stand-in's columns have categories of their own, but an expression can name those of the program.
        for inner in part.inward():
            if _MAY_MAKE_CATEGORIES.search(inner.own_text):
                outputs = self.outputs(inner)
                if outputs is None or has_shared_categories(outputs.values()):
                    return False
        return True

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
        if self._may_make_categories(part):
            return []  # Polars may have failed before it reached this part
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
        if expression is None or not self._may_run(part):
            return []
        outcomes = []
        for parent in frames_read_by(part.step):
            frame = self._stand_in(parent, filling)
            if frame is not None:
                plan = self._in_its_step(part.step, expression, frame)
                outcomes += [self._run(plan, engine) for engine in self._probes]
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
        predicates = [part for part in self.query.parts(step) if part.whole is None]
        if frame is None or not all(map(self._may_run, predicates)):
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


def _next_in_order(untried: Sequence[Step]) -> Iterator[Step]:
    """Those that are built on all before them, so that a trial skips no step that Polars resolves earlier."""
    loose_ends: set[Step] = set()
    for step in untried:
        loose_ends.difference_update(step.parents)
        if not loose_ends:
            yield step
        loose_ends.add(step)
