"""Which arrays are worth fusing, and what NumPy would make of them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import ndarray

from ..runtime.blocks import is_plain

LARGE = 1 << 18  # elements; on fewer, fusing saves less than it costs
LEAST_WORK = 1 << 24  # bytes of results, over all ops of a batch, that pay for making it


def is_fusable(dtype: np.dtype[Any]) -> bool:
    """A complex result's bits, and a result's byte order, depend on whether NumPy reuses a temporary."""
    return dtype.kind in "biuf" and dtype.isnative


def bytes_of_largest(inputs: tuple[Any, ...]) -> int:
    return max([each.nbytes for each in inputs if isinstance(each, ndarray)], default=0)


def result_layout(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> tuple[tuple[int, ...], np.dtype[Any]] | None:
    """None if the op is small, not elementwise, or about to fail."""
    if ufunc.signature is not None or ufunc.nout != 1:
        return None
    dtypes = [np.dtype(bool) if type(each) is bool else getattr(each, "dtype", type(each)) for each in inputs]
    try:
        dtype = ufunc.resolve_dtypes((*dtypes, None))[-1]
        spread = np.broadcast(*inputs)
    except (TypeError, ValueError):
        return None
    if spread.size < LARGE or not is_fusable(dtype):
        return None
    if not all(each.dtype.isnative for each in inputs if isinstance(each, ndarray)):
        return None
    return spread.shape, dtype


def reuse_shows(left: Any, right: Any) -> bool:
    """Does the result depend on which of these operands, if any, gives it its memory?"""
    if type(left) is not ndarray or type(right) is not ndarray or left.shape != right.shape:
        return False
    if left.dtype.isnative != right.dtype.isnative:
        return True
    return left.strides != right.strides and not (is_plain(left) and is_plain(right))
