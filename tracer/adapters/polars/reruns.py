"""Under --rerun: computes each op again, on its real inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import polars as pl

from .lengths import is_about_lengths
from .messages import is_alike, is_same
from .parts import Op, Part, step_at
from .steps import FILTER, Step, frames_read_by
from .trials import Outcome, Trials, applied


class Reruns:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._error = trials.error
        self._barred = trials.barred(rerun=True)
        self._outcomes: dict[Op, Outcome] = {}

    def failing_among(self, ops: Sequence[Op]) -> list[Op]:
        """Those that fail with this error on inputs that compute. Empty if none does."""
        same: list[Op] = []
        alike: list[Op] = []
        unclear: list[Op] = []
        for op in ops:
            if not self._can_run(op):
                unclear.append(op)
            elif self._outcome(op) is None:
                continue
            elif any(self._outcome(each) for each in self._inputs(op) if self._can_run(each)):
                if not self._fails_for_one_of(op, same + alike):
                    unclear.append(op)
            elif is_same(self._outcome(op), self._error):
                same.append(op)
            elif self._is_alike(self._outcome(op)):
                alike.append(op)
            else:
                unclear.append(op)  # another fault may have come first
        if same:
            return _without_steps_of_parts(same)
        if alike:
            return _without_steps_of_parts(alike + unclear)
        return []

    def _fails_for_one_of(self, op: Op, failing: Sequence[Op]) -> bool:
        return any(is_same(self._outcome(each), self._outcome(op) or self._error) for each in failing)

    def _is_alike(self, outcome: Outcome) -> bool:
        if outcome is not None and is_about_lengths(outcome):
            return is_about_lengths(self._error)  # each kind of step has its own words for it
        return is_alike(outcome, self._error)

    def _can_run(self, op: Op) -> bool:
        if step_at(op) in self._barred:
            return False
        if isinstance(op, Part):
            return op.standalone() is not None and len(op.step.parents) == 1
        return True

    def _inputs(self, op: Op) -> Sequence[Op]:
        if isinstance(op, Part) and not is_about_lengths(self._error):
            return op.inputs
        return frames_read_by(step_at(op))

    def _outcome(self, op: Op) -> Outcome:
        if op not in self._outcomes:
            plan = self._plan(op)
            query = self._trials.query
            if query.optimizations is not None:
                plan = plan.with_optimizations(query.optimizations)
            self._outcomes[op] = self._trials.attempts.failure_of(lambda: plan.collect(query.engine, None))
        return self._outcomes[op]

    def _plan(self, op: Op) -> Any:
        if isinstance(op, Step):
            if op.is_grouping:
                return op.plan.agg([pl.len().alias("_POLARS_ROWS")._pyexpr])
            return op.plan
        source = op.step.parents[0].plan
        if is_about_lengths(self._error) and op.step.kind in (
            FILTER,
            "with_columns",
            "with_columns_seq",
        ):
            return source.with_columns([op.standalone()])
        return applied(op.standalone(), source)


def _without_steps_of_parts(ops: Sequence[Op]) -> list[Op]:
    """A step fails whenever a part of it does."""
    steps = {op.step for op in ops if isinstance(op, Part)}
    return [op for op in ops if op not in steps]
