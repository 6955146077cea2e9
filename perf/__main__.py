"""Measures each budget and prints its figure beside its limit.

Exits with 1 if a budget is broken or its benchmark crashes, and with 2 if a package is missing.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from .budget import Budget
from .capture_grid import GridBudget
from .chart import draw
from .measure import GridResult, Result, all_budgets, count_instructions, measure, measure_grid
from .report import describe, write_json


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    chosen = [budget for budget in all_budgets() if _is_chosen(budget, options)]
    if not chosen:
        parser.error("these words and options leave no budget to measure")
    if options.smoke:
        chosen = [_smallest(budget) for budget in chosen]
    if options.json and not find_spec("pyperf"):
        parser.error("--json needs pyperf, which is not installed")

    budgets = []
    for budget in chosen:
        missing = [package for package in budget.needs if not find_spec(package)]
        if missing:
            print(f"{budget.name}: not measured, for want of {', '.join(missing)}", file=sys.stderr)
        else:
            budgets.append(budget)
    skipped = len(chosen) - len(budgets)
    if skipped and not options.skip_missing:
        print("Install what is missing, or pass --skip-missing or --without WORD.", file=sys.stderr)
        return 2

    print(f"Python {sys.version.split()[0]}, {_version_and_core()}; figures are medians, with quartiles")
    results = []
    for number, budget in enumerate(budgets, 1):
        print(f"[{number}/{len(budgets)}] {budget.name}: ", end="", flush=True)
        try:
            result = _run(budget, options)
        except subprocess.CalledProcessError as error:
            print(f"CRASHED with status {error.returncode}")
        else:
            print(describe(result, judge=not options.smoke))
            results.append(result)
    if options.json and results:
        write_json(results, options.json)
    if options.chart:
        ratios = [result for result in results if isinstance(result, Result)]
        Path(options.chart).write_text(draw(ratios), encoding="utf-8")

    crashed = len(budgets) - len(results)
    if options.smoke:
        print(f"{len(results)} ran, {crashed} crashed, {skipped} not measured")
        return int(crashed > 0)
    broken = sum(not result.holds for result in results)
    print(f"{len(results) - broken} hold, {broken} broken, {crashed} crashed, {skipped} not measured")
    return int(broken + crashed > 0)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m perf", description=__doc__)
    add = parser.add_argument
    add("words", nargs="*", help="run only the budgets whose names hold one of these")
    add("--without", metavar="WORD", action="append", default=[], help="leave out budgets with this word")
    add("--skip-missing", action="store_true", help="leave out budgets whose peer or engine is missing")
    add("--quick", action="store_true", help="take a third of the samples")
    add("--smoke", action="store_true", help="run one round to see that nothing crashes; judge no figure")
    add("--json", metavar="FILE", help="write all samples in pyperf's format")
    add("--chart", metavar="FILE", help="draw the results as SVG")
    add("--instructions", action="store_true", help="count with valgrind, in place of timing")
    return parser


def _is_chosen(budget: Budget | GridBudget, options: argparse.Namespace) -> bool:
    if options.instructions and not budget.countable:
        return False
    if any(word in budget.name for word in options.without):
        return False
    return not options.words or any(word in budget.name for word in options.words)


def _smallest(budget: Budget | GridBudget) -> Budget | GridBudget:
    if isinstance(budget, Budget) and budget.smaller:
        return budget.smaller
    return budget


def _version_and_core() -> str:
    return subprocess.check_output([sys.executable, "-m", "tracer", "--version"], text=True).strip()


def _run(budget: Budget | GridBudget, options: argparse.Namespace) -> Result | GridResult:
    rounds = budget.rounds
    if options.smoke:
        rounds = 1
    elif options.quick:
        rounds = max(1, rounds // 3)
    if isinstance(budget, GridBudget):
        return measure_grid(budget, rounds)
    if options.instructions:
        return count_instructions(budget)
    if options.smoke:
        return measure(budget, rounds, warm_ups=0)
    return measure(budget, rounds, budget.warm_ups)


if __name__ == "__main__":
    sys.exit(main())
