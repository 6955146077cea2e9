"""The parts of a step's expressions. An op, which is what can be blamed, is a step or one such part."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from weakref import ref

import polars as pl

from ... import Origin, origin_of
from .operands import MOST_DEPTH, expressions_among, is_clause, is_too_deep, operands_of
from .steps import Step

_CALL = re.compile(r"\.?([\w.]+)")
_OPERATOR = re.compile(r"\[?\(\) (\S+) \(\)\]?")
_SELECTOR = re.compile(r'\bcs\.|\bnth\(|col\("(\*|\^.*\$)"\)')
# The other inputs of these calls are evaluated on the insides of the first.
_SCOPES = frozenset(
    "list.eval list.agg arr.eval arr.agg array.eval array.agg cumulative_eval Cumulative_eval "
    "struct.with_fields struct.eval".split()
)


class Part:
    """One call or operator in an expression. `whole` is the part that it is an input of."""

    def __init__(self, step: Step, expression: Any, whole: Part | None = None) -> None:
        self.step = step
        self.expression = expression  # a PyExpr
        self._whole = None if whole is None else ref(whole)  # a cycle would keep the query's data alive
        self.depth: int = 0
        if whole is not None:
            self.depth = whole.depth + 1

    @property
    def whole(self) -> Part | None:
        return None if self._whole is None else self._whole()

    @cached_property
    def text(self) -> str:
        return str(self.expression.to_str())

    @cached_property
    def inputs(self) -> list[Part]:
        """The expression whose method was called comes first."""
        if self.is_cut_off:
            return []
        return [Part(self.step, each, self) for each in reversed(self.expression.meta_pop(None))]

    @property
    def is_cut_off(self) -> bool:
        """Then it stands for all that is in it."""
        return self.depth >= MOST_DEPTH

    @cached_property
    def own_text(self) -> str:
        """Without that of its inputs, as in `.strict_cast(Int8)`."""
        text = self.text
        for inner in sorted((each.text for each in self.inputs), key=len, reverse=True):
            text = text.replace(inner, "", 1)
        return text

    @cached_property
    def call(self) -> str:
        """As Polars prints it: `strict_cast`, `str.contains` or `>`. Empty for columns and literals."""
        if not self.inputs:
            return ""
        found = _OPERATOR.fullmatch(self.own_text) or _CALL.match(self.own_text)
        if found is None:
            return self.own_text
        return found[1]

    @property
    def is_literal(self) -> bool:
        return not re.search(r"\b(col|element|field|len|nth)\(|\bcs\.", self.text)

    @property
    def scope(self) -> Part | None:
        """The call, such as `list.eval`, inside which this part is evaluated."""
        if self.whole is None:
            return None
        if self.whole.call in _SCOPES and self is not self.whole.inputs[0]:
            return self.whole
        return self.whole.scope

    def columns(self) -> set[str] | None:
        """Those that it reads, or None if only a schema can tell."""
        if self.scope is not None:
            return self.scope.columns()
        if _SELECTOR.search(self.text):
            return None
        return set(self.expression.meta_root_names())

    def standalone(self) -> Any:
        """A PyExpr that evaluates this part and no more, or None if there is none."""
        expression = self.expression
        scope = self.scope
        while scope is not None:
            subject = pl.Expr._from_pyexpr(scope.inputs[0].expression)
            inner = pl.Expr._from_pyexpr(expression)
            if scope.call.startswith("list."):
                expression = subject.list.eval(inner)._pyexpr
            elif scope.call == "struct.with_fields":
                expression = subject.struct.with_fields(inner)._pyexpr
            else:
                return None
            scope = scope.scope
        return expression

    def inward(self) -> list[Part]:
        """This part, and all that it holds."""
        found = [self]
        for part in found:
            found += part.inputs
        return found

    def outward(self) -> Iterator[Part]:
        """This part, and each that holds it."""
        part: Part | None = self
        while part is not None:
            yield part
            part = part.whole

    @cached_property
    def built(self) -> list[Any]:
        """The program's `Expr` objects that this part is. None for what Polars added by itself."""
        for operands in self._operands_around():
            matches = [each for each in operands if self._equals(each._pyexpr)]
            if matches:
                return [inner for match in matches for inner in self._innermost(match)]
        return []

    def _innermost(self, match: Any) -> list[Any]:
        """Polars may wrap an operand anew, and then the one inside is the program's."""
        inside = [each for each in expressions_among(operands_of(match)) if self._equals(each._pyexpr)]
        inside = [each for each in inside if origin_of(each) is not None]
        return [inner for each in inside for inner in self._innermost(each)] or [match]

    def origins(self) -> list[Origin | None]:
        """Several if equal expressions from different places met in one call."""
        around = [self.step.origin]
        for part in reversed(list(self.outward())):
            if part.is_cut_off or any(map(is_too_deep, part.built)):
                return [self.step.origin]
            # Polars wraps some operands anew, as in `filter(a, b)`. Such a copy was built in hidden frames
            # of the call that took the operand, and is no place of its own.
            outer = [origin.frames() for origin in filter(None, around)]
            own = filter(None, map(origin_of, part.built))
            around = [origin for origin in own if origin.frames() not in outer] or around
        if self.call == "when":
            around = self._clause_origins() or around
        if not self.inputs:  # Polars folds `col("a").exclude("b")` into one selector
            around += filter(None, map(origin_of, self._operands))
        return list(dict.fromkeys(around))

    def _clause_origins(self) -> list[Origin | None]:
        """Any clause of a branch may be the one that does not fit the others."""
        for operands in (self._operands, *self._operands_around()):
            clauses = [each for each in operands if is_clause(each)]
            own = [each for each in clauses if any(inner._equals(each._pyexpr) for inner in self.inputs)]
            if own:
                return list(map(origin_of, own))
        return []

    @cached_property
    def _operands(self) -> list[Any]:
        return expressions_among(operand for each in self.built for operand in operands_of(each))

    def _operands_around(self) -> Iterator[list[Any]]:
        # From the outside first, so that no look-up has to recurse.
        wholes = list(self.outward())[1:]
        yield from reversed([whole._operands for whole in reversed(wholes)])
        yield expressions_among(self.step.operands)

    def _equals(self, other: Any) -> bool:
        if self.expression.meta_eq(other):
            return True
        return not self.expression.meta_eq(self.expression) and other.to_str() == self.text  # holds a NaN


type Op = Step | Part


def step_at(op: Op) -> Step:
    if isinstance(op, Part):
        return op.step
    return op


def origins_at(op: Op) -> list[Origin | None]:
    if isinstance(op, Part):
        return op.origins()
    return [op.origin]


def parts_of(step: Step) -> list[Part]:
    """All parts of its expressions, each after its inputs."""
    found = []
    pending = [Part(step, expression) for expression in step.expressions]
    while pending:
        part = pending.pop()
        pending += part.inputs
        found.append(part)
    found.reverse()
    return found
