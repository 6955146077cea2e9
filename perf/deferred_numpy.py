"""The executor beside eager NumPy and numexpr."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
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
    feed, graph = _large()
    sides = {"executor": timed(lambda: graph.compute(feed))}
    if find_spec("numexpr"):
        import numexpr

        numexpr.set_num_threads(1)
        sides["numexpr"] = timed(lambda: numexpr.evaluate(TEN_OPS, feed))
    return sides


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


def _growth(phase: Callable[[int], Side]) -> dict[str, Side]:
    return {"1,000,000 ops": phase(1_000_000), "100,000 ops": phase(100_000)}


BUDGETS = [
    Budget("ten fused ops on 10 million floats", _fusion, ("NumPy",), times_as_fast=2),
    Budget("the same against numexpr on one thread", _fusion_and_numexpr, ("numexpr",), at_most=1),
    Budget("the same with the NaN check", _nan_check, ("unchecked",), at_most=1.5),
    Budget("1,000 prepared ops on small arrays", _small_arrays, ("NumPy",), at_most=1.5),
    # Linear growth gives 1 and quadratic growth 10. The larger graph also outgrows the CPU's caches.
    *(
        Budget(f"time for each op to {name}", partial(_growth, phase), ("100,000 ops",), at_most=2, rounds=3)
        for name, phase in [("build", _build), ("plan and run", _plan_and_run), ("run again", _run_again)]
    ),
]
