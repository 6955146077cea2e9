"""Finds the tensors in a batch or in a module's result, without running any code of the program."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any

import torch

_DEEPEST = 4


def tensors_inside(value: Any, depth: int = _DEEPEST) -> Iterator[Any]:
    if issubclass(type(value), torch.Tensor):
        yield value
    elif depth:
        for item in _items_of(value):
            yield from tensors_inside(item, depth - 1)


def _items_of(value: Any) -> Iterable[Any]:
    kind = type(value)
    if issubclass(kind, dict):
        return list(dict.values(value))
    if issubclass(kind, list):
        return list.copy(value)
    if issubclass(kind, tuple):
        return tuple.__iter__(value)
    if kind.__dictoffset__ and not callable(value) and _has_a_plain_dict(kind):  # a dataclass, a UserDict
        return list(object.__getattribute__(value, "__dict__").values())
    return ()


def _has_a_plain_dict(kind: type) -> bool:
    """A proxy's `__dict__` is a property that loads its object, and some classes in C show none."""
    owner = next((base for base in kind.__mro__ if "__dict__" in vars(base)), None)
    return owner is not None and type(vars(owner)["__dict__"]) in (GetSetDescriptorType, MemberDescriptorType)
