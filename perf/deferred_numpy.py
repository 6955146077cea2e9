"""The executor beside eager NumPy and numexpr."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import executor

from .budget import Budget, Side, timed

TEN_OPS = "(a * b + c) * (a - c) / (b * b + 1.0) - 0.5 * a + b"


def _large() -> tuple[dict[str, Any], executor.Array]:
    random = np.random.default_rng(0)
    feed = {name: random.random(10_000_000) for name in "abc"}
    return feed, eval(TEN_OPS, {name: executor.placeholder(name) for name in feed})


def _fusion() -> dict[str, Side]:
    feed, graph = _large()
    code = compile(TEN_OPS, "<ten ops>", "eval")
    return {"executor": timed(lambda: graph.compute(feed)), "NumPy": timed(lambda: eval(code, {}, feed))}


def _fusion_and_numexpr() -> dict[str, Side]:
    import numexpr

    feed, graph = _large()
    return {
        "executor": timed(lambda: graph.compute(feed)),
        "numexpr": timed(lambda: numexpr.evaluate(TEN_OPS, feed)),
    }


def _nan_check() -> dict[str, Side]:
    feed, graph = _large()
    return {
        "checked": timed(lambda: graph.compute(feed, check_nan_inf=True)),
        "unchecked": timed(lambda: graph.compute(feed)),
    }


def chain(x: Any, y: Any, ops: int) -> Any:
    for _ in range(ops // 4):
        x = np.tanh(x * y + y) - y
    return x


def _small_arrays() -> dict[str, Side]:
    feed = {"x": np.linspace(0, 1, 8), "y": np.linspace(1, 2, 8)}
    graph = chain(executor.placeholder("x"), executor.placeholder("y"), 1000)
    return {
        "executor": timed(lambda: [graph.compute(feed) for _ in range(50)], 50),
        "NumPy": timed(lambda: [chain(feed["x"], feed["y"], 1000) for _ in range(50)], 50),
    }


def _built(ops: int) -> Any:
    return chain(executor.asarray(np.ones(4)), executor.asarray(np.ones(4)), ops)


def _build(ops: int) -> Side:
    return timed(lambda: _built(ops), ops)


def _plan_and_run(ops: int) -> Side:
    return lambda: timed(_built(ops).compute, ops)()


def _run_again(ops: int) -> Side:
    return timed(_built(ops).compute, ops)  # the first sample, which plans, is a warm-up


def _growth_sides(phase: Callable[[int], Side], ops: int) -> dict[str, Side]:
    return {f"{ops * 10:,} ops": phase(ops * 10), f"{ops:,} ops": phase(ops)}


def _growth(action: str, phase: Callable[[int], Side]) -> Budget:
    """Linear growth gives 1 and quadratic growth 10. The larger graph also outgrows the CPU's caches."""
    name = f"time for each op to {action}"
    smaller = Budget(f"{name}, in small graphs", partial(_growth_sides, phase, 1000), ("1,000 ops",))
    sides = partial(_growth_sides, phase, 100_000)
    return Budget(name, sides, ("100,000 ops",), at_most=2, rounds=3, smaller=smaller)


BUDGETS = [
    Budget("ten fused ops on 10 million floats", _fusion, ("NumPy",), times_as_fast=2),
    Budget(
        "the same against numexpr",
        _fusion_and_numexpr,
        ("numexpr",),
        at_most=1,
        needs=("numexpr",),
    ),
    Budget("the same with the NaN check", _nan_check, ("unchecked",), at_most=1.5),
    Budget("1,000 prepared ops on small arrays", _small_arrays, ("NumPy",), at_most=1.5),
    _growth("build", _build),
    _growth("plan and run", _plan_and_run),
    _growth("run again", _run_again),
]
