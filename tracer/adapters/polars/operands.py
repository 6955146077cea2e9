"""Remembers what each expression was made of, since Polars keeps no Python object for its parts.

The core gives every `Expr` its origin. This keeps the operands, and so their origins, alive with the result.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from inspect import unwrap
from types import FrameType, FunctionType, GeneratorType
from typing import Any
from weakref import ref

import polars as pl
from polars.expr.whenthen import ChainedThen, ChainedWhen, Then, When

from ... import WeakTable, capture, set_origin
from .._kit import instances_in, keep_with, kept_with

# Polars copies some operands into the result, so keeping them all would take quadratic memory.
MOST_DEPTH = 256

NAMESPACES = [
    type(getattr(pl.col("any"), name))
    for name, member in vars(pl.Expr).items()
    if isinstance(member, property) and getattr(member.fget, "__module__", "") == pl.Expr.__module__
]
_CONDITIONS = [When, Then, ChainedWhen, ChainedThen]
# These stand between an operand and the result, and are no part of it themselves.
_CARRIERS = frozenset([*NAMESPACES, *_CONDITIONS])
_OPERANDS = _CARRIERS | {pl.Expr, pl.selectors.Selector}
_OPERAND_TYPES = tuple(_OPERANDS)
_SOUGHT = (*_OPERANDS, GeneratorType)
_ITERATORS = frozenset(type(iter(each)) for each in ([0], (0,), {0: 0}.values()))
_WRAPPING = frozenset(("wrap_expr", "_from_pyexpr", "as_expr", *(kind.__name__ for kind in _CONDITIONS)))

# What is kept with an expression: how many calls deep it is, and its operands.
type _Record = tuple[int, list[Any]]

_clauses: WeakTable[bool] = WeakTable()
_arguments: dict[int, list[Any]] = {}  # by the id of a running frame
_generated: WeakTable[list[Any]] = WeakTable()  # by generator: the expressions built while it ran
_generators: list[ref[Any]] = []  # those that Polars may be reading now


def combining_functions() -> Iterator[str]:
    """The targets that make an expression of others. `col` and `lit` are left to the core, for speed."""
    for owner in (pl.Expr, *NAMESPACES, *_CONDITIONS):
        for name, member in vars(owner).items():
            if _wraps_an_expression(member):
                yield f"{owner.__module__}:{owner.__name__}.{name}"
    for name, member in vars(pl.functions).items():
        if name != "lit" and _wraps_an_expression(member):
            yield f"polars.functions:{name}"


def _wraps_an_expression(member: object) -> bool:
    return isinstance(member, FunctionType) and not _WRAPPING.isdisjoint(unwrap(member).__code__.co_names)


def call_started(frame: FrameType, _: None) -> None:
    """For functions that overwrite an argument with what they make of it."""
    _arguments[id(frame)] = list(frame.f_locals.values())


def call_ended(frame: FrameType, _: object) -> None:
    _arguments.pop(id(frame), None)


def given_to(frame: FrameType) -> list[Any]:
    """The operands among a running call's variables."""
    if not _arguments and not _generated._ids:  # as in nearly every call
        return instances_in(frame, _OPERAND_TYPES)
    found = instances_in(frame, _SOUGHT) + instances_in(_arguments.get(id(frame), []), _SOUGHT)
    return _without_generators(found)


def expression_built(frame: FrameType, built: Any) -> None:
    if type(built) in _OPERANDS:
        _remember(built, given_to(frame))
        if _generators:
            _keep_for_generators(built)


def clause_built(frame: FrameType, built: Any) -> None:
    """Polars makes one call of a whole `when`, so each clause gets an operand that holds its own line."""
    given = [each for each in given_to(frame) if each is not frame.f_locals.get("self")]
    for value in list(frame.f_locals.values()):
        if type(value).__name__ == "PyExpr":
            clause = pl.Expr._from_pyexpr(value)
            set_origin(clause, capture())
            _clauses[clause] = True
            _remember(clause, given)
            _remember(built, [clause])


def namespace_built(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    _remember(variables["self"], [variables["expr"]])


def inputs_listed(_: FrameType, inputs: Any) -> None:
    """A generator's expressions would be gone before the call that reads it returns."""
    if type(inputs) is GeneratorType and inputs.gi_frame is not None:
        held = list(map(_contents, inputs.gi_frame.f_locals.values()))
        _generated[inputs] = _without_generators(instances_in(held, _SOUGHT))
        _generators.append(ref(inputs))


def _contents(value: Any) -> Any:
    """What the iterator of a list, tuple or dict has yet to give, without using it up."""
    if type(value) in _ITERATORS:
        return value.__reduce__()[1]
    return value


def _keep_for_generators(built: Any) -> None:
    for reference in _generators.copy():
        generator = reference()
        if generator is None or generator.gi_frame is None:
            _generators[:] = [other for other in _generators if other is not reference]
        elif generator.gi_running:
            kept = _generated.get(generator)
            if kept is not None:
                kept.append(built)


def _remember(built: Any, found: list[Any]) -> None:
    """One call of Polars may return what another has built, so it adds to what is known."""
    depth, operands = kept_with(built) or (1, [])
    for operand in found:
        if operand is not built:
            operands.append(operand)
            inner: _Record | None = kept_with(operand)
            if inner is not None and inner[0] >= depth:
                depth = inner[0] + 1
    if depth > MOST_DEPTH:
        operands = []
    keep_with(built, (depth, operands))


def _without_generators(values: list[Any]) -> list[Any]:
    """A generator stands for the expressions that it gave."""
    found: list[Any] = []
    for value in values:
        if type(value) is GeneratorType:
            found += _generated.get(value) or ()
        else:
            found.append(value)
    return found


def expressions_among(operands: Iterable[Any]) -> list[Any]:
    """With each namespace or unfinished `when` replaced by what it carries."""
    found = []
    pending = list({id(operand): operand for operand in operands}.values())
    seen = set(map(id, pending))
    for operand in pending:
        if isinstance(operand, pl.Expr):
            found.append(operand)
        if type(operand) in _CARRIERS:
            pending += [inner for inner in operands_of(operand) if id(inner) not in seen]
            seen.update(map(id, operands_of(operand)))
    return found


def operands_of(expression: Any) -> list[Any]:
    record: _Record | None = kept_with(expression)
    if record is None:
        return []
    return record[1]


def is_clause(expression: Any) -> bool:
    return expression in _clauses


def is_too_deep(expression: Any) -> bool:
    record: _Record | None = kept_with(expression)
    return record is not None and record[0] > MOST_DEPTH
