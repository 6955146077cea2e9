"""Finds an engine's objects among the variables of a probed call."""

from collections.abc import Sequence
from types import FrameType
from typing import Any

_MOST_PLAIN_ITEMS = 64
_LEVELS = 2


def instances_in(variables: FrameType | list[Any], kinds: tuple[type, ...]) -> list[Any]:
    """The objects of exactly these classes in a running frame's own variables, or in a list of values.

    A variable may hold them in `*args`, and there in a list or as a dict's values. A long container
    that does not end in such an object is taken for data, and is not searched.
    """
    if isinstance(variables, FrameType):
        borrowed = variables.f_code.co_freevars
        variables = [value for name, value in variables.f_locals.items() if name not in borrowed]
    return _gather(variables, set(map(id, kinds)), _LEVELS)


def _gather(values: Sequence[Any], kinds: set[int], levels: int) -> list[Any]:
    """`kinds` holds ids, since hashing a class may run the code of its metaclass."""
    found = []
    for value in values:
        kind = type(value)
        if id(kind) in kinds:
            found.append(value)
        elif levels and (kind is tuple or kind is list):
            found += _gather_items(value, kinds, levels - 1)
        elif levels and kind is dict:
            found += _gather_items(list(value.values()), kinds, 0)
    return found


def _gather_items(items: Sequence[Any], kinds: set[int], levels: int) -> list[Any]:
    if len(items) > _MOST_PLAIN_ITEMS and id(type(items[-1])) not in kinds:
        return []
    return _gather(items, kinds, levels)
