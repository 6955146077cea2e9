"""Literal arguments as JSON. What JSON has no form for is a list that starts with a tag.

None, bool, int, str, finite float  as in JSON
any other float                     ["float", big-endian IEEE 754 bytes in hex]
bytes                               ["bytes", hex]
complex, slice, range, list, tuple  [type name, part, ...]
dict, OrderedDict                   [type name, ["tuple", key, value], ...]
named tuple                         ["namedtuple", name, fields, item, ...]
array, NumPy scalar                 ["array", index], ["scalar", index]
dtype                               ["dtype", what `numpy.lib.format.dtype_to_descr` gives]
scalar type                         ["type", "numpy.float32"], ["type", "builtins.int"]
Ellipsis                            ["..."]
"""

from __future__ import annotations

import math
import struct
import sys
from collections import OrderedDict, namedtuple
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr


class Hole:
    """The place of an Array in the outputs, or in the arguments of an interface."""


_MOST_AXES = 64  # as in NumPy
_TYPES = {f"builtins.{kind.__name__}": kind for kind in (bool, int, float, complex, str, bytes)} | {
    f"numpy.{kind.__name__}": kind for kind in np.sctypeDict.values() if kind is not np.object_
}
_TYPE_NAMES = {kind: name for name, kind in _TYPES.items()}
_SINGLETONS = {"...": ..., "hole": Hole}
_COLLECTIONS: dict[str, Callable[[list[Any]], Any]] = {
    "list": list,
    "tuple": tuple,
    "dict": dict,
    "OrderedDict": OrderedDict,
    "slice": lambda parts: slice(*parts),
    "range": lambda parts: range(*parts),
    "complex": lambda parts: complex(*parts),
}


class Writer:
    def __init__(self) -> None:
        self.table: list[list[Any]] = []  # dtype, shape and order of the axes of each array
        self.arrays: list[memoryview] = []
        self._indexes: dict[int, tuple[int, object]] = {}

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind in (np.ndarray, np.memmap):
            return ["array", self._array(value)]
        if isinstance(value, np.generic):
            return ["scalar", self._array(value)]
        if kind in (list, tuple, dict, OrderedDict):
            return [kind.__name__, *map(self.encode, value.items() if isinstance(value, dict) else value)]
        if kind in (slice, range):
            return [kind.__name__, *map(self.encode, (value.start, value.stop, value.step))]
        if kind is complex:
            return ["complex", self.encode(value.real), self.encode(value.imag)]
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return ["namedtuple", kind.__name__, value._fields, *map(self.encode, value)]
        if isinstance(value, np.dtype):
            return ["dtype", self._dtype(value)]
        if kind is float:
            return ["float", struct.pack(">d", value).hex()]  # a NaN has a sign and a payload
        if kind is bytes:
            return ["bytes", value.hex()]
        if kind is type and value in _TYPE_NAMES:
            return ["type", _TYPE_NAMES[value]]
        for tag, singleton in _SINGLETONS.items():
            if value is singleton:
                return [tag]
        raise TypeError(f"a file cannot hold a {kind.__name__}; use an ndarray of numbers or a placeholder")

    def _dtype(self, dtype: np.dtype[Any]) -> Any:
        if dtype.hasobject:
            raise TypeError(f"a file cannot hold the dtype {dtype}, which only pickle could store")
        with suppress(ValueError):  # fields that overlap or are out of order have no description
            descr = dtype_to_descr(dtype)
            if descr_to_dtype(descr) == dtype:
                return self.encode(descr)
        raise TypeError(f"a file cannot hold the dtype {dtype}")

    def _array(self, value: Any) -> int:
        if id(value) not in self._indexes:
            array = np.asarray(value)
            axes = _memory_order(array)
            self._indexes[id(value)] = len(self.table), value
            self.table.append([self._dtype(array.dtype), array.shape, axes])
            self.arrays.append(array.transpose(axes).ravel().view(np.uint8).data)
        return self._indexes[id(value)][0]


def _memory_order(array: Any) -> list[int]:
    """The axes, outermost first. Sums add in this order, so it decides their last bits."""
    axes = list(range(array.ndim))
    if array.flags.c_contiguous or 0 in array.strides:
        return axes
    return sorted(axes, key=lambda axis: -abs(array.strides[axis]))


def _is_a_shape(shape: Any) -> bool:
    return len(shape) <= _MOST_AXES and all(type(size) is int and 0 <= size <= sys.maxsize for size in shape)


def _is_a_pair(item: Any) -> bool:
    return type(item) is list and len(item) == 3 and item[0] == "tuple"


def _is_a_description(descr: Any) -> bool:
    """NumPy would walk through a range or an array, which a few bytes can make as long as they like."""
    if type(descr) is list:
        return descr[0] not in ("range", "array", "scalar") and all(map(_is_a_description, descr[1:]))
    return True


@lru_cache(maxsize=256)
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return namedtuple(name, fields, rename=True)


class Reader:
    def __init__(self, table: list[list[Any]], data: bytes) -> None:
        self._arrays: list[Any] = []
        self._scalars: dict[int, Any] = {}  # each is a copy, which may be long text
        offset = 0
        for descr, shape, axes in table:
            if not _is_a_shape(shape) or len(axes) != len(shape):
                raise ValueError("an array with no possible shape")
            dtype, count = self._dtype(descr), math.prod(shape)
            # Copied as bytes. NumPy would visit each item, and a file can declare any number of empty ones.
            copy = np.frombuffer(data, np.uint8, count * dtype.itemsize, offset).copy()
            stored = np.frombuffer(copy, dtype, count).reshape([shape[axis] for axis in axes])
            self._arrays.append(stored.transpose([axes.index(axis) for axis in range(len(shape))]))
            offset += copy.nbytes

    def decode(self, value: Any) -> Any:
        match value:
            case None | bool() | int() | float() | str():
                return value
            case ["array", int(index)]:
                return self._arrays[index]
            case ["scalar", int(index)]:
                if index not in self._scalars:
                    self._scalars[index] = self._arrays[index][()]
                return self._scalars[index]
            case ["dict" | "OrderedDict", *items] if not all(map(_is_a_pair, items)):
                raise ValueError("an item of a dict that is no pair")
            case [str(tag), *items] if tag in _COLLECTIONS:
                return _COLLECTIONS[tag]([self.decode(item) for item in items])
            case ["namedtuple", name, fields, *items]:
                return _named_tuple(name, tuple(fields))(*map(self.decode, items))
            case ["dtype", descr]:
                return self._dtype(descr)
            case ["float", text]:
                return struct.unpack(">d", bytes.fromhex(text))[0]
            case ["bytes", text]:
                return bytes.fromhex(text)
            case ["type", name]:
                return _TYPES[name]
            case [tag]:
                return _SINGLETONS[tag]
        raise ValueError("a literal of no known kind")

    def _dtype(self, descr: Any) -> np.dtype[Any]:
        if not _is_a_description(descr):
            raise ValueError("a dtype of no known kind")
        dtype: np.dtype[Any] = descr_to_dtype(self.decode(descr))
        if dtype.hasobject:
            raise ValueError("a dtype that holds objects")
        return dtype
