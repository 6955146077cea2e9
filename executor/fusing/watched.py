"""Watched: a view of a large array, through which NumPy hands its calls to `fuse`."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from types import FrameType, MethodDescriptorType
from typing import Any

import numpy as np
from numpy import ndarray

from ..numpy_ops.catalog import KERNELS
from ..runtime.blocks import is_plain
from ..runtime.callers import GENERAL, caller_in, drop_caller_frames
from .batch import Batch, Due
from .call import Call, this_thread
from .checked import call_checked, is_exempt
from .layouts import LARGE, LEAST_WORK, bytes_of_largest, is_fusable, result_layout, reuse_shows
from .lookahead import waits
from .reading import Kind, Place, place_of
from .temporaries import REUSING, find_temporaries, is_an_operator, is_sole_holder, references_to

_NO_MEMORY = bytes(16)
_OPERATORS: dict[Any, Any] = {
    kernel.ufunc: kernel.function for key, kernel in KERNELS.items() if key.startswith("operator.")
}
_OPERATORS[np.matmul] = operator.matmul

# Methods that compute no values. On the original, `resize` would free the memory that the view points to.
_INHERITED = {"byteswap", "dump", "dumps", "getfield", "item", "resize", "tobytes", "tofile", "tolist"}


class Watched(ndarray):
    """It has all its values whenever code can look at it: see lookahead.py."""

    __slots__ = ("_due", "_maker", "_original")
    _original: Any  # the array that it views, if `watched` made it
    _due: Due | None
    _maker: tuple[int, int] | None  # the id of the frame and the offset, if an operator made it at once
    _baseclass = ndarray  # the type that a masked array of it gives its data

    def __array_finalize__(self, source: Any) -> None:
        self._original = self._due = self._maker = None
        call = this_thread.call
        if call is not None:
            call.add_view(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        call, frame = this_thread.call, sys._getframe(1)
        if call is None or method != "__call__":
            return _at_once(frame, getattr(ufunc, method), inputs, kwargs)
        place = None if kwargs else place_of(frame.f_code, frame.f_lasti)
        if place is not None and not call.checks:
            result = _fused(call, frame, place, ufunc, inputs)
            if result is not None:
                return result
        call.catch_up_with(frame)
        if place is None or not is_an_operator(frame, place, ufunc):
            return _at_once(frame, ufunc, inputs, kwargs)
        counts = references_to(inputs)
        if _is_operator_special(ufunc, inputs):
            result = _as_operator(frame, ufunc, inputs, find_temporaries(frame, self, inputs, counts))
        else:
            is_new = self is inputs[0] and self._maker == (id(frame), place.term.parts[0].offset)
            if (
                is_new
                and is_sole_holder(counts[0])
                and not call.checks
                and _can_hold_result(self, ufunc, inputs)
            ):
                kwargs = {"out": self}
            result = _at_once(frame, ufunc, inputs, kwargs)
        if type(result) is Watched and place.term.kind is Kind.OPERATOR:
            result._maker = id(frame), frame.f_lasti
        return result

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        # In a deque, say, the array would bring us here again. Functions that take `like=` have another type.
        if type(function) is type(np.stack) and not _holds_watched([*args, *kwargs.values()]):
            return super().__array_function__(function, types, args, kwargs)
        return _at_once(sys._getframe(1), function, args, kwargs)

    def __getitem__(self, index: Any) -> Any:
        try:
            return watched(plain(self)[index])
        except IndexError:
            if this_thread.call is None:
                raise
        this_thread.call.catch_up_with(sys._getframe(1))
        return plain(self)[index]  # fails again, if no earlier op did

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

    def __sizeof__(self) -> int:
        return ndarray.__sizeof__(plain(self))

    @property
    def base(self) -> Any:
        base, call = plain(self).base, this_thread.call
        if base is None or call is None:
            return base
        views = [reference() for reference in list(call.views.values())]
        return next((view for view in views if view is not None and view._original is base), base)

    def setflags(self, *args: Any, **kwargs: Any) -> None:
        """Setting `x.flags.writeable` also comes here."""
        plain(self).setflags(*args, **kwargs)
        super().setflags(*args, **kwargs)

    def view(self, *args: Any, **kwargs: Any) -> Any:
        array = plain(self).view(*args, **kwargs)
        is_type_given = any(each is ndarray for each in (*args, *kwargs.values()))
        return array if is_type_given else watched(array)


def _method_of_original(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return _at_once(sys._getframe(1), method, args, kwargs)

    return call


def _attribute_of_original(attribute: Any) -> property:
    return property(lambda array: watched(attribute.__get__(plain(array))), attribute.__set__)


# Inherited, these would make watched arrays of every size and dtype, which own their memory.
for _name, _member in vars(ndarray).items():
    if _name in ("T", "flat", "imag", "mT", "real"):
        setattr(Watched, _name, _attribute_of_original(_member))
    elif type(_member) is MethodDescriptorType and _name not in {*_INHERITED, *vars(Watched)}:
        if not _name.startswith("_") or _name in ("__copy__", "__deepcopy__"):
            setattr(Watched, _name, _method_of_original(_member))


def watched(value: Any) -> Any:
    if type(value) is not ndarray:
        return value
    call = this_thread.call
    if call is None or (value.size < LARGE and not call.checks):
        return value
    if not (is_fusable(value.dtype) or (call.checks and value.dtype.kind in "biufc")):
        return value
    view = value.view(Watched)
    view._original = value
    return view


def plain(array: Watched) -> Any:
    """None for an intermediate that was fused away, which only a debugger can reach."""
    due, original = array._due, array._original
    if due is not None and due.batch is not None:
        due.batch.run()
    if original is None:
        return ndarray.view(array, ndarray) if due is None else due.value
    if original.strides == array.strides and original.shape == array.shape and original.dtype == array.dtype:
        return original
    return ndarray.view(array, ndarray)  # its shape or dtype was set


def _fused(call: Call, frame: FrameType, place: Place, ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Any:
    """The result of an elementwise op that joins a batch, or None if it cannot."""
    batch = call.batch
    if batch is None or not batch.is_continued_by(frame):
        if bytes_of_largest(inputs) * place.ops_ahead < LEAST_WORK:
            return None
        batch = Batch(frame, waits(frame, place, (ndarray, Watched)))
    wait = batch.waits.get(frame.f_lasti)
    is_alone = wait is None and batch is not call.batch
    if is_alone and bytes_of_largest(inputs) < LEAST_WORK:
        return None
    operands = [_operand(each, batch) for each in inputs]
    if not all(type(each) is Due or is_plain(each) for each in operands):
        return None
    layout = result_layout(ufunc, inputs)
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


def _operand(value: Any, batch: Batch) -> Any:
    if type(value) is not Watched:
        return value
    if value._due is not None and value._due.batch is batch:
        return value._due
    return plain(value)


def _can_hold_result(temporary: Watched, ufunc: np.ufunc, inputs: tuple[Any, ...]) -> bool:
    """NumPy would reuse a plain one, which spares it new memory."""
    if ufunc not in (np.add, np.subtract, np.multiply, np.divide) or not temporary.flags.c_contiguous:
        return False
    if type(inputs[1]) not in (int, float, np.float32, np.float64, ndarray, Watched):
        return False
    has_no_other_view = sys.getrefcount(temporary._original) == 3  # its slot, its base, and this argument
    return has_no_other_view and result_layout(ufunc, inputs) == (temporary.shape, temporary.dtype)


def _is_operator_special(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> bool:
    """Between plain arrays, would the operator do more than call its ufunc?

    It lets a subclass, such as a masked array, go first. And it reuses a temporary, whose layout then stays.
    """
    if ufunc not in _OPERATORS or len(inputs) != 2 or not all(isinstance(each, ndarray) for each in inputs):
        return False
    if any(type(each) not in (ndarray, Watched) for each in inputs):
        return True
    return not all(each.flags.c_contiguous and each.dtype.isnative for each in inputs)


def _as_operator(frame: FrameType, ufunc: np.ufunc, inputs: tuple[Any, ...], are_new: list[bool]) -> Any:
    left, right = _plain_within(inputs, {})
    is_left_new, is_right_new = are_new
    if ufunc not in REUSING or not (is_left_new or is_right_new) or not reuse_shows(left, right):
        return _at_once(frame, _OPERATORS[ufunc], inputs, {})

    def maker(array: Any, is_new: bool) -> Callable[[], Any]:
        if is_new and array.flags.owndata and array.flags.writeable:
            return lambda: array.copy("K")
        return lambda: array

    try:
        caller = caller_in(frame, REUSING[ufunc])
        return watched(caller(maker(left, is_left_new), maker(right, is_right_new)))
    except BaseException as error:
        drop_caller_frames(error)
        raise


def _at_once(frame: FrameType, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Calls NumPy on plain arrays, as if from this frame."""
    known: dict[int, Any] = {}  # by id: each plain operand, and how the caller has it
    args = _plain_within(args, known)
    kwargs = {name: _plain_within(value, known) for name, value in kwargs.items()}
    call, caller = this_thread.call, caller_in(frame, GENERAL)
    try:
        if call is not None and call.checks and not is_exempt(frame):
            result = call_checked(caller, function, args, kwargs)
        else:
            result = caller(function, args, kwargs)
    except BaseException as error:
        drop_caller_frames(error)
        raise
    return _watched_within(result, known)


def _watched_within(result: Any, known: dict[int, Any]) -> Any:
    """An operand that comes back, such as `out`, is the object that the caller gave."""
    kind = type(result)
    if id(result) in known:
        return known[id(result)]
    is_named = hasattr(kind, "_make") and kind.__module__.startswith("numpy.")  # as from `np.linalg.eigh`
    if kind not in (list, tuple) and not is_named:
        return watched(result)
    items = [_watched_within(item, known) for item in result]
    return kind(*items) if is_named else kind(items)


def _holds_watched(value: Any) -> bool:
    kind = type(value)
    return kind is Watched or (kind in (list, tuple) and any(map(_holds_watched, value)))


def _plain_within(value: Any, known: dict[int, Any]) -> Any:
    kind = type(value)
    if kind is Watched:
        array = plain(value)
        known[id(array)] = value
        return array
    if kind in (list, tuple) and not {ndarray, Watched, list, tuple}.isdisjoint(map(type, value)):
        items = [_plain_within(item, known) for item in value]
        if any(map(operator.is_not, items, value)):
            return kind(items)
    if kind in (ndarray, list, tuple):
        known.setdefault(id(value), value)
    return value
