"""A fingerprint tells later whether a value is still the one that a probe saw.

It never holds an object of the program: a formatter leads to its axis, and would keep the figure alive.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import MutableSequence
from typing import Any
from weakref import ref

import numpy as np

_PLAIN = frozenset({type(None), bool, int, float, str, bytes})
_PLAIN_ITEMS = _PLAIN | {np.float64, np.int64}
_NUMERIC_KINDS = "biufcmM"
_MOST_BYTES = 16_384
_MOST_LEVELS = 3


def fingerprint(value: Any, levels: int = _MOST_LEVELS) -> object:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if issubclass(kind, np.generic):
        return kind, value.tobytes()  # its own `==` would broadcast over another fingerprint
    if kind is dict:
        return _of_items(list(value.values()), levels)
    if kind in (list, tuple, deque):
        return _of_items(value, levels)
    if issubclass(kind, np.ndarray):
        array = np.asarray(value)
        return array.shape, array.dtype, None if hides_its_values(array) else hash(array.tobytes())
    return identity(value)


def outline(data: Any) -> object:
    """For a line's data, in which one number does as well as another."""
    kind = type(data)
    if kind is np.ndarray and data.dtype.kind in _NUMERIC_KINDS:
        return data.shape, data.dtype
    pandas = sys.modules.get("pandas")
    if pandas is not None and kind is getattr(pandas, "Series", None):
        items = data.tolist() if data.dtype.kind == "O" else ()
        return len(data), data.dtype.kind, _of_items(items, 1)
    if kind not in (list, deque) and issubclass(kind, MutableSequence):
        return object()  # it can grow unseen, and reading it would run the program's code
    return fingerprint(data)


def hides_its_values(value: Any) -> bool:
    """A large array of numbers is known only by its shape and type."""
    if not issubclass(type(value), np.ndarray):
        return False
    return bool(value.nbytes > _MOST_BYTES and value.dtype.kind in _NUMERIC_KINDS)


def identity(value: object) -> object:
    """An address alone would pass on to the next object that is made."""
    if not type(value).__weakrefoffset__:
        return id(type(value)), id(value)
    reference = ref(value)
    return id(reference), reference  # unequal ids spare the comparison, which would call the value's `==`


def attributes(holder: object, but: frozenset[str]) -> object:
    return [fingerprint(value) for name, value in list(vars(holder).items()) if name not in but]


def _of_items(items: Any, levels: int) -> object:
    if _PLAIN_ITEMS.issuperset(map(type, items)):
        return len(items), hash(tuple(items))
    if not levels:
        return len(items)
    return [fingerprint(item, levels - 1) for item in items]
