"""How `python -m perf` judges and exits. Nothing here is timed: the budgets' samples are constants."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from perf import capture_grid
from perf.capture_grid import Cell
from perf.measure import GridResult

ROOT = Path(__file__).parent.parent
TOY_BUDGETS = """
from .budget import Budget

def toy(name, ours):
    return Budget(name, lambda: {"ours": ours, "peer": lambda: 1.0}, ("peer",), at_most=2)

BUDGETS += [toy("toy holds", lambda: 2.0), toy("toy breaks", lambda: 2.1), toy("toy raises", lambda: 1 / 0)]
"""
HIDE_PACKAGES = """
import sys
sys.modules.update(dict.fromkeys(["jax", "numexpr", "torch", "polars"]))
"""


@pytest.fixture(scope="module")
def run_perf(tmp_path_factory):
    """Runs a copy of the suite that has three more budgets and cannot find its peers."""
    folder = tmp_path_factory.mktemp("suite")
    shutil.copytree(ROOT / "perf", folder / "perf", ignore=shutil.ignore_patterns("__pycache__", "results"))
    for name, addition in [("__init__.py", HIDE_PACKAGES), ("workloads.py", TOY_BUDGETS)]:
        with open(folder / "perf" / name, "a", encoding="utf-8") as module:
            module.write(addition)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])}

    def run(*words):
        command = [sys.executable, "-m", "perf", *words]
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("mode", [[], ["--smoke"]])
def test_missing_packages_are_named_and_fail_before_anything_runs(run_perf, mode):
    done = run_perf("toy holds", "capture", "numexpr", "PyTorch", "Polars", *mode)
    assert done.returncode == 2
    for package in ["jax", "numexpr", "torch", "polars"]:
        assert f"for want of {package}" in done.stderr
    assert done.stdout == ""


def test_skip_missing_measures_the_rest(run_perf):
    done = run_perf("toy holds", "capture", "--skip-missing")
    assert done.returncode == 0
    assert "for want of jax" in done.stderr
    assert "1 hold, 0 broken, 0 crashed, 1 not measured" in done.stdout


def test_a_broken_budget_fails(run_perf):
    done = run_perf("toy breaks")
    assert done.returncode == 1
    assert "times peer, budget 2: BROKEN" in done.stdout


def test_smoke_judges_no_figure_and_needs_no_package_for_what_is_left_out(run_perf):
    done = run_perf("toy breaks", "PyTorch", "--smoke", "--without", "PyTorch")
    assert done.returncode == 0
    assert "1 ran, 0 crashed, 0 not measured" in done.stdout


@pytest.mark.parametrize("mode", [[], ["--smoke"]])
def test_a_crash_fails(run_perf, mode):
    done = run_perf("toy raises", *mode)
    assert done.returncode == 1
    assert "toy raises: CRASHED" in done.stdout
    assert "ZeroDivisionError" in done.stderr


@pytest.mark.parametrize(
    ("ratios", "holds"),
    [
        ([7, 7, 7], True),
        ([5, 5, 5], False),  # the mean is too low
        ([30, 30, 1.9], False),  # the worst cell is too low
        ([1e6, 2.5, 2.5], False),  # one cell cannot carry the mean
    ],
)
def test_the_grid_must_meet_both_limits(ratios, holds):
    (budget,) = capture_grid.BUDGETS
    cells = [Cell("one line", 12, ours=[1.0], jax=[ratio]) for ratio in ratios]
    assert GridResult(budget, cells).holds is holds
