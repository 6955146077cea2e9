"""Measures each budget and prints its figure beside its limit. Exits with 1 if one is broken."""

from __future__ import annotations

import argparse
import statistics
import sys
from pathlib import Path

import pyperf
from tracer._core import CORE_NAME

from .chart import draw
from .measure import Result, all_budgets, count_instructions, measure


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m perf", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the budgets whose names hold one of these")
    parser.add_argument("--quick", action="store_true", help="take a third of the samples")
    parser.add_argument("--json", metavar="FILE", help="write all samples in pyperf's format")
    parser.add_argument("--chart", metavar="FILE", help="draw the results as SVG")
    parser.add_argument("--instructions", action="store_true", help="count with valgrind, in place of timing")
    options = parser.parse_args()
    budgets = [b for b in all_budgets() if any(word in b.name for word in options.words or [""])]
    budgets = [budget for budget in budgets if budget.countable or not options.instructions]
    if not budgets:
        parser.error(
            f"no budget that can be measured so has {' or '.join(map(repr, options.words))} in its name"
        )

    print(f"Python {sys.version.split()[0]}, {CORE_NAME} core; each figure is a median, with its quartiles")
    results = []
    for number, budget in enumerate(budgets, 1):
        print(f"[{number}/{len(budgets)}] {budget.name}: ", end="", flush=True)
        rounds = max(1, budget.rounds // 3) if options.quick else budget.rounds
        results.append(count_instructions(budget) if options.instructions else measure(budget, rounds))
        print(_verdict(results[-1]))
    if options.json:
        _suite(results).dump(options.json, replace=True)
    measured = [result for result in results if result.figures]
    if options.chart:
        Path(options.chart).write_text(draw(measured), encoding="utf-8")
    broken = sum(not result.holds for result in measured)
    print(f"{len(measured) - broken} hold, {broken} broken, {len(results) - len(measured)} not measured")
    return 1 if broken else 0


def _verdict(result: Result) -> str:
    budget = result.budget
    if not result.figures:
        return "not measured, for want of a package (see docs/performance.md)"
    low, high = result.quartiles
    if budget.times_as_fast:
        meaning = f"times as fast as {result.rival}, budget {budget.times_as_fast:g}"
    else:
        meaning = f"times {result.rival}" if result.rival else f"{budget.unit}s"
        meaning += "" if budget.at_most is None else f", budget {budget.at_most:g}"
    sides = ", ".join(f"{name} {_amount(values, budget.unit)}" for name, values in result.samples.items())
    mark = "ok" if result.holds else "BROKEN"
    return f"{result.figure:.3g} ({low:.3g} to {high:.3g}) {meaning}: {mark}\n      {sides}"


def _amount(values: list[float], unit: str) -> str:
    value = statistics.median(values)
    if unit != "second":
        return f"{value:.4g} {unit}s"
    scale, name = next(
        (pair for pair in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")] if value >= pair[0]), (1e-9, "ns")
    )
    return f"{value / scale:.3g} {name}"


def _suite(results: list[Result]) -> pyperf.BenchmarkSuite:
    benchmarks = []
    for result in results:
        unit = "integer" if result.budget.unit == "instruction" else result.budget.unit
        for side, values in result.samples.items():
            metadata = {"name": f"{result.budget.name}: {side}", "unit": unit}
            positive = [max(value, sys.float_info.min) for value in values]  # pyperf refuses 0
            benchmarks.append(pyperf.Benchmark([pyperf.Run(positive, metadata=metadata)]))
    return pyperf.BenchmarkSuite(benchmarks)


if __name__ == "__main__":
    sys.exit(main())
