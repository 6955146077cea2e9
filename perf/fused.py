"""Whole NumPy programs under `executor.fuse`, beside the plain call and numexpr. Both use every core."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import executor

from .budget import Budget, Side, timed

type Program = tuple[Callable[..., Any], list[Any]]

_ENERGY = "0.5 * m * (u * u + v * v) + 9.81 * m * (u - v) / (m + 1) - 2 * v"  # for numexpr


def _uniform(count: int, *shape: int) -> list[Any]:
    return list(np.random.default_rng(0).uniform(0.5, 2, (count, *shape)))


def _arithmetic() -> Program:
    def energy(m: Any, u: Any, v: Any) -> Any:
        return 0.5 * m * (u * u + v * v) + 9.81 * m * (u - v) / (m + 1) - 2 * v

    return energy, _uniform(3, 5_000_000)


def _option_prices() -> Program:
    from scipy.special import ndtr

    def put(price: Any, strike: Any, term: Any) -> Any:
        spread = 0.25 * np.sqrt(term)
        upper = (np.log(price / strike) + 0.06 * term) / spread
        return strike * np.exp(-0.03 * term) * ndtr(spread - upper) - price * ndtr(-upper)

    return put, _uniform(3, 2_000_000)


def _stencil() -> Program:
    def relax(grid: Any, source: Any) -> Any:
        grid = grid.copy()
        for _ in range(4):
            around = grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]
            grid[1:-1, 1:-1] = (around - 0.01 * source[1:-1, 1:-1]) / 4
        return grid

    return relax, _uniform(2, 2000, 2000)


def _network() -> Program:
    def layer(x: Any, weights: Any) -> Any:
        hidden = x @ weights
        hidden = (hidden - hidden.mean(axis=1, keepdims=True)) / hidden.std(axis=1, keepdims=True)
        return np.maximum(hidden, 0) @ weights

    return layer, [_uniform(1, 4096, 256)[0].astype("f4"), _uniform(1, 256, 256)[0].astype("f4")]


def _small_arrays() -> Program:
    def power_iteration(matrix: Any) -> Any:
        vector = matrix[0]
        for _ in range(500):
            vector = matrix @ vector
            vector = vector / np.sqrt(vector @ vector)
        return vector

    return power_iteration, _uniform(1, 100, 100)


def _sides(program: Callable[[], Program]) -> dict[str, Side]:
    function, args = program()
    return {"fused": timed(partial(executor.fuse(function), *args)), "NumPy": timed(partial(function, *args))}


def _beside_numexpr() -> dict[str, Side]:
    import numexpr

    function, args = _arithmetic()
    variables = dict(zip("muv", args, strict=True))
    return {
        "fused": timed(partial(executor.fuse(function), *args)),
        "numexpr": timed(partial(numexpr.evaluate, _ENERGY, variables)),
    }


def _gain(name: str, program: Callable[[], Program], least: float, *needs: str) -> Budget:
    return Budget(f"fuse: {name}", partial(_sides, program), ("NumPy",), times_as_fast=least, needs=needs)


BUDGETS = [
    _gain("arithmetic ops", _arithmetic, 2.8),
    Budget("fuse: the same against numexpr", _beside_numexpr, ("numexpr",), at_most=1, needs=("numexpr",)),
    _gain("option prices", _option_prices, 1.5, "scipy"),
    _gain("a stencil", _stencil, 1.5),
    _gain("a network layer", _network, 0.9),
    _gain("small arrays", _small_arrays, 0.9),
]
