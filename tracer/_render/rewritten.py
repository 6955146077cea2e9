"""Tells code that a tool has instrumented in memory from code whose file was edited.

Profilers and type checkers add calls to the syntax tree, and give them the places of nodes that are already
there. So their code does all that the text says, and more, but only at places that the text has. An edit
breaks one of the two.
"""

from __future__ import annotations

import ast
import dis
from collections import Counter
from collections.abc import Iterable, Iterator
from types import CodeType

_WITH_A_NAME = frozenset(dis.hasname + dis.haslocal + dis.hasfree)
_OPERATORS = frozenset({"BINARY_OP", "COMPARE_OP", "IS_OP", "CONTAINS_OP"})


def is_instrumented(code: CodeType, originals: Iterable[CodeType], tree: ast.AST) -> bool:
    """Is `code` one of `originals` with additions? They are what the file's `tree` compiles to."""
    operands = _operands(code)
    spans = {_span(node) for node in ast.walk(tree)}
    unknown = _places(code) - spans
    # The compiler also makes a few places that are no node's, as for a method call over several lines.
    return any(_operands(each) < operands and unknown <= _places(each) for each in originals)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Also those of nested functions, which may be the only ones with additions."""
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            yield from _instructions(instruction.argval)
        else:
            yield instruction


def _operands(code: CodeType) -> Counter[tuple[int | None, str]]:
    """The names, constants and operators in each line. Unlike opcodes, they do not depend on what is near."""
    return Counter(
        (each.positions.lineno, operand)
        for each in _instructions(code)
        if each.positions
        for operand in _operands_of(each, each.positions)
    )


def _operands_of(instruction: dis.Instruction, place: dis.Positions) -> Iterable[str]:
    name, value = instruction.opname, instruction.argval
    if instruction.opcode in _WITH_A_NAME:
        return value if isinstance(value, tuple) else [value]  # one instruction may load two variables
    if name == "BINARY_OP" and instruction.argrepr.endswith("="):
        return []  # typeguard turns `+=` into a call
    if name in _OPERATORS:
        return [f"{name} {value}"]
    if name.startswith("BUILD_"):
        return [name]
    if instruction.opcode in dis.hasconst or name in ("LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT"):
        # The compiler adds and copies a `return None` of its own as it sees fit.
        is_written = value is not None or (place.end_col_offset or 0) - (place.col_offset or 0) == len("None")
        return [repr(value)] if is_written else []
    return []


def _places(code: CodeType) -> set[tuple[int | None, ...]]:
    """Without the empty ones, which stand for no text, and those that the compiler derives from a tool's."""
    places: set[dis.Positions] = set()
    moved_starts = set()
    follows_an_added_name = False
    for instruction in _instructions(code):
        place = instruction.positions or dis.Positions()
        if follows_an_added_name and instruction.opname == "LOAD_ATTR":
            # The compiler moves an attribute, and a call of it, to the last line of its place.
            moved_starts.add((place.lineno, place.col_offset))
        # No name in a text takes several lines, so this one has borrowed the place of a whole statement.
        is_a_name = instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL")
        follows_an_added_name = is_a_name and place.lineno != place.end_lineno
        if place.lineno and (place.lineno, place.col_offset) != (place.end_lineno, place.end_col_offset):
            places.add(place)
    return {tuple(place) for place in places if (place.lineno, place.col_offset) not in moved_starts}


def _span(node: ast.AST) -> tuple[int | None, ...]:
    return tuple(getattr(node, name, None) for name in dis.Positions._fields)
