"""The ways into a graph: data, placeholders and Python kernels."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from ._array import Array
from .graph.nodes import Data, Node, Placeholder, name_of
from .numpy_ops.catalog import kernel_for
from .numpy_ops.operands import operand, python_node

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


def asarray(x: Any) -> Array:
    """Defer `x`. An array is not copied, so each run sees what it then holds; other data is fixed now."""
    if isinstance(x, Array):
        return x
    if hasattr(type(x), "__array_function__") and not isinstance(x, np.generic):
        return Array(Node(Data(x)))
    value = operand(x)
    if isinstance(value, Node):
        return Array(Node(kernel_for("numpy.asarray"), (value,)))
    constant = np.asarray(x).copy(order="K")  # a buffer or a Series would share its memory
    constant.flags.writeable = False
    return Array(Node(kernel_for("constant"), (constant,)))


def _size(size: Any) -> int | None:
    if size is None:
        return None
    if isinstance(size, bool) or not isinstance(size, SupportsIndex):
        raise TypeError(f"a size in a placeholder's shape must be an int or None, not {type(size).__name__}")
    number = operator.index(size)
    if number < -1:
        raise ValueError(f"a size in a placeholder's shape cannot be {number}; None or -1 means any size")
    return None if number == -1 else number


def _sizes(shape: int | Iterable[int | None] | None) -> tuple[int | None, ...] | None:
    if shape is None:
        return None
    if isinstance(shape, Iterable):
        return tuple(map(_size, shape))
    return (_size(shape),)


def placeholder(
    name: str, dtype: DTypeLike | None = None, shape: int | Iterable[int | None] | None = None
) -> Array:
    """An input that each run gets from `feed`. In `shape`, None or -1 allows any size."""
    if not isinstance(name, str):
        raise TypeError(f"a placeholder's name must be a str, not {type(name).__name__}")
    if not name:
        raise ValueError("a placeholder's name cannot be empty")
    sizes = _sizes(shape)
    if dtype is not None:
        dtype = np.dtype(dtype)
    return Array(Node(Placeholder(name, dtype, sizes)))


def apply(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Array:
    """Defer `fn(*args, **kwargs)`. It gets values in place of Arrays, also in lists, tuples and dicts."""
    if not callable(fn):
        raise TypeError(f"apply needs a function first, not {type(fn).__name__}: write apply(fn, x)")
    return Array(python_node(name_of(fn), fn, args, kwargs))
