"""Under --rerun: computes each suspect again, on its real inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import polars as pl

from .lengths import is_about_lengths
from .messages import is_alike, is_same
from .steps import FILTER, Step, frames_read_by
from .suspects import Part, Suspect, step_at
from .trials import Outcome, Trials, applied


class Reruns:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._error = trials.error
        self._barred = trials.barred(rerun=True)
        self._outcomes: dict[Suspect, Outcome] = {}

    def guilty_among(self, suspects: Sequence[Suspect]) -> list[Suspect]:
        """Those that fail with this error on inputs that compute. Empty if none does."""
        same: list[Suspect] = []
        alike: list[Suspect] = []
        unclear: list[Suspect] = []
        for suspect in suspects:
            if not self._can_run(suspect):
                unclear.append(suspect)
            elif self._outcome(suspect) is None:
                continue
            elif any(self._outcome(each) for each in self._inputs(suspect) if self._can_run(each)):
                if not self._fails_for_one_of(suspect, same + alike):
                    unclear.append(suspect)
            elif is_same(self._outcome(suspect), self._error):
                same.append(suspect)
            elif self._is_alike(self._outcome(suspect)):
                alike.append(suspect)
            else:
                unclear.append(suspect)  # another fault may have come first
        if same:
            return _without_steps_of_parts(same)
        if alike:
            return _without_steps_of_parts(alike + unclear)
        return []

    def _fails_for_one_of(self, suspect: Suspect, guilty: Sequence[Suspect]) -> bool:
        return any(is_same(self._outcome(each), self._outcome(suspect) or self._error) for each in guilty)

    def _is_alike(self, outcome: Outcome) -> bool:
        if outcome is not None and is_about_lengths(outcome):
            return is_about_lengths(self._error)  # each kind of step has its own words for it
        return is_alike(outcome, self._error)

    def _can_run(self, suspect: Suspect) -> bool:
        if step_at(suspect) in self._barred:
            return False
        if isinstance(suspect, Part):
            return suspect.standalone() is not None and len(suspect.step.parents) == 1
        return True

    def _inputs(self, suspect: Suspect) -> Sequence[Suspect]:
        if isinstance(suspect, Part) and not is_about_lengths(self._error):
            return suspect.inputs
        return frames_read_by(step_at(suspect))

    def _outcome(self, suspect: Suspect) -> Outcome:
        if suspect not in self._outcomes:
            plan = self._plan(suspect)
            query = self._trials.query
            if query.optimizations is not None:
                plan = plan.with_optimizations(query.optimizations)
            self._outcomes[suspect] = self._trials.attempts.failure_of(
                lambda: plan.collect(query.engine, None)
            )
        return self._outcomes[suspect]

    def _plan(self, suspect: Suspect) -> Any:
        if isinstance(suspect, Step):
            if suspect.is_grouping:
                return suspect.plan.agg([pl.len().alias("_POLARS_ROWS")._pyexpr])
            return suspect.plan
        source = suspect.step.parents[0].plan
        if is_about_lengths(self._error) and suspect.step.kind in (
            FILTER,
            "with_columns",
            "with_columns_seq",
        ):
            return source.with_columns([suspect.standalone()])
        return applied(suspect.standalone(), source)


def _without_steps_of_parts(suspects: Sequence[Suspect]) -> list[Suspect]:
    """A step fails whenever a part of it does."""
    steps = {suspect.step for suspect in suspects if isinstance(suspect, Part)}
    return [suspect for suspect in suspects if suspect not in steps]
