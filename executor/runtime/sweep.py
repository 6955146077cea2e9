"""One pass in blocks over elementwise steps whose results have one shape."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

import tracer

from ..graph.nodes import Kernel
from ..passes.program import Step
from .callers import refusing_warnings
from .nan_check import is_finite
from .threads import most_threads, share

_BLOCK_BYTES = 1 << 17
_SHARED_BLOCK_BYTES = 1 << 19  # with smaller blocks, threads spend their time waiting for the GIL
_BYTES_FOR_A_THREAD = 1 << 23  # of all the steps' results: less work does not repay its start
_CACHE_LINE = 64
_LONG_ROW = 512  # elements
_DOT_PIECE = 8192  # OpenBLAS wakes its threads for a longer dot product

_ARITHMETIC = {np.add, np.subtract, np.multiply, np.divide}
# Exactly rounded, so their bits do not depend on which of NumPy's loops an overlap selects.
_IN_PLACE = _ARITHMETIC | {np.negative, np.absolute, np.square, np.sqrt}
# A NaN or an infinity in an operand always shows in the result, so checking the result is enough.
_KEEPS_NON_FINITE = _IN_PLACE | {np.positive, np.sin, np.cos, np.log, np.log1p, np.floor, np.ceil, np.rint}

type Shape = tuple[int, ...]
type Values = dict[int, Any]  # by the id of a step or a literal
type _Block = tuple[Any, ...]  # an index: numbers, and then one slice


class GiveUp(Exception):
    pass


class Sweep:
    """Adds the values of the `kept` steps to `values`. The blocks do not depend on the number of threads."""

    def __init__(self, steps: list[Step], kept: set[Step], shape: Shape, values: Values, check: bool):
        self._steps, self._kept = steps, kept
        members = set(map(id, steps))
        operands = {id(arg): values[id(arg)] for step in steps for arg in step.args if id(arg) not in members}
        self._lay_out(shape, operands)
        self._dtypes = self._result_dtypes()
        for step in kept:
            values[id(step)] = np.empty(shape, self._dtypes[step])
            self._whole[id(step)] = values[id(step)].reshape(self._shape)
        self._suspects = self._find_suspects() if check else set()
        self._code = [self._instruction(step) for step in steps]

    def run(self, now: tracer.running) -> None:
        itemsize = max(dtype.itemsize for dtype in self._dtypes.values())
        useful_threads = math.prod(self._shape) * itemsize * len(self._steps) // _BYTES_FOR_A_THREAD
        block_bytes = _SHARED_BLOCK_BYTES if useful_threads > 1 else _BLOCK_BYTES
        blocks, block_shape = _cut(self._shape, block_bytes // itemsize)
        modes, within = np.geterr(), now.within

        def work(mine: Iterator[_Block]) -> None:
            with np.errstate(**modes), tracer.running(None, "", within=within) as here:
                if self._has_long_rows():
                    np.setbufsize(_LONG_ROW)  # until `errstate` ends
                self._sweep(mine, block_shape, here)

        threads = max(min(useful_threads, len(blocks), most_threads()), 1)
        # Threads that wrote next to each other would each fault in, and clear, the same huge page.
        apart = math.ceil(len(blocks) / threads)
        spread = [block for start in range(apart) for block in blocks[start::apart]]
        if not share(work, spread, threads):
            raise GiveUp

    def _has_long_rows(self) -> bool:
        """NumPy copies rows that are shorter than its buffer, though long ones are faster where they lie."""
        is_dense = all(array.strides[-1] == array.itemsize for array in self._whole.values())
        return is_dense and len(self._shape) > 1 and self._shape[-1] >= _LONG_ROW

    def _sweep(self, blocks: Iterator[_Block], block_shape: Shape, now: tracer.running) -> None:
        buffers = self._assign_buffers(block_shape)
        for block in blocks:
            values = self._fixed | buffers
            rows = block[-1].stop - block[-1].start
            if rows < block_shape[0]:
                values |= {key: buffer[:rows] for key, buffer in buffers.items()}
            for key, array in self._whole.items():
                values[key] = array[block]
            if not _run_block(self._code, values, now, _block_is_finite):
                raise GiveUp

    def _lay_out(self, shape: Shape, operands: Values) -> None:
        """Sorts the operands into those that are cut into blocks, and those that each block gets whole."""
        size = math.prod(shape)
        self._fixed = {key: value for key, value in operands.items() if not getattr(value, "ndim", 0)}
        arrays = {key: value for key, value in operands.items() if key not in self._fixed}
        if all(array.size in (1, size) and array.flags.c_contiguous for array in arrays.values()):
            self._shape: Shape = (size,)
            self._fixed |= {key: array.reshape(1) for key, array in arrays.items() if array.size == 1}
            self._whole = {key: array.reshape(size) for key, array in arrays.items() if array.size == size}
        elif any(_depends_on_loop(step, operands, size) for step in self._steps):
            raise GiveUp
        else:
            self._shape = shape
            self._whole = {key: _spread(array, shape) for key, array in arrays.items()}

    def _instruction(self, step: Step) -> tuple[Any, ...]:
        """A plain tuple, for speed. `_run_block` names its fields."""
        keys = [self._operand(step, arg) for arg in step.args]
        getter = operator.itemgetter(*keys, id(step))
        return step.origin, step.op.name, _into(step), getter, id(step), step in self._suspects

    def _operand(self, step: Step, arg: object) -> int:
        dtype = self._dtypes[step]
        if type(arg) not in (int, float) or dtype.kind != "f" or kernel_of(step).ufunc not in _ARITHMETIC:
            return id(arg)
        converted = np.asarray(arg, dtype)  # as NumPy would do again for each block
        self._fixed[id(converted)] = converted
        return id(converted)

    def _result_dtypes(self) -> dict[Step, np.dtype[Any]]:
        """NumPy's own answer, from a trial on no rows."""
        trial = self._fixed | {key: array[:0] for key, array in self._whole.items()}
        for step in self._steps:
            trial[id(step)] = eagerly(step, trial)
        return {step: trial[id(step)].dtype for step in self._steps}

    def _assign_buffers(self, block_shape: Shape) -> Values:
        last_user = {id(arg): step for step in self._steps for arg in step.args}
        buffers: Values = {}
        spare: dict[np.dtype[Any], list[Any]] = {}
        for step in self._steps:
            dtype = self._dtypes[step]
            keys = dict.fromkeys(map(id, step.args))
            dying = [buffers[key] for key in keys if key in buffers and last_user[key] is step]
            in_place = kernel_of(step).ufunc in _IN_PLACE and dtype.kind != "c"
            while in_place and dying:
                spare.setdefault(dying[-1].dtype, []).append(dying.pop())
            if step not in self._kept:
                if spare.get(dtype):
                    buffers[id(step)] = spare[dtype].pop()
                else:
                    buffers[id(step)] = _aligned(block_shape, dtype)
            for buffer in dying:
                spare.setdefault(buffer.dtype, []).append(buffer)
        return buffers

    def _find_suspects(self) -> set[Step]:
        """The results to check: those that no later checked step would reveal."""
        checked = [step for step in self._steps if step.checked and self._dtypes[step].kind in "fc"]
        revealed = {id(arg) for step in checked for arg in operands_revealed_by(step)}
        return {step for step in checked if id(step) not in revealed}


@refusing_warnings
def _run_block(code: list[tuple[Any, ...]], values: Values, now: tracer.running, passes: Any) -> bool:
    for now.origin, now.label, ufunc, operands_and_out, out, is_suspect in code:
        ufunc(*operands_and_out(values))
        if is_suspect and not passes(values[out]):
            return False
    return True


def _cut(shape: Shape, most: int) -> tuple[list[_Block], Shape]:
    """Blocks of about `most` elements, and the shape of a full one."""
    axis = 0
    while math.prod(shape[axis + 1 :]) > most:
        axis += 1
    length, row = shape[axis], shape[axis + 1 :]
    rows = min(most // math.prod(row), length)
    while math.prod(row) == 1 and length % rows == 1:
        rows += _CACHE_LINE  # a block of one element would hide from power what is broadcast
    slices = [slice(start, min(start + rows, length)) for start in range(0, length, rows)]
    return list(product(*map(range, shape[:axis]), slices)), (rows, *row)


def _spread(array: Any, shape: Shape) -> Any:
    if array.shape == shape:
        return array
    return np.broadcast_to(array, shape)


def _depends_on_loop(step: Step, operands: Values, size: int) -> bool:
    """Whether blocks of rows could change the bits, by changing the inner loops that NumPy runs."""
    ufunc = kernel_of(step).ufunc
    if ufunc is np.power:  # it has shortcuts for an exponent that stays the same along a loop
        given = [operands[id(arg)] for arg in step.args if id(arg) in operands]
        return any(np.ndim(value) and value.size != size for value in given)
    return ufunc in (np.fmax, np.fmin)  # the end of a loop picks the other of 0.0 and -0.0


def operands_revealed_by(step: Step) -> Iterator[Any]:
    ufunc = kernel_of(step).ufunc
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


def kernel_of(step: Step) -> Kernel:
    assert isinstance(step.op, Kernel)
    return step.op


def eagerly(step: Step, values: Values) -> Any:
    function = kernel_of(step).function
    assert function is not None
    return function(*[values[id(arg)] for arg in step.args])


def _into(step: Step) -> Any:
    """The step as a function whose last argument is its `out`."""
    kernel = kernel_of(step)
    if kernel.ufunc in (np.maximum, np.minimum):  # which take it only by name
        return lambda a, b, out: kernel.ufunc(a, b, out=out)
    # For some exponents `**` takes another ufunc than power, with other bits.
    if kernel.key in ("operator.pow", "update.pow"):
        return _raise_into
    return kernel.ufunc


def _raise_into(base: Any, exponent: Any, out: Any) -> None:
    if type(exponent) is int and exponent == 2 and base.dtype.kind == "f":
        np.square(base, out=out)
    else:
        out[...] = base**exponent


def _aligned(shape: Shape, dtype: np.dtype[Any]) -> Any:
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = -raw.__array_interface__["data"][0] % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)
