"""Puts ordinary arrays in the place of watched ones, in what a fused call leaves behind."""

from __future__ import annotations

import inspect
from typing import Any

from numpy import ndarray

from .watched import Watched, plain

_DEEPEST = 4  # containers and objects within each other
_LEAVES = (ndarray, bool, int, float, str, bytes, type(None))
_LEAF_TYPES = frozenset(_LEAVES)


def release(result: Any, arguments: tuple[Any, ...]) -> Any:
    seen: dict[int, Any] = {}  # by id: each object, and what takes its place
    for argument in arguments:
        _released(argument, seen, 0)
    return _released(result, seen, 0)


def _released(value: Any, seen: dict[int, Any], depth: int) -> Any:
    """What can be changed is changed, and stays the same object."""
    if id(value) in seen:
        return seen[id(value)][1]
    if type(value) is Watched:
        seen[id(value)] = value, plain(value)
        return seen[id(value)][1]
    if depth == _DEEPEST or isinstance(value, _LEAVES):
        return value
    seen[id(value)] = value, value
    if isinstance(value, tuple):
        items = [_released(item, seen, depth + 1) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            seen[id(value)] = value, _tuple_like(value, items)
    elif isinstance(value, list):
        if not _LEAF_TYPES.issuperset(map(type, value)):
            _release_items(value, list(enumerate(value)), seen, depth)
    elif isinstance(value, dict):
        _release_items(value, list(value.items()), seen, depth)
    elif type(value).__dictoffset__ and not callable(value) and not inspect.ismodule(value):
        _release_items(vars(value), list(vars(value).items()), seen, depth)
    return seen[id(value)][1]


def _release_items(container: Any, items: list[tuple[Any, Any]], seen: dict[int, Any], depth: int) -> None:
    for key, item in items:
        released = _released(item, seen, depth + 1)
        if released is not item:
            container[key] = released


def _tuple_like(original: Any, items: list[Any]) -> Any:
    if type(original) is tuple:
        return tuple(items)
    if hasattr(original, "_make"):
        return original._make(items)
    return original
