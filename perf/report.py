"""Results as text, and as a file in pyperf's format."""

from __future__ import annotations

import statistics
import sys

from .capture_grid import DEPTHS, SHAPES
from .measure import GridResult, Result


def describe(result: Result | GridResult, judge: bool) -> str:
    if isinstance(result, GridResult):
        return _describe_grid(result, judge)
    budget = result.budget
    if budget.times_as_fast:
        meaning = f"times as fast as {result.rival}, budget {budget.times_as_fast:g}"
    elif result.rival:
        meaning = f"times {result.rival}"
    else:
        meaning = f"{budget.unit}s"
    if budget.at_most is not None:
        meaning += f", budget {budget.at_most:g}"
    low, high = result.quartiles
    sides = ", ".join(f"{name} {_amount(values, budget.unit)}" for name, values in result.samples.items())
    mark = _mark(result.holds, judge)
    return f"{result.figure:.3g} ({low:.3g} to {high:.3g}) {meaning}: {mark}\n      {sides}"


def _describe_grid(result: GridResult, judge: bool) -> str:
    rows = {shape.name: "" for shape in SHAPES}
    for cell in result.cells:
        ours = statistics.median(cell.ours) * 1e9
        jax = statistics.median(cell.jax) * 1e9
        rows[cell.shape] += f"{cell.times_as_fast:8.1f} ({ours:5.0f} /{jax:6.0f})"
    budget = result.budget
    lines = [
        "times as fast as JAX (our nanoseconds / JAX's)",
        f"{'depth':18}" + "".join(f"{depth:8}{'':16}" for depth in DEPTHS).rstrip(),
        *(f"{name:18}{row}" for name, row in rows.items()),
        f"geometric mean {result.mean:.3g}, budget {budget.least_mean:g}: {_mark(result.mean_holds, judge)}",
        f"worst cell {result.worst:.3g}, budget {budget.least_worst:g}: {_mark(result.worst_holds, judge)}",
    ]
    return "\n      ".join(lines)


def _mark(holds: bool, judge: bool) -> str:
    if not judge:
        return "not judged"
    if holds:
        return "ok"
    return "BROKEN"


def _amount(values: list[float], unit: str) -> str:
    value = statistics.median(values)
    if unit != "second":
        return f"{value:.4g} {unit}s"
    for scale, name in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")]:
        if value >= scale:
            return f"{value / scale:.3g} {name}"
    return f"{value / 1e-9:.3g} ns"


def write_json(results: list[Result | GridResult], path: str) -> None:
    import pyperf

    benchmarks = []
    for result in results:
        unit = result.unit
        if unit == "instruction":
            unit = "integer"
        for side, values in result.samples.items():
            metadata = {"name": f"{result.budget.name}: {side}", "unit": unit}
            positive = [max(value, sys.float_info.min) for value in values]  # pyperf refuses 0
            benchmarks.append(pyperf.Benchmark([pyperf.Run(positive, metadata=metadata)]))
    pyperf.BenchmarkSuite(benchmarks).dump(path, replace=True)
