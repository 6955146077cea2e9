"""Finds the op that makes a NaN or an infinity. It reads values: NumPy's flags miss what BLAS threads do.

Elementwise ops are judged element by element. For any other op, one allowed NaN or infinity in its inputs
allows all those in its result. Masked elements, `np.empty` and elements that `where=` skips are ignored.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextvars import Token
from typing import Any, NamedTuple

import numpy as np

from ..graph.nodes import Kernel, Scope, current_scope, is_lazy
from .failures import describe

_INEXACT = (float, complex, np.inexact)
_UNINITIALISED = ("numpy.empty", "numpy.empty_like")


class _Held(NamedTuple):
    """Masks of what the inputs of an op held already, or one flag for all elements."""

    nan: Any
    non_finite: Any


class unchecked:
    """A context manager: ops built inside are exempt from the NaN and infinity check."""

    def __init__(self) -> None:
        self._tokens: list[Token[Scope]] = []

    def __enter__(self) -> None:
        self._tokens.append(current_scope.set(current_scope.get()._replace(checked=False)))

    def __exit__(self, *exception: object) -> None:
        current_scope.reset(self._tokens.pop())


def without_warnings() -> np.errstate:
    """Under `-W error`, NumPy's warning would come in place of the check's own error."""
    modes: Any = {kind: "ignore" for kind, mode in np.geterr().items() if mode == "warn" and kind != "under"}
    return np.errstate(**modes)


def is_finite(values: Any) -> bool:
    """For an ndarray. A dot product is the quickest way to read it, and is finite only if all values are."""
    if values.size > 1024 and values.dtype.char in "fdFD" and values.flags.forc:
        flat = values.ravel("K")
        if np.isfinite(np.vdot(flat, flat)):
            return True
    return bool(np.isfinite(values).all())


def check_input(name: str, value: Any) -> None:
    for path, values in _floats_in(value):
        if not is_finite(values):
            index = _first(~np.isfinite(values))
            raise FloatingPointError(
                f"{name}{path} already holds {_counts(np.isnan(values), np.isinf(values))}; "
                f"the first is {values[index]}, at index {index}"
            )


def held_before_writing(args: Sequence[Any]) -> _Held:
    """For a Python kernel, which may write a NaN into its own argument."""
    if all(is_finite(values) for _, values in _floats_in(args)):
        return _Held(np.False_, np.False_)
    return _held(args, elementwise=False)


def check_result(kernel: Kernel, args: Sequence[Any], result: Any, held: _Held | None = None) -> None:
    if kernel.key in _UNINITIALISED:
        return  # its values mean nothing
    if kernel.key == "constant" and result.ndim:
        return check_input("the input given to asarray", result)
    if kernel.name == "reader" and not args:
        return check_input("the reader's item", result)
    suspects = [(path, values) for path, values in _floats_in(result) if not is_finite(values)]
    if not suspects:
        return
    operands = _elementwise_operands(kernel, args, suspects[0][1].shape)
    if operands:
        held = _held(operands, elementwise=True)
    elif held is None:
        held = _held(args, elementwise=False)
    if operands and "where" in kernel.keywords:  # the other elements are uninitialised
        skipped = np.logical_not(args[len(operands) + kernel.keywords.index("where")])
        held = _Held(held.nan | skipped, held.non_finite | skipped)
    for path, values in suspects:
        nan, infinite = np.isnan(values) & ~held.nan, np.isinf(values) & ~held.non_finite
        if nan.any() or infinite.any():
            index = _first(nan | infinite)
            inputs = [_input_at(arg, index, values.shape) for arg in operands or args]
            message = (
                f"{kernel.name} made {_counts(nan, infinite)} in its result{path}; "
                f"the first is {values[index]}, at index {index}"
            )
            if inputs:
                message += f", where its inputs are {', '.join(inputs)}"
            raise FloatingPointError(message)


def _elementwise_operands(kernel: Kernel, args: Sequence[Any], shape: tuple[int, ...]) -> list[Any] | None:
    """The operands in the result's shape, if each element of the result depends only on theirs."""
    ufunc = kernel.ufunc or kernel.function
    if kernel.function is divmod:
        ufunc = np.divmod
    if not isinstance(ufunc, np.ufunc) or ufunc.signature is not None:
        return None
    operands = args[: len(args) - len(kernel.keywords)]
    # Operators mean something else for two lists, and for a matrix.
    if all(isinstance(arg, list | tuple) for arg in operands) or np.matrix in map(type, operands):
        return None
    try:
        return [np.broadcast_to(arg, shape) for arg in operands]
    except (TypeError, ValueError):  # objects with operators of their own
        return None


def _held(args: Sequence[Any], elementwise: bool) -> _Held:
    """Where the inputs held a NaN, and where a NaN or an infinity; or just whether they did."""
    had_nan = had_either = np.False_
    for _, given in _floats_in(args):
        nan, either = np.isnan(given), ~np.isfinite(given)
        if not elementwise:
            nan, either = nan.any(), either.any()
        had_nan, had_either = had_nan | nan, had_either | either
    return _Held(had_nan, had_either)


def _input_at(arg: Any, index: tuple[int, ...], shape: tuple[int, ...]) -> str:
    if isinstance(arg, np.ndarray) and arg.shape in (shape, ()):
        return str(arg[index if arg.ndim else ()])
    if isinstance(arg, int | float | complex | np.number):
        return str(arg)
    return describe(arg)


def _floats_in(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each array of floats in a value, with the indexes that lead to it."""
    if is_lazy(value):
        raise TypeError("check_nan_inf needs values at once, so it cannot run on Dask arrays; turn it off")
    if isinstance(value, np.ma.MaskedArray) and value.dtype.kind in "fc":
        yield path, value.filled(0)
    elif isinstance(value, _INEXACT) or (isinstance(value, np.ndarray) and value.dtype.kind in "fc"):
        yield path, np.asarray(value)
    elif isinstance(value, np.ndarray | np.void) and value.dtype.names:
        for name in value.dtype.names:
            yield from _floats_in(value[name], f"{path}[{name!r}]")
    elif isinstance(value, list | tuple | dict) and path.count("[") < 8:  # a container may hold itself
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _floats_in(item, f"{path}[{key!r}]")


def _first(mask: Any) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(mask), np.shape(mask))))


def _counts(nan: Any, infinite: Any) -> str:
    return f"{np.count_nonzero(nan)} NaN and {np.count_nonzero(infinite)} infinite values of {np.size(nan)}"
