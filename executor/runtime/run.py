"""run(): plans a graph once, and executes it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

import tracer

from ..graph.handle import Handle, is_deferred
from ..graph.trees import Static, flatten, unflatten
from ..passes.exposure import memory_owner
from ..passes.fed_numbers import PYTHON_NUMBERS
from ..passes.lowering import Lowering
from ..passes.pipeline import prepare
from .execute import execute
from .feed import by_name, input_values, refuse_unknown_names
from .nan_check import without_warnings
from .plan import Plan, make_plan

_MOST_PLANS = 16  # for each Array


class _Prepared(NamedTuple):
    plan: Plan
    feedable: dict[str, tracer.Origin | None]
    body_memory: set[int]


def run(
    outputs: Any,
    feed: Mapping[Any, Any] | None = None,
    *,
    inline: bool = True,
    optimize: bool = True,
    check_nan_inf: bool | None = None,
) -> Any:
    """Computes an Array, or nested lists, tuples and dicts of them.

    `feed` gives each placeholder its value and each interface its function, by name.
    `check_nan_inf` defaults to the tracer's option of that name.
    """
    feed = {} if feed is None else by_name(feed)
    arrays: list[Handle] = []
    structure = flatten(outputs, is_deferred, arrays)
    if isinstance(structure, Static):
        raise TypeError(f"run takes an Array, or a list, tuple or dict of them, not {type(outputs).__name__}")
    if not arrays:
        return outputs
    if check_nan_inf is None:
        check = tracer.options().check_nan_inf
    else:
        check = bool(check_nan_inf)
    plan, feedable, body_memory = _prepared(arrays, feed, inline, optimize, check)
    inputs = input_values(plan, feed)
    refuse_unknown_names(feed, feedable, arrays[0].__tracer_origin__)
    if check:
        with without_warnings():
            values = execute(plan, inputs)
    else:
        values = execute(plan, inputs)
    if body_memory:
        # A body's ndarrays are made only once, so a write through a view of one would change later runs.
        for index, value in enumerate(values):
            if isinstance(value, np.ndarray) and memory_owner(value) in body_memory:
                values[index] = value.copy(order="K")
    return unflatten(structure, iter(values))


def _prepared(
    arrays: list[Handle], feed: Mapping[str, Any], inline: bool, optimize: bool, check: bool
) -> _Prepared:
    callees = {name: value for name, value in feed.items() if callable(value)}
    orders = [array._node.order for array in arrays]
    numbers = tuple([name for name, value in feed.items() if type(value) in PYTHON_NUMBERS])
    key = (
        inline,
        optimize,
        check,
        numbers,
        *orders,
        *[(name, Static(callee)) for name, callee in callees.items()],
    )
    # Kept on a handle, not a node, so that a plan is freed when the program drops its output.
    newest = arrays[orders.index(max(orders))]
    plans: dict[object, _Prepared] = newest._plans or {}
    if key not in plans:
        lowering = Lowering(callees)
        program = prepare(
            lowering.program([array._node for array in arrays]),
            fed_numbers=numbers,
            inline=inline,
            optimize=optimize,
        )
        kept = list(plans.items())[1 - _MOST_PLANS :]
        plans = newest._plans = dict(
            [*kept, (key, _Prepared(make_plan(program, check, {}), lowering.feedable, lowering.body_memory))]
        )
    return plans[key]
