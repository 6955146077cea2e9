"""Puts ordinary arrays in the place of watched ones, in what a fused call leaves behind."""

from __future__ import annotations

import gc
import types
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from numpy import ndarray

from .call import Call
from .watched import Watched, plain

_DEEPEST = 8  # containers and objects within each other
_MOST_OBJECTS = 20_000  # or one array that is out of reach would cost a walk over all the program's data
_VALUES = (ndarray, bool, int, float, str, bytes, type(None))
_CODE = (types.ModuleType, types.FrameType, types.GeneratorType, types.CoroutineType)
_LEAVES = frozenset(_VALUES + _CODE)

type _Member = tuple[Any, Callable[[Any], None]]  # and how to put another in its place


def release(value: Any, call: Call) -> Any:
    """What can be changed is changed, and stays the same object. Only a tuple is made anew."""
    return _Search(call).released(value, 0)


class _Search:
    def __init__(self, call: Call) -> None:
        self._views = call.views
        self._entered: dict[int, tuple[Any, int]] = {}  # by id: each object, and its least depth
        self._new_tuples: dict[int, Any] = {}

    def released(self, value: Any, depth: int) -> Any:
        if type(value) is Watched:
            return plain(value) if id(value) in self._views else value  # another call may be using it
        if self._is_worth_entering(value, depth):
            self._entered[id(value)] = value, depth
            self._release_within(value, depth + 1)
        return self._new_tuples.get(id(value), value)

    def _is_worth_entering(self, value: Any, depth: int) -> bool:
        if type(value) in _LEAVES or issubclass(type(value), type) or id(value) in self._new_tuples:
            return False
        _, earlier_depth = self._entered.get(id(value), (None, _DEEPEST))
        return depth < earlier_depth and len(self._views) > 0 and len(self._entered) < _MOST_OBJECTS

    def _release_within(self, value: Any, depth: int) -> None:
        for member, replace in _members(value):
            released = self.released(member, depth)
            if released is not member:
                replace(released)
        if issubclass(type(value), tuple):
            items = [self.released(item, depth) for item in tuple.__iter__(value)]
            if any(new is not old for new, old in zip(items, tuple.__iter__(value), strict=True)):
                self._new_tuples[id(value)] = _tuple_like(value, items)


def _members(value: Any) -> Iterator[_Member]:
    """By the built-in types' own methods, since those of a subclass may refuse or do more."""
    kind = type(value)
    if kind.__dictoffset__:
        with suppress(AttributeError, TypeError):
            yield from _entries(object.__getattribute__(value, "__dict__"))
    if issubclass(kind, dict):
        yield from _entries(value)
    elif issubclass(kind, list):
        yield from _items(value, list)
    elif issubclass(kind, deque):
        yield from _items(value, deque)
    elif kind is types.FunctionType:
        yield from _outer_variables(value)
    elif not issubclass(kind, tuple):
        yield from _fields(value)


def _entries(mapping: dict[Any, Any]) -> Iterator[_Member]:
    for key, item in list(dict.items(mapping)):
        if type(item) not in _LEAVES:
            yield item, partial(dict.__setitem__, mapping, key)


def _items(sequence: Any, kind: Any) -> Iterator[_Member]:
    for index, item in enumerate(list(kind.__iter__(sequence))):
        if type(item) not in _LEAVES:
            yield item, partial(kind.__setitem__, sequence, index)


def _outer_variables(function: types.FunctionType) -> Iterator[_Member]:
    for cell in function.__closure__ or ():
        yield from _fields(cell)
    namespace = function.__globals__
    for name in function.__code__.co_names:
        yield namespace.get(name), partial(namespace.__setitem__, name)


def _fields(owner: Any) -> Iterator[_Member]:
    """Slots, and those of a compiled class, such as the blocks in which pandas keeps its arrays."""
    for item in gc.get_referents(owner):
        if type(item) not in _LEAVES:
            yield item, partial(_replace_field, owner, item)


def _replace_field(owner: Any, old: Any, new: Any) -> None:
    for base in type(owner).__mro__:
        for field in list(vars(base).values()):
            if type(field) in (types.MemberDescriptorType, types.GetSetDescriptorType):
                with suppress(Exception):  # it is empty, or read-only
                    if field.__get__(owner) is old:
                        field.__set__(owner, new)


def _tuple_like(original: Any, items: list[Any]) -> Any:
    try:
        made = tuple.__new__(type(original), items)
    except TypeError:  # a compiled subclass
        return original
    if type(original).__dictoffset__:
        vars(made).update(vars(original))
    return made
