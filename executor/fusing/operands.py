"""Reads attributes and items only where that runs none of the program's code.

Nobody can tell that such a read took place, so the original expression is free to do it again.
"""

from __future__ import annotations

from collections import namedtuple
from types import EllipsisType, MemberDescriptorType, ModuleType, NoneType, SimpleNamespace
from typing import Any

import numpy as np
from numpy import ndarray

LARGE = 1 << 18  # elements; on fewer, fusing saves less than it costs
UNKNOWN = object()  # stands for a value that only the program's own code could give

type Path = tuple[tuple[bool, Any], ...]  # each step is (is an attribute, its name or key)

_ARRAY_ATTRIBUTES = ("T", "ndim", "shape", "size")
_PLAIN_LOOKUPS: list[Any] = [
    object.__getattribute__,
    tuple.__getattribute__,
    SimpleNamespace.__getattribute__,
]
_FIELDS = (MemberDescriptorType, type(vars(namedtuple("_", "field"))["field"]))
_INDEXES = {int, NoneType, EllipsisType, *(np.dtype(code).type for code in np.typecodes["AllInteger"])}


def attribute(owner: Any, name: str) -> Any:
    kind: Any = type(owner)
    if kind is ModuleType:
        return vars(owner).get(name, UNKNOWN)
    if kind is ndarray:
        return getattr(owner, name) if name in _ARRAY_ATTRIBUTES else UNKNOWN
    metaclass: Any = type(kind)
    if metaclass.__getattribute__ is not type.__getattribute__:
        return UNKNOWN
    if kind.__getattribute__ not in _PLAIN_LOOKUPS:
        return UNKNOWN
    for base in kind.__mro__:
        if name in base.__dict__:
            descriptor = type(base.__dict__[name])
            if descriptor not in _FIELDS and hasattr(descriptor, "__get__"):
                return UNKNOWN
            break
    try:
        return object.__getattribute__(owner, name)  # which never calls `__getattr__`
    except AttributeError:
        return UNKNOWN


def item(owner: Any, key: Any) -> Any:
    kind = type(owner)
    if kind is dict and type(key) in (str, int):
        return owner.get(key, UNKNOWN)
    if (kind is ndarray or kind is list or kind is tuple) and _is_basic_index(key):
        try:
            return owner[key]
        except (IndexError, TypeError, ValueError):
            pass
    return UNKNOWN


def _is_basic_index(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(_is_basic_index, key))
    if type(key) is slice:
        return {type(key.start), type(key.stop), type(key.step)} <= _INDEXES
    return type(key) in _INDEXES


def may_lead_to_large(value: Any, path: Path) -> bool:
    """A quick first look at an operand such as `self.layers[0]`."""
    for is_attribute, key in path:
        if type(value) is ndarray:
            break
        value = attribute(value, key) if is_attribute else item(value, key)
    if type(value) is ndarray:
        return value.size >= LARGE
    return type(value) in (list, tuple, dict)  # the path ends early at an index that is not a constant
