"""NumPy programs without the executor and with it. The executor and numexpr both use every core."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import executor

from .common import Work

type Race = tuple[Work, Work]  # the same work without the executor, and with it


def _uniform(count: int, *shape: int) -> list[Any]:
    return list(np.random.default_rng(0).uniform(0.5, 2, (count, *shape)))


def _plain_and_fused(function: Callable[..., Any], *arguments: Any) -> Race:
    return partial(function, *arguments), partial(executor.fuse(function), *arguments)


def _eager_and_graph(function: Callable[..., Any], **feed: Any) -> Race:
    graph = function(*map(executor.placeholder, feed))
    return partial(function, **feed), partial(graph.compute, feed)


def arithmetic() -> Race:
    def energy(m: Any, u: Any, v: Any) -> Any:
        return 0.5 * m * (u * u + v * v) + 9.81 * m * (u - v) / (m + 1) - 2 * v

    return _plain_and_fused(energy, *_uniform(3, 5_000_000))


def beside_numexpr() -> Race:
    import numexpr

    formula = "0.5 * m * (u * u + v * v) + 9.81 * m * (u - v) / (m + 1) - 2 * v"
    variables = dict(zip("muv", _uniform(3, 5_000_000), strict=True))
    _, fused = arithmetic()
    return partial(numexpr.evaluate, formula, variables), fused


def option_prices() -> Race:
    from scipy.special import ndtr

    def put(price: Any, strike: Any, term: Any) -> Any:
        spread = 0.25 * np.sqrt(term)
        upper = (np.log(price / strike) + 0.06 * term) / spread
        return strike * np.exp(-0.03 * term) * ndtr(spread - upper) - price * ndtr(-upper)

    return _plain_and_fused(put, *_uniform(3, 2_000_000))


def stencil() -> Race:
    def relax(grid: Any, source: Any) -> Any:
        grid = grid.copy()
        for _ in range(4):
            around = grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]
            grid[1:-1, 1:-1] = (around - 0.01 * source[1:-1, 1:-1]) / 4
        return grid

    return _plain_and_fused(relax, *_uniform(2, 2000, 2000))


def network() -> Race:
    def layer(x: Any, weights: Any) -> Any:
        hidden = x @ weights
        hidden = (hidden - hidden.mean(axis=1, keepdims=True)) / hidden.std(axis=1, keepdims=True)
        return np.maximum(hidden, 0) @ weights

    x, weights = _uniform(1, 4096, 256)[0], _uniform(1, 256, 256)[0]
    return _plain_and_fused(layer, x.astype("f4"), weights.astype("f4"))


def small_arrays() -> Race:
    def power_iteration(matrix: Any) -> Any:
        vector = matrix[0]
        for _ in range(500):
            vector = matrix @ vector
            vector = vector / np.sqrt(vector @ vector)
        return vector

    return _plain_and_fused(power_iteration, *_uniform(1, 100, 100))


def large_graph() -> Race:
    def ten_ops(a: Any, b: Any, c: Any) -> Any:
        return (a * b + c) * (a - c) / (b * b + 1.0) - 0.5 * a + b

    a, b, c = _uniform(3, 10_000_000)
    return _eager_and_graph(ten_ops, a=a, b=b, c=c)


def small_graph() -> Race:
    def chain(x: Any, y: Any) -> Any:
        for _ in range(250):
            x = np.tanh(x * y + y) - y
        return x

    x, y = _uniform(2, 8)
    return _eager_and_graph(chain, x=x, y=y)
