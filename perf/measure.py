"""Measures one budget in a fresh process, and judges the samples."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

from .budget import Budget

_MODULES = ("capture", "idle", "workloads", "pytorch", "deferred_numpy")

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


def count_instructions(budget: Budget) -> Result:
    """One round under callgrind, which settles differences that are smaller than the machine's noise."""
    with tempfile.TemporaryDirectory() as folder:
        callgrind = [
            "valgrind",
            "-q",
            "--tool=callgrind",
            f"--callgrind-out-file={folder}/part",
            "--dump-before=getppid",
        ]
        command = [*callgrind, sys.executable, "-m", __name__, budget.name, "1"]
        steady = os.environ | {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
        sides = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, env=steady).stdout)
        parts = sorted(Path(folder).glob("part.*"), key=lambda path: int(path.suffix[1:]))
        # `timed` ends a part before its work and after it.
        work = [part.read_text(errors="replace") for part in parts[1 - 2 * len(sides) :: 2]]
    counts = [float(text.rpartition("totals:")[2].split()[0]) for text in work]
    samples = {name: [count] for name, count in zip(sides, counts, strict=True)}
    return Result(replace(budget, unit="instruction"), samples)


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
