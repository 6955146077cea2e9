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
from .capture_grid import Cell, GridBudget

_MODULES = (
    "capture_grid",
    "capture",
    "idle",
    "failures",
    "workloads",
    "services",
    "orm",
    "figures",
    "pytorch",
    "deferred_numpy",
    "fused",
)

type Samples = dict[str, list[float]]


def all_budgets() -> list[Budget | GridBudget]:
    return [budget for name in _MODULES for budget in import_module(f"perf.{name}").BUDGETS]


@dataclass(frozen=True)
class Result:
    budget: Budget
    samples: Samples

    @property
    def unit(self) -> str:
        return self.budget.unit

    @property
    def rival(self) -> str | None:
        return min(self.budget.rivals, key=lambda name: statistics.median(self.samples[name]), default=None)

    @property
    def figures(self) -> list[float]:
        """One for each round, so that a slow spell of the machine hits both sides of a ratio."""
        own = next(iter(self.samples.values()))
        if self.rival is None:
            return own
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


@dataclass(frozen=True)
class GridResult:
    budget: GridBudget
    cells: list[Cell]
    unit: str = "second"

    @property
    def samples(self) -> Samples:
        samples = {}
        for cell in self.cells:
            samples[f"{cell.shape}, depth {cell.depth}, tracer"] = cell.ours
            samples[f"{cell.shape}, depth {cell.depth}, JAX"] = cell.jax
        return samples

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(cell.times_as_fast for cell in self.cells)

    @property
    def worst(self) -> float:
        return min(cell.times_as_fast for cell in self.cells)

    @property
    def mean_holds(self) -> bool:
        return self.mean >= self.budget.least_mean

    @property
    def worst_holds(self) -> bool:
        return self.worst >= self.budget.least_worst

    @property
    def holds(self) -> bool:
        return self.mean_holds and self.worst_holds


def measure(budget: Budget, rounds: int, warm_ups: int) -> Result:
    output = subprocess.check_output(_worker(budget, rounds, warm_ups))
    return Result(budget, json.loads(output))


def measure_grid(budget: GridBudget, rounds: int) -> GridResult:
    # With -m, runpy's frames would deepen every stack, which favours the side that pays less for a frame.
    script = f"from perf.capture_grid import print_cells; print_cells({rounds})"
    output = subprocess.check_output([sys.executable, "-c", script])
    return GridResult(budget, [Cell(**fields) for fields in json.loads(output)])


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
        command = [*callgrind, *_worker(budget, rounds=1, warm_ups=1)]
        steady = os.environ | {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
        sides = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, env=steady).stdout)
        parts = sorted(Path(folder).glob("part.*"), key=lambda path: int(path.suffix[1:]))
        # `timed` ends a part before its work and after it.
        work = [part.read_text(errors="replace") for part in parts[1 - 2 * len(sides) :: 2]]
    counts = [float(text.rpartition("totals:")[2].split()[0]) for text in work]
    samples = {name: [count] for name, count in zip(sides, counts, strict=True)}
    return Result(replace(budget, unit="instruction"), samples)


def _worker(budget: Budget, rounds: int, warm_ups: int) -> list[str]:
    return [sys.executable, "-m", __name__, budget.name, str(rounds), str(warm_ups)]


def _sample(budget: Budget, rounds: int, warm_ups: int) -> Samples:
    sides = list(budget.sides().items())
    samples: Samples = {name: [] for name, _ in sides}
    for turn in range(warm_ups + rounds):
        # The order alternates, so that neither side always inherits the other's caches.
        for name, side in sides[:: 1 if turn % 2 else -1]:
            samples[name].append(side())
    return {name: values[warm_ups:] for name, values in samples.items()}


def _budget_named(name: str) -> Budget:
    budgets = [budget for budget in all_budgets() if isinstance(budget, Budget)]
    budgets += [budget.smaller for budget in budgets if budget.smaller]
    (found,) = [budget for budget in budgets if budget.name == name]
    return found


if __name__ == "__main__":
    print(json.dumps(_sample(_budget_named(sys.argv[1]), rounds=int(sys.argv[2]), warm_ups=int(sys.argv[3]))))
