"""Decides which results may wait: those that reach another ufunc before any other code can run.

Nothing can write to an operand in between, or read a result that is not there yet. That holds also for
code that the executor never sees, such as a compiled library or a write through a global.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum, auto
from types import BuiltinFunctionType, FrameType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from .reading import REDUCTIONS, Kind, Place, Term

_FARTHEST = 256  # terms
_NUMBERS = (bool, int, float, complex)
_ARRAY_FACTS = ("shape", "size", "ndim", "T")


class _Unseen(Enum):
    """Stands for a value that does not exist yet."""

    NUMBER = auto()
    ARRAY = auto()  # of numbers, or one element of it
    INDEX = auto()
    METHOD = auto()  # of an array
    ANYTHING = auto()


class _Unsafe(Exception):
    """This term may run other code, or read a result that waits."""


@dataclass(eq=False)
class Wait:
    """How the result of one op is used."""

    last_use: int = -1  # the offset of the last op that takes it
    holders: int = 1  # the places on the stack and the variables that have it

    @property
    def outlives_the_stretch(self) -> bool:
        return self.holders > 0


def waits(frame: FrameType, place: Place, array_types: tuple[type, ...]) -> dict[int, Wait]:
    """For the op that this frame is running and those after it, by offset."""
    scout = _Scout(frame, array_types)
    start = place.index
    while start and place.stretch[start - 1].kind is not Kind.STORE and place.index - start < _FARTHEST:
        start -= 1
    for term in place.stretch[start : place.index]:
        scout.recall(term)
    try:
        for term in place.stretch[place.index : place.index + _FARTHEST]:
            scout.foresee(term)
    except _Unsafe:
        pass
    return {offset: wait for offset, wait in scout.results.items() if wait.last_use > offset}


class _Scout:
    """Follows terms with the values that they will have, as far as it can without running any code."""

    def __init__(self, frame: FrameType, array_types: tuple[type, ...]) -> None:
        self.results: dict[int, Wait] = {}
        self._frame, self._array_types = frame, array_types
        self._locals = frame.f_locals
        self._stored: dict[str, Any] = {}
        self._values: dict[Term, Any] = {}

    def recall(self, term: Term) -> None:
        """For a term that has run already."""
        try:
            value = self._value_of(term)
        except _Unsafe:
            value = self._made_by_numpy(term)
        self._values[term] = _Unseen.ARRAY if type(value) is Wait else value

    def foresee(self, term: Term) -> None:
        value = self._values[term] = self._value_of(term)
        if type(value) is Wait and term.kind is not Kind.LOCAL:
            self.results[term.offset] = value

    def _value_of(self, term: Term) -> Any:
        parts = [self._values.get(part, _Unseen.ANYTHING) for part in term.parts]
        match term.kind:
            case Kind.CONSTANT:
                return term.detail
            case Kind.LOCAL:
                return self._local(term.detail)
            case Kind.GLOBAL:
                return _looked_up(term.detail, self._frame.f_globals, self._frame.f_builtins)
            case Kind.ATTRIBUTE:
                return self._attribute(parts[0], term.detail)
            case Kind.ITEM:
                return self._item(*parts)
            case Kind.INDEX if all(map(self._is_index, parts)):
                return _Unseen.INDEX
            case Kind.OPERATOR if term.detail != "@":
                return self._elementwise(term, parts)
            case Kind.CALL:
                return self._call(term, parts[0], parts[1:])
            case Kind.STORE:
                return self._store(term, parts[0])
            case Kind.RETURN if not term.is_guarded:
                for name in list(self._stored):
                    self._store_in(name, None)
        raise _Unsafe

    def _local(self, name: str) -> Any:
        if name not in self._stored:
            return _looked_up(name, self._locals)
        value = self._stored[name]
        if type(value) is Wait:
            value.holders += 1
        return value

    def _store(self, term: Term, value: Any) -> None:
        if term.is_guarded:
            raise _Unsafe  # if a waiting op failed, the handler would find a variable set too early
        self._store_in(term.detail, value)

    def _store_in(self, name: str, value: Any) -> None:
        earlier = self._stored.get(name)
        if type(earlier) is Wait:
            earlier.holders -= 1
        self._stored[name] = value

    def _attribute(self, owner: Any, name: str) -> Any:
        kind: Any = type(owner)
        if owner is _Unseen.ARRAY or kind in self._array_types:
            if kind is not _Unseen and name in _ARRAY_FACTS:
                return getattr(owner, name)
            if callable(getattr(np.ndarray, name, None)):
                return _Unseen.METHOD
        elif kind is ModuleType:
            return _looked_up(name, vars(owner))
        elif kind not in (_Unseen, Wait) and kind.__getattribute__ is object.__getattribute__:
            return _plain_attribute(owner, name)
        raise _Unsafe

    def _item(self, owner: Any, index: Any) -> Any:
        if self._is_array(owner) and self._is_index(index):
            return _Unseen.ARRAY
        if type(owner) in (tuple, list, dict) and type(index) in (int, str):
            try:
                return owner[index]
            except (LookupError, TypeError):
                pass
        raise _Unsafe

    def _call(self, term: Term, callee: Any, args: list[Any]) -> Any:
        if (_is_compiled_elementwise(callee) and len(args) == callee.nin) or (
            callee is abs and len(args) == 1
        ):
            return self._elementwise(term, args)
        is_math = type(callee) is BuiltinFunctionType and callee.__self__ is math
        if (is_math or callee is len or callee is float) and all(map(self._is_ready, args)):
            return _Unseen.NUMBER
        raise _Unsafe

    def _elementwise(self, term: Term, operands: list[Any]) -> Any:
        if not all(type(each) is Wait or self._is_ready(each) for each in operands):
            raise _Unsafe
        if all(map(_is_number, operands)):
            return _Unseen.NUMBER
        for each in operands:
            if type(each) is Wait:
                each.last_use = term.offset
                each.holders -= 1
        return Wait()

    def _made_by_numpy(self, term: Term) -> _Unseen:
        """As by `a @ b` or `x.max()`. Nothing can wait across those, but they give arrays or numbers."""
        parts = [self._values.get(part, _Unseen.ANYTHING) for part in term.parts]
        if term.kind is Kind.OPERATOR and all(map(self._is_ready, parts)):
            return _Unseen.ARRAY
        if term.kind is Kind.CALL and parts[0] is _Unseen.METHOD and term.parts[0].detail in REDUCTIONS:
            return _Unseen.ARRAY
        return _Unseen.ANYTHING

    def _is_ready(self, value: Any) -> bool:
        return _is_number(value) or self._is_array(value)

    def _is_array(self, value: Any) -> bool:
        return value is _Unseen.ARRAY or (type(value) in self._array_types and value.dtype.kind in "biufc")

    def _is_index(self, value: Any) -> bool:
        if type(value) is tuple:
            return all(map(self._is_index, value))
        if type(value) is slice:
            return self._is_index((value.start, value.stop, value.step))
        return value is None or value is ... or value is _Unseen.INDEX or self._is_ready(value)


def _is_compiled_elementwise(callee: Any) -> bool:
    if type(callee) is not np.ufunc or callee.signature is not None or callee.nout != 1:
        return False
    return callee.ntypes > 1 or "O" not in "".join(callee.types)  # `frompyfunc` makes one loop, of objects


def _is_number(value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, np.number | np.bool_):
        return kind.__module__ == "numpy"
    return kind in _NUMBERS or value is _Unseen.NUMBER


def _looked_up(name: str, *namespaces: Any) -> Any:
    for namespace in namespaces:
        if name in namespace:
            return namespace[name]
    raise _Unsafe


def _plain_attribute(owner: object, name: str) -> Any:
    """One that no property or `__getattr__` computes."""
    for base in type(owner).__mro__:
        found = vars(base).get(name)
        if type(found) is not MemberDescriptorType and hasattr(type(found), "__get__"):
            raise _Unsafe
    try:
        return object.__getattribute__(owner, name)
    except AttributeError:
        raise _Unsafe from None
