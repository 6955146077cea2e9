"""Runs a group of elementwise steps block by block, so that intermediates stay in the cache.

It changes nothing until it has succeeded. On any error, warning or suspect value it gives up, and the
steps run one by one on the whole arrays, which finds the op at fault just as eager code would.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import tracer

from ..graph.nodes import Kernel
from ..passes.program import Step
from .nan_check import is_finite

SMALLEST = 1 << 16  # elements; smaller arrays stay in the cache anyway
_BLOCK_BYTES = 1 << 17
_CACHE_LINE = 64
_DOT_PIECE = 8192  # OpenBLAS wakes its threads for a longer dot product

_ARITHMETIC = {np.add, np.subtract, np.multiply, np.divide}
# Exactly rounded, so their bits do not depend on which of NumPy's loops an overlap selects.
_IN_PLACE = _ARITHMETIC | {np.negative, np.absolute, np.square, np.sqrt}
# A NaN or an infinity in an operand always shows in the result, so checking the result is enough.
_KEEPS_NON_FINITE = _IN_PLACE | {np.positive, np.sin, np.cos, np.log, np.log1p, np.floor, np.ceil, np.rint}

type _Shape = tuple[int, ...]


class _GiveUp(Exception):
    pass


# What NumPy raises. Any other error, such as a signal handler's timeout, would not come again in a replay.
_REPLAYED = (_GiveUp, ArithmeticError, MemoryError, TypeError, ValueError)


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
        revealed = {id(arg) for step in steps if step.checked for arg in _operands_revealed_by(step)}
        return all(id(step) in revealed for step in inputs)

    def run(self, slots: list[Any], now: tracer.running) -> bool:
        values = {key: slots[slot] for key, slot in self.inputs.items()}
        if not all(map(_is_plain, values.values())):
            return False
        strict: Any = {kind: "ignore" if mode == "ignore" else "raise" for kind, mode in np.geterr().items()}
        try:
            with np.errstate(**strict):
                self._compute(values, now)
        except _REPLAYED:
            return False
        for slot in self.freed:
            slots[slot] = None
        for step, slot in self.outputs.items():
            slots[slot] = values[id(step)]
        return True

    def _compute(self, values: dict[int, Any], now: tracer.running) -> None:
        shapes = {key: np.shape(value) for key, value in values.items()}
        by_shape: dict[_Shape, list[Step]] = {}
        for step in self.steps:
            first, last = shapes[id(step.args[0])], shapes[id(step.args[-1])]
            if first == last or not last:
                shapes[id(step)] = first
            else:
                shapes[id(step)] = np.broadcast_shapes(first, last)
            by_shape.setdefault(shapes[id(step)], []).append(step)
        if any(0 in shape for shape in by_shape):
            raise _GiveUp
        # Broadcasting only grows a shape, so in this order each step follows its arguments.
        for shape in sorted(by_shape, key=lambda shape: (math.prod(shape), len(shape))):
            steps = by_shape[shape]
            if math.prod(shape) >= SMALLEST:
                elsewhere = {id(a) for s in self.steps if shapes[id(s)] != shape for a in s.args}
                kept = {step for step in steps if step in self.outputs or id(step) in elsewhere}
                _Sweep(steps, kept, shape, values, self.check).run(now)
                continue
            for step in steps:
                now.origin, now.label = step.origin, step.op.name
                if _kernel(step).function is operator.invert and type(values[id(step.args[0])]) is bool:
                    raise _GiveUp  # Python warns of this, and not through np.errstate
                value = values[id(step)] = _eagerly(step, values)
                if self.check and step.checked and not is_finite(np.asarray(value)):
                    raise _GiveUp


class _Sweep:
    """One pass over the steps of one shape. Adds the values of the `kept` ones to `values`."""

    def __init__(
        self, steps: list[Step], kept: set[Step], shape: _Shape, values: dict[int, Any], check: bool
    ):
        self._steps = steps
        operands = {id(arg): values[id(arg)] for step in steps for arg in step.args if id(arg) in values}
        size = math.prod(shape)
        flat = all(np.size(value) in (1, size) for value in operands.values())
        if not flat and any(_depends_on_loop(step, operands, size) for step in steps):
            raise _GiveUp
        self._shape = shape
        if flat:
            self._shape = (size,)
            operands = {
                key: value.reshape(-1) if np.ndim(value) else value for key, value in operands.items()
            }

        self._whole = {key: value for key, value in operands.items() if self._spans_rows(value)}
        self._fixed = {key: value for key, value in operands.items() if key not in self._whole}
        self._dtypes = self._result_dtypes()
        for step in kept:
            values[id(step)] = np.empty(shape, self._dtypes[step])
            self._whole[id(step)] = values[id(step)].reshape(self._shape)
        row_bytes = math.prod(self._shape[1:]) * max(dtype.itemsize for dtype in self._dtypes.values())
        self._rows = max(1, _BLOCK_BYTES // row_bytes)
        while flat and size % self._rows == 1:
            self._rows += _CACHE_LINE  # a block of one element would hide from power what is broadcast
        self._buffers = self._assign_buffers(kept)
        self._suspects = self._find_suspects() if check else set()

    def run(self, now: tracer.running) -> None:
        code = [self._instruction(step) for step in self._steps]
        blocks = self._fixed | self._buffers
        whole, length = self._whole.items(), self._shape[0]
        for start in range(0, length, self._rows):
            stop = start + self._rows
            for key, array in whole:
                blocks[key] = array[start:stop]
            if stop > length:
                blocks |= {key: buffer[: length - start] for key, buffer in self._buffers.items()}
            for now.origin, now.label, ufunc, a, b, out, suspect in code:
                if b:
                    ufunc(blocks[a], blocks[b], blocks[out])
                else:
                    ufunc(blocks[a], blocks[out])
                if suspect and not _block_is_finite(blocks[out]):
                    raise _GiveUp

    def _instruction(self, step: Step) -> tuple[Any, ...]:
        """A plain tuple, for speed. `run` names its fields."""
        a, b, *_ = *(self._operand(step, arg) for arg in step.args), 0  # b is 0 for one operand
        return step.origin, step.op.name, _into(step), a, b, id(step), step in self._suspects

    def _operand(self, step: Step, arg: object) -> int:
        dtype = self._dtypes[step]
        if type(arg) not in (int, float) or dtype.kind != "f" or _kernel(step).ufunc not in _ARITHMETIC:
            return id(arg)
        converted = np.asarray(arg, dtype)  # as NumPy would do again for each block
        self._fixed[id(converted)] = converted
        return id(converted)

    def _spans_rows(self, value: Any) -> bool:
        return np.ndim(value) == len(self._shape) and len(value) == self._shape[0]

    def _result_dtypes(self) -> dict[Step, np.dtype[Any]]:
        """NumPy's own answer, from a trial on no rows."""
        trial = self._fixed | {key: array[:0] for key, array in self._whole.items()}
        for step in self._steps:
            trial[id(step)] = _eagerly(step, trial)
        return {step: trial[id(step)].dtype for step in self._steps}

    def _assign_buffers(self, kept: set[Step]) -> dict[int, Any]:
        last_user = {id(arg): step for step in self._steps for arg in step.args}
        buffers: dict[int, Any] = {}
        spare: dict[np.dtype[Any], list[Any]] = {}
        for step in self._steps:
            dtype = self._dtypes[step]
            keys = dict.fromkeys(map(id, step.args))
            dying = [buffers[key] for key in keys if key in buffers and last_user[key] is step]
            in_place = _kernel(step).ufunc in _IN_PLACE and dtype.kind != "c"
            while in_place and dying:
                spare.setdefault(dying[-1].dtype, []).append(dying.pop())
            if step not in kept:
                if spare.get(dtype):
                    buffers[id(step)] = spare[dtype].pop()
                else:
                    buffers[id(step)] = _aligned((self._rows, *self._shape[1:]), dtype)
            for buffer in dying:
                spare.setdefault(buffer.dtype, []).append(buffer)
        return buffers

    def _find_suspects(self) -> set[Step]:
        """The results to check: those that no later checked step would reveal."""
        checked = [step for step in self._steps if step.checked and self._dtypes[step].kind in "fc"]
        revealed = {id(arg) for step in checked for arg in _operands_revealed_by(step)}
        return {step for step in checked if id(step) not in revealed}


def _depends_on_loop(step: Step, operands: dict[int, Any], size: int) -> bool:
    """Whether blocks of rows could change the bits, by changing the inner loops that NumPy runs."""
    ufunc = _kernel(step).ufunc
    if ufunc is np.power:  # it has shortcuts for an exponent that stays the same along a loop
        return any(np.size(operands[id(arg)]) not in (1, size) for arg in step.args if id(arg) in operands)
    return ufunc in (np.fmax, np.fmin)  # the end of a loop picks the other of 0.0 and -0.0


def _operands_revealed_by(step: Step) -> Iterator[Any]:
    ufunc = _kernel(step).ufunc
    if ufunc is np.divide:
        yield from step.args[:1]  # an infinite divisor gives zero
    elif ufunc in _KEEPS_NON_FINITE:
        yield from step.args


def _block_is_finite(block: Any) -> bool:
    if block.dtype.char != "d":
        return is_finite(block)
    flat = block.reshape(-1)
    for start in range(0, len(flat), _DOT_PIECE):
        piece = flat[start : start + _DOT_PIECE]
        if not math.isfinite(piece.dot(piece)):
            return is_finite(block)
    return True


def _kernel(step: Step) -> Kernel:
    assert isinstance(step.op, Kernel)
    return step.op


def _eagerly(step: Step, values: dict[int, Any]) -> Any:
    function = _kernel(step).function
    assert function is not None
    return function(*[values[id(arg)] for arg in step.args])


def _into(step: Step) -> Any:
    """The step as a function whose last argument is its `out`."""
    kernel = _kernel(step)
    if kernel.ufunc in (np.maximum, np.minimum):  # which take it only by name
        return lambda a, b, out: kernel.ufunc(a, b, out=out)
    # For some exponents `**` takes another ufunc than power, with other bits.
    if kernel.function is operator.pow:
        return _raise_into
    return kernel.ufunc


def _raise_into(base: Any, exponent: Any, out: Any) -> None:
    if type(exponent) is int and exponent == 2 and base.dtype.kind == "f":
        np.square(base, out=out)
    else:
        out[...] = base**exponent


def _is_plain(value: object) -> bool:
    """Subclasses, other layouts and other dtypes may take other loops, or give results in another order."""
    if type(value) is np.ndarray:
        return value.dtype.kind in "biufc" and value.flags.c_contiguous and value.flags.aligned
    return type(value) in (bool, int, float, complex) or (
        isinstance(value, np.generic) and value.dtype.kind in "biufc"
    )


def _aligned(shape: _Shape, dtype: np.dtype[Any]) -> Any:
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)
