"""Runs a group of elementwise steps block by block, so that intermediates stay in the cache.

It changes nothing until it has succeeded. On any error, warning or suspect value it gives up, and the
steps run one by one on the whole arrays, which finds the op at fault just as eager code would.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

import tracer

from ..passes.program import Step
from .nan_check import is_finite
from .sweep import GiveUp, Shape, Sweep, Values, eagerly, kernel_of, operands_revealed_by

SMALLEST = 1 << 16  # elements; smaller arrays stay in the cache anyway

# What NumPy raises. Any other error, such as a signal handler's timeout, would not come again in a replay.
_REPLAYED = (GiveUp, ArithmeticError, MemoryError, TypeError, ValueError)


@dataclass(frozen=True)
class Group:
    steps: list[Step]
    inputs: dict[int, int]  # the slot of each outside argument, by its id
    outputs: dict[Step, int]
    freed: list[int]
    check: bool

    @staticmethod
    def may_be_large(arg: object) -> bool:
        return type(arg) is Step or (type(arg) is np.ndarray and arg.size >= SMALLEST)

    @staticmethod
    def vouches_for(steps: list[Step], inputs: list[Step]) -> bool:
        """Would a NaN or an infinity in any of these inputs make a checked group of these steps give up?"""
        revealed = {id(arg) for step in steps if step.checked for arg in operands_revealed_by(step)}
        return all(id(step) in revealed for step in inputs)

    def run(self, slots: list[Any], now: tracer.running) -> bool:
        values = {key: slots[slot] for key, slot in self.inputs.items()}
        if not all(map(is_plain, values.values())):
            return False
        if not run_in_blocks(self.steps, self.outputs, values, self.check, now):
            return False
        for slot in self.freed:
            slots[slot] = None
        for step, slot in self.outputs.items():
            slots[slot] = values[id(step)]
        return True


def is_plain(value: object) -> bool:
    """Subclasses, other layouts and other dtypes may take other loops, or give results in another order."""
    if type(value) is np.ndarray:
        return value.dtype.kind in "biufc" and value.flags.aligned and _is_in_row_order(value)
    return type(value) in (bool, int, float, complex) or (
        isinstance(value, np.generic) and value.dtype.kind in "biufc"
    )


def _is_in_row_order(array: Any) -> bool:
    if array.flags.c_contiguous:
        return True
    strides = [stride for stride, size in zip(array.strides, array.shape, strict=True) if size > 1]
    descends = all(outer > inner for outer, inner in pairwise([*strides, 0]))
    return descends and array.dtype.kind != "c"  # complex loops round otherwise for a strided operand


def raising_in_place_of_warnings() -> np.errstate:
    modes: Any = {kind: "ignore" if mode == "ignore" else "raise" for kind, mode in np.geterr().items()}
    return np.errstate(**modes)


def run_in_blocks(
    steps: list[Step], outputs: Collection[Step], values: Values, check: bool, now: tracer.running
) -> bool:
    """`values` has the steps' plain arguments. It gains the outputs."""
    try:
        with raising_in_place_of_warnings():
            _compute(steps, outputs, values, check, now)
    except _REPLAYED:
        return False
    return True


def _compute(
    group: list[Step], outputs: Collection[Step], values: Values, check: bool, now: tracer.running
) -> None:
    shapes = {key: getattr(value, "shape", ()) for key, value in values.items()}
    by_shape: dict[Shape, list[Step]] = {}
    for step in group:
        given = {shapes[id(arg)] for arg in step.args} - {()}
        shapes[id(step)] = given.pop() if len(given) == 1 else np.broadcast_shapes(*given)
        by_shape.setdefault(shapes[id(step)], []).append(step)
    if any(0 in shape for shape in by_shape):
        raise GiveUp
    # Broadcasting only grows a shape, so in this order each step follows its arguments.
    for shape in sorted(by_shape, key=lambda shape: (math.prod(shape), len(shape))):
        steps = by_shape[shape]
        if math.prod(shape) < SMALLEST:
            _compute_whole(steps, values, check, now)
            continue
        elsewhere = {id(arg) for step in group if shapes[id(step)] != shape for arg in step.args}
        kept = {step for step in steps if step in outputs or id(step) in elsewhere}
        Sweep(steps, kept, shape, values, check).run(now)


def _compute_whole(steps: list[Step], values: Values, check: bool, now: tracer.running) -> None:
    for step in steps:
        now.origin, now.label = step.origin, step.op.name
        if kernel_of(step).function is operator.invert and type(values[id(step.args[0])]) is bool:
            raise GiveUp  # Python warns of this, and not through np.errstate
        value = values[id(step)] = eagerly(step, values)
        if check and step.checked and not is_finite(np.asarray(value)):
            raise GiveUp
