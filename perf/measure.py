"""Measures one budget in a fresh process, and judges the samples."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
from dataclasses import dataclass
from importlib import import_module

from .budget import Budget

_MODULES = ("capture", "deferred_numpy", "pytorch")

type Samples = dict[str, list[float]]


def all_budgets() -> list[Budget]:
    return [budget for name in _MODULES for budget in import_module(f"perf.{name}").BUDGETS]


@dataclass(frozen=True)
class Result:
    budget: Budget
    samples: Samples

    @property
    def rival(self) -> str | None:
        present = [name for name in self.budget.rivals if name in self.samples]
        return min(present, key=lambda name: statistics.median(self.samples[name]), default=None)

    @property
    def figures(self) -> list[float]:
        """One for each round, so that a slow spell of the machine hits both sides of a ratio."""
        own = next(iter(self.samples.values()), [])
        if self.rival is None:
            return [] if self.budget.rivals else own
        ratios = [mine / theirs for mine, theirs in zip(own, self.samples[self.rival], strict=True)]
        return [1 / ratio for ratio in ratios] if self.budget.times_as_fast else ratios

    @property
    def figure(self) -> float:
        return statistics.median(self.figures)

    @property
    def quartiles(self) -> tuple[float, float]:
        figures = self.figures
        low, _, high = statistics.quantiles(figures, method="inclusive") if figures[1:] else figures * 3
        return low, high

    @property
    def holds(self) -> bool:
        if self.budget.times_as_fast:
            return self.figure >= self.budget.times_as_fast
        return self.budget.at_most is None or self.figure <= self.budget.at_most


def measure(budget: Budget, rounds: int) -> Result:
    command = [sys.executable, "-m", __name__, budget.name, str(rounds)]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return Result(budget, json.loads(output))


def _sample(budget: Budget, rounds: int) -> Samples:
    sides = list(budget.sides().items())
    samples: Samples = {name: [] for name, _ in sides}
    for turn in range(rounds + 1):
        # The order alternates, so that neither side always inherits the other's caches.
        for name, side in sides[:: 1 if turn % 2 else -1]:
            samples[name].append(side())
    return {name: values[1:] for name, values in samples.items()}  # the first round warms up


if __name__ == "__main__":
    (chosen,) = [budget for budget in all_budgets() if budget.name == sys.argv[1]]
    print(json.dumps(_sample(chosen, int(sys.argv[2]))))
