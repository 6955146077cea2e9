"""Watched: a view of a large array, through which NumPy hands its calls to `fuse`."""

from __future__ import annotations

import operator
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np
from numpy import ndarray

from ..graph.nodes import current_scope
from ..numpy_ops.catalog import KERNELS
from ..runtime.blocks import is_plain
from ..runtime.callers import GENERAL, OF_TEMPORARIES, caller_in, drop_caller_frames
from .batch import Batch, Due, Failure
from .checked import call_checked
from .lookahead import waits
from .reading import Kind, Place, place_of

LARGE = 1 << 18  # elements; on fewer, fusing saves less than it costs
LEAST_WORK = 1 << 24  # bytes of results, over all ops of a batch, that pay for making it

_NO_MEMORY = bytes(16)
_OPERATORS = {kernel.ufunc: kernel.function for key, kernel in KERNELS.items() if key.startswith("operator.")}
_OPERATORS[np.matmul] = operator.matmul


class Call:
    """One call of a fused function."""

    def __init__(self, checks: bool) -> None:
        self.checks = checks  # for NaN and infinity: then every array is watched, and no op waits
        self.smallest = 0 if checks else LARGE
        self.batch: Batch | None = None
        self.failure: Failure | None = None

    def finish_batch(self, used_up_to: int) -> None:
        batch, self.batch = self.batch, None
        if batch is not None:
            try:
                batch.run(used_up_to)
            finally:
                self.failure = batch.failure or self.failure


class _Thread(threading.local):
    call: Call | None = None


this_thread = _Thread()


class Watched(ndarray):
    """It has all its values whenever code can look at it: see lookahead.py."""

    _original: Any = None  # the array that it views, if `watched` made it
    _due: Due | None = None

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        call, frame = this_thread.call, sys._getframe(1)
        if call is None or method != "__call__":
            return _at_once(frame, getattr(ufunc, method), inputs, kwargs)
        place = None if kwargs else place_of(frame.f_code, frame.f_lasti)
        if place is not None and not call.checks:
            result = _fused(call, frame, place, ufunc, inputs)
            if result is not None:
                return result
        if call.batch is not None and call.batch.is_continued_by(frame):
            call.finish_batch(used_up_to=frame.f_lasti - 1)
        if place is not None and place.term.kind is Kind.OPERATOR and _is_operator_special(ufunc, inputs):
            return _as_operator(frame, place, _OPERATORS[ufunc], inputs)
        return _at_once(frame, ufunc, inputs, kwargs)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        if not _holds_watched([*args, *kwargs.values()]):  # as in a deque, or `like=`
            return super().__array_function__(function, types, args, kwargs)
        return _at_once(sys._getframe(1), function, args, kwargs)

    def __getitem__(self, index: Any) -> Any:
        item = ndarray.__getitem__(self, index)
        if type(item) is Watched and item.size < LARGE:
            return watched(item.view(ndarray))
        return item

    def __iter__(self) -> Iterator[Any]:
        rows: Iterator[Any] = iter(plain(self))
        if self.ndim == 1:
            return rows
        return map(watched, rows)

    def __repr__(self) -> str:
        array = plain(self)
        return "<an intermediate that was fused away>" if array is None else repr(array)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return plain(self).__reduce_ex__(protocol)


def watched(value: Any) -> Any:
    """Complex arrays are left alone: their bits depend on whether NumPy reuses a temporary."""
    call = this_thread.call
    if type(value) is not ndarray or call is None or value.size < call.smallest:
        return value
    if value.dtype.kind not in ("biufc" if call.checks else "biuf"):
        return value
    view = value.view(Watched)
    view._original = value
    return view


def plain(array: Watched) -> Any:
    due, original = array._due, array._original
    if due is not None and due.batch is not None:
        due.batch.run()
    if original is None:
        return array.view(ndarray) if due is None else due.value
    if original.strides == array.strides and original.shape == array.shape and original.dtype == array.dtype:
        return original
    return array.view(ndarray)


def _fused(call: Call, frame: FrameType, place: Place, ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Any:
    """The result of an elementwise op that joins a batch, or None if it cannot."""
    batch = call.batch
    if batch is None or not batch.is_continued_by(frame):
        if _bytes_of_largest(inputs) * place.ops_ahead < LEAST_WORK:
            return None
        batch = Batch(frame, waits(frame, place, (ndarray, Watched)))
    wait = batch.waits.get(frame.f_lasti)
    is_alone = wait is None and batch is not call.batch
    if is_alone and _bytes_of_largest(inputs) < LEAST_WORK:
        return None
    operands = [_operand(each, batch) for each in inputs]
    if not all(type(each) is Due or is_plain(each) for each in operands):
        return None
    layout = _result_layout(ufunc, inputs)
    if layout is None:
        return None
    call.batch = batch
    if wait is None or wait.outlives_the_stretch:
        result: Watched = watched(np.empty(*layout))
    else:
        result = Watched(*layout, _NO_MEMORY, strides=(0,) * len(layout[0]))
    result._due = batch.add(ufunc, operands, wait.last_use if wait else -1, result._original)
    if wait is None:
        call.finish_batch(used_up_to=frame.f_lasti)
    return result


def _bytes_of_largest(inputs: tuple[Any, ...]) -> int:
    return max([each.nbytes for each in inputs if isinstance(each, ndarray)], default=0)


def _operand(value: Any, batch: Batch) -> Any:
    if type(value) is not Watched:
        return value
    if value._due is not None and value._due.batch is batch:
        return value._due
    return plain(value)


def _result_layout(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> tuple[tuple[int, ...], np.dtype[Any]] | None:
    """None if the op is small, not elementwise, or about to fail."""
    if ufunc.signature is not None or ufunc.nout != 1:
        return None
    dtypes = [np.dtype(bool) if type(each) is bool else getattr(each, "dtype", type(each)) for each in inputs]
    try:
        dtype = ufunc.resolve_dtypes((*dtypes, None))[-1]
        spread = np.broadcast(*inputs)
    except (TypeError, ValueError):
        return None
    if spread.size < LARGE or dtype.kind not in "biuf":
        return None
    return spread.shape, dtype


def _is_operator_special(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> bool:
    """Between plain arrays, would the operator do more than call its ufunc?

    It lets a subclass, such as a masked array, go first. And it reuses a temporary, whose layout then stays.
    """
    if ufunc not in _OPERATORS or len(inputs) != 2 or not all(isinstance(each, ndarray) for each in inputs):
        return False
    return any(type(each) not in (ndarray, Watched) or not each.flags.c_contiguous for each in inputs)


def _as_operator(frame: FrameType, place: Place, function: Any, inputs: tuple[Any, ...]) -> Any:
    left, right = (_plain_within(each, {}) for each in inputs)
    is_left_new, is_right_new = (part.kind in (Kind.OPERATOR, Kind.CALL) for part in place.term.parts)
    if type(left) is not ndarray or type(right) is not ndarray or left.strides == right.strides:
        return _at_once(frame, function, inputs, {})
    if left.shape != right.shape or function is operator.matmul or not (is_left_new or is_right_new):
        return _at_once(frame, function, inputs, {})

    def maker(array: Any, is_new: bool) -> Callable[[], Any]:
        if is_new and array.flags.owndata:
            return lambda: array.copy("K")
        return lambda: array

    try:
        caller = caller_in(frame, OF_TEMPORARIES)
        return watched(caller(function, maker(left, is_left_new), maker(right, is_right_new)))
    except BaseException as error:
        drop_caller_frames(error)
        raise


def _at_once(frame: FrameType, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Calls NumPy on plain arrays, as if from this frame."""
    given: dict[int, Watched] = {}
    args = _plain_within(args, given)
    if kwargs:
        kwargs = {name: _plain_within(value, given) for name, value in kwargs.items()}
    call, caller = this_thread.call, caller_in(frame, GENERAL)
    try:
        if call is not None and call.checks and current_scope.get().checked:
            result = call_checked(caller, function, args, kwargs)
        else:
            result = caller(function, args, kwargs)
    except BaseException as error:
        drop_caller_frames(error)
        raise
    if id(result) in given:
        return given[id(result)]
    if kwargs.get("out") is not None:
        return result
    return watched(result)


def _holds_watched(value: Any) -> bool:
    kind = type(value)
    return kind is Watched or (kind in (list, tuple) and any(map(_holds_watched, value)))


def _plain_within(value: Any, given: dict[int, Watched]) -> Any:
    kind = type(value)
    if kind is Watched:
        array = plain(value)
        given[id(array)] = value
        return array
    if kind in (list, tuple) and _holds_watched(value):
        return kind([_plain_within(item, given) for item in value])
    return value
