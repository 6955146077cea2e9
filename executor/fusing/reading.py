"""Reads a function's bytecode as stretches of expressions, each of which runs straight through.

An instruction that is not understood ends its stretch. So a new version of Python can only cost speed.
"""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from types import CodeType
from typing import Any


class Kind(Enum):
    UNKNOWN = auto()  # was on the stack before the stretch began
    NULL = auto()  # the interpreter's filler beside a callee
    CONSTANT = auto()
    LOCAL = auto()
    GLOBAL = auto()
    ATTRIBUTE = auto()
    ITEM = auto()
    INDEX = auto()  # a slice or a tuple
    OPERATOR = auto()
    IN_PLACE = auto()
    CALL = auto()  # the first part is the callee
    STORE = auto()  # in a local variable
    RETURN = auto()


@dataclass(eq=False, frozen=True, slots=True)
class Term:
    """What one instruction does, with the terms that gave it its operands."""

    kind: Kind
    offset: int
    parts: tuple[Term, ...] = ()
    detail: Any = None  # a constant, a name, or an operator's symbol
    is_guarded: bool = False  # by `try` or `with`, so the frame may go on after an error here


@dataclass(frozen=True, slots=True)
class Place:
    stretch: list[Term]
    index: int
    ops_ahead: int  # the operators and calls from here on that might be fused

    @property
    def term(self) -> Term:
        return self.stretch[self.index]


_LOADS = {"LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW", "LOAD_DEREF"}
_PAIRS = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}
_OPS = (Kind.OPERATOR, Kind.IN_PLACE, Kind.CALL)
REDUCTIONS = ("max", "mean", "min", "prod", "std", "sum", "var")
_IDLE = {"NOP", "EXTENDED_ARG", "KW_NAMES"}
_NULL_LIES_BELOW_A_GLOBAL = sys.version_info < (3, 13)  # in `np.exp(x)`, `exp` is then looked up on top of it


@lru_cache(maxsize=512)
def _places(code: CodeType) -> dict[int, Place]:
    places = {}
    for stretch in _stretches(code):
        ops = [index for index, term in enumerate(stretch) if term.kind in _OPS]
        ahead = 0
        for index in reversed(ops):
            ahead = 0 if _is_never_fused(stretch[index]) else ahead + 1
            places[stretch[index].offset] = Place(stretch, index, ahead)
    return places


def _is_never_fused(term: Term) -> bool:
    if term.kind is Kind.CALL:
        return term.parts[0].kind is Kind.ATTRIBUTE and term.parts[0].detail in REDUCTIONS
    return bool(term.detail == "@")


def place_of(code: CodeType, offset: int) -> Place | None:
    """That of the operator or call at this offset."""
    return _places(code).get(offset)


def _stretches(code: CodeType) -> Iterator[list[Term]]:
    bytecode = dis.Bytecode(code)
    guarded = [range(entry.start, entry.end) for entry in bytecode.exception_entries]  # type: ignore[attr-defined]
    reader = _Reader(is_guarded=False)
    for instruction in bytecode:
        is_guarded = any(instruction.offset in offsets for offsets in guarded)
        if instruction.is_jump_target or is_guarded != reader.is_guarded:
            yield reader.terms
            reader = _Reader(is_guarded)
        if not reader.read(instruction):
            yield reader.terms
            reader = _Reader(is_guarded)
    yield reader.terms


class _Reader:
    def __init__(self, is_guarded: bool) -> None:
        self.is_guarded = is_guarded
        self.terms: list[Term] = []
        self._stack: list[Term] = []
        self._offset = 0

    def read(self, instruction: dis.Instruction) -> bool:
        """False if the stretch ends here."""
        self._offset = instruction.offset
        if instruction.opname not in _PAIRS:
            return self._read(instruction.opname, instruction.argval, instruction)
        for name, variable in zip(_PAIRS[instruction.opname], instruction.argval, strict=True):
            self._read(name, variable, instruction)
        return True

    def _read(self, name: str, value: Any, instruction: dis.Instruction) -> bool:
        number = instruction.arg or 0
        match name:
            case _ if name in _IDLE:
                pass
            case _ if name in _LOADS:
                self._push(Kind.LOCAL, 0, value)
            case "LOAD_CONST" | "LOAD_SMALL_INT":
                self._push(Kind.CONSTANT, 0, value)
            case "LOAD_COMMON_CONSTANT" if repr(value) == instruction.argrepr:  # 3.14 gives only its number
                self._push(Kind.CONSTANT, 0, value)
            case "PUSH_NULL":
                self._push(Kind.NULL, 0)
            case "LOAD_GLOBAL":
                self._push_global(value, has_null=bool(number & 1))
            case "LOAD_ATTR":
                self._push(Kind.ATTRIBUTE, 1, value)
                if number & 1:
                    self._push(Kind.NULL, 0)
            case "BINARY_SUBSCR":
                self._push(Kind.ITEM, 2)
            case "BINARY_SLICE":
                self._push(Kind.INDEX, 2)
                self._push(Kind.ITEM, 2)
            case "BUILD_SLICE" | "BUILD_TUPLE":
                self._push(Kind.INDEX, number)
            case "BINARY_OP" if instruction.argrepr == "[]":
                self._push(Kind.ITEM, 2)
            case "BINARY_OP" if instruction.argrepr.endswith("="):
                self._push(Kind.IN_PLACE, 2)
                return False  # it writes
            case "BINARY_OP":
                self._push(Kind.OPERATOR, 2, instruction.argrepr)
            case "COMPARE_OP" if not instruction.argrepr.startswith("bool"):
                self._push(Kind.OPERATOR, 2, value)
            case "UNARY_NEGATIVE" | "UNARY_INVERT":
                self._push(Kind.OPERATOR, 1)
            case "CALL":
                self._push(Kind.CALL, number + 2)
            case "CALL_KW":
                self._push(Kind.CALL, number + 3)  # the last part has the names
            case "STORE_FAST":
                self._add(Kind.STORE, 1, value)
            case "RETURN_VALUE":
                self._add(Kind.RETURN, 1)
                return False
            case _:
                return False
        return True

    def _push_global(self, name: str, has_null: bool) -> None:
        if has_null and _NULL_LIES_BELOW_A_GLOBAL:
            self._push(Kind.NULL, 0)
        self._push(Kind.GLOBAL, 0, name)
        if has_null and not _NULL_LIES_BELOW_A_GLOBAL:
            self._push(Kind.NULL, 0)

    def _push(self, kind: Kind, count: int, detail: Any = None) -> None:
        self._stack.append(self._add(kind, count, detail))

    def _add(self, kind: Kind, count: int, detail: Any = None) -> Term:
        popped = [self._stack.pop() if self._stack else Term(Kind.UNKNOWN, -1) for _ in range(count)]
        if kind is Kind.CALL:
            popped = [part for part in popped if part.kind is not Kind.NULL]
        term = Term(kind, self._offset, tuple(reversed(popped)), detail, self.is_guarded)
        if kind is not Kind.NULL:
            self.terms.append(term)
        return term
