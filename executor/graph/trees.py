"""Nested lists, tuples and dicts, taken apart into their values and a hashable structure."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np


class Static:
    """A leaf that is no array. Two are equal only if a function could not tell them apart."""

    __slots__ = ("key", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        self.key = _key_of(value)

    def __eq__(self, other: object) -> bool:
        try:
            return isinstance(other, Static) and self.key == other.key
        except (TypeError, ValueError):
            return False  # two objects that compare their arrays, which have no single truth value

    def __hash__(self) -> int:
        return hash(self.key)


def _key_of(value: Any) -> tuple[Any, ...]:
    kind = type(value)
    if isinstance(value, float | complex | np.generic):
        return kind, repr(value)  # 0.0 equals -0.0, and NaN does not equal itself
    if kind is slice:
        return kind, _key_of(value.start), _key_of(value.stop), _key_of(value.step)
    if kind in (tuple, list):
        return kind, *map(_key_of, value)
    if kind in (set, frozenset):
        return kind, frozenset(map(_key_of, value))
    try:
        hash(value)
    except TypeError:
        return kind, id(value)
    return kind, value


@dataclass(frozen=True)
class Branch:
    kind: type
    keys: tuple[Static, ...] | None
    children: tuple[Structure, ...]


type Structure = Branch | Static | None  # None marks the place of a value


def flatten(tree: Any, is_value: Callable[[Any], bool], values: list[Any]) -> Structure:
    """Appends the tree's values to `values`."""
    kind = type(tree)
    if kind in (dict, OrderedDict):
        children = [flatten(child, is_value, values) for child in tree.values()]
        return Branch(kind, tuple(map(Static, tree)), tuple(children))
    if kind in (list, tuple) or (isinstance(tree, tuple) and hasattr(tree, "_make")):
        return Branch(kind, None, tuple([flatten(child, is_value, values) for child in tree]))
    if not is_value(tree):
        return Static(tree)
    values.append(tree)
    return None


def unflatten(structure: Structure, values: Iterator[Any]) -> Any:
    if structure is None:
        return next(values)
    if isinstance(structure, Static):
        return structure.value
    children = [unflatten(child, values) for child in structure.children]
    if structure.keys is not None:
        return structure.kind(zip([key.value for key in structure.keys], children, strict=True))
    return getattr(structure.kind, "_make", structure.kind)(children)


def outline(structure: Structure) -> str:
    """Such as "(array, {'w': array})", for messages."""
    if structure is None:
        return "array"
    if isinstance(structure, Static):
        return "None" if structure.value is None else type(structure.value).__name__
    children = [outline(child) for child in structure.children]
    name = "" if structure.kind in (list, tuple, dict) else structure.kind.__name__
    if structure.keys is not None:
        pairs = zip(structure.keys, children, strict=True)
        return name + "{" + ", ".join(f"{key.value!r}: {child}" for key, child in pairs) + "}"
    inner = ", ".join(children)
    if structure.kind is list:
        return f"[{inner}]"
    if len(children) == 1:
        return f"{name}({inner},)"
    return f"{name}({inner})"
