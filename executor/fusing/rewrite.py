"""Puts a fused route beside each statement that has an elementwise expression.

The statement itself stays, and so does each expression within the fused route. Whenever the route is
not taken, the program's own code runs, at its own lines and columns.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np

from . import operands
from .expression import Expression, Gate, Update, is_pure, parts_of_operator, ufunc_modules
from .source import SCOPES
from .templates import Templates, is_mangled

# The loop runs once, so that `break` can skip the original. A name without a value is left for the
# original to report, outside of our `except`, and after whatever the ops before it do.
_STATEMENT = """
while True:
    if is_open:
        spend
        try:
            names
        except NameError:
            pass
        else:
            if any_is_large:
                fused
                break
    original
    break
"""
_EXPRESSION = "(attempt(names) or [original]).pop()"
_UPDATE = """
if not attempt(names):
    original
"""
_IS_LARGE = "type(name) is ndarray and name.size >= large"

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

type _Operand = tuple[str, operands.Path | None]  # a variable, and the way from it if it is not the operand


class Fuser(ast.NodeTransformer):
    """`known` has the values of outer names so far. They guide what is tried, and each run looks again."""

    def __init__(self, templates: Templates, known: dict[str, Any]) -> None:
        self._templates, self._known = templates, known
        self._loop_gates: list[Gate] | None = None  # within the outermost loop
        self.expressions: list[Expression] = []
        self.single_ops: list[ast.expr] = []

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, (*SCOPES, ast.expr)):
            return node
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return | ast.Expr):
            return self._statement(node)
        if isinstance(node, ast.For | ast.AsyncFor | ast.While) and self._loop_gates is None:
            return self._outermost_loop(node)
        return self.generic_visit(node)

    def _outermost_loop(self, loop: ast.stmt) -> list[ast.stmt]:
        gates = self._loop_gates = []
        self.generic_visit(loop)
        self._loop_gates = None
        resets = [self._templates.statements("gate.reset()", loop, gate=gate)[0] for gate in gates]
        return [*resets, loop]

    def _statement(self, original: ast.stmt) -> list[ast.stmt]:
        fused, gate = deepcopy(original), Gate()
        update = self._as_update(fused)
        expressions: list[Expression]
        if update is None:
            expressions = [Expression(node, gate) for node in self._largest_expressions(fused)]
        else:
            expressions = [Update(update, gate)]
        found = dict.fromkeys(operand for each in expressions for operand in self._operands(each.node))
        if not found:
            return [original]
        self.expressions += expressions
        if update is None:
            _Replacer({each.node: self._route(each) for each in expressions}).visit(fused)
        else:
            fields = self._attempt(expressions[0])
            [fused] = self._templates.statements(_UPDATE, update.left, original=[fused], **fields)
        test = self._any_is_large(list(found), gate, _first_evaluated(original))
        return self._guarded(original, fused, expressions, test)

    def _guarded(
        self, original: ast.stmt, fused: ast.stmt, expressions: list[Expression], any_is_large: ast.expr
    ) -> list[ast.stmt]:
        gate = expressions[0].gate
        # Debuggers and coverage see the first line that the original would have run, and no other.
        at = _first_evaluated(original)
        templates = self._templates
        is_open: ast.expr = ast.copy_location(ast.Constant(True), at)
        spend = []
        if self._loop_gates is not None:
            self._loop_gates.append(gate)
            is_open = templates.expression("gate.patience", at, gate=gate)
            spend = templates.statements("gate.spend()", at, gate=gate)
        names = dict.fromkeys(name for each in expressions for name in each.names)
        return templates.statements(
            _STATEMENT,
            at,
            is_open=is_open,
            spend=spend,
            names=[ast.copy_location(ast.Expr(_load(name, at)), at) for name in names],
            NameError=NameError,
            any_is_large=any_is_large,
            fused=[fused],
            original=[original],
        )

    def _route(self, expression: Expression) -> ast.expr:
        at = _first_evaluated(expression.node)
        return self._templates.expression(
            _EXPRESSION, at, original=expression.node, **self._attempt(expression)
        )

    def _attempt(self, expression: Expression) -> dict[str, Any]:
        at = _first_evaluated(expression.node)
        return {"attempt": expression.attempt, "names": [_load(name, at) for name in expression.names]}

    def _as_update(self, statement: ast.stmt) -> ast.BinOp | None:
        """`target + value`, for an update of a slice in several dimensions."""
        match statement:
            case ast.AugAssign(ast.Subscript(_, ast.Tuple([_, *inner])) as target, symbol, value):
                node = ast.copy_location(ast.BinOp(target, symbol, value), statement)
                is_sliced = any(isinstance(each, ast.Slice) for each in inner)
                is_arithmetic = isinstance(symbol, ast.Add | ast.Sub | ast.Mult | ast.Div)
                if is_sliced and is_arithmetic and self._is_readable(node) and self._count_ops(value) > 1:
                    return node
        return None

    def _largest_expressions(self, node: ast.AST) -> Iterator[ast.expr]:
        if isinstance(node, (*SCOPES, *_COMPREHENSIONS)):
            return
        if isinstance(node, ast.expr) and self._arguments(node) is not None and self._is_readable(node):
            count = self._count_ops(node)
            if count > 1:
                yield node
            elif count:
                self.single_ops.append(node)
            return
        if isinstance(node, ast.expr) and parts_of_operator(node):
            self.single_ops.append(node)
        for child in ast.iter_child_nodes(node):
            if child is not getattr(node, "annotation", None):  # which is never evaluated
                yield from self._largest_expressions(child)

    def _arguments(self, node: ast.expr) -> list[ast.expr] | None:
        """None unless the node is an elementwise op."""
        if isinstance(node, ast.Call):
            return node.args if not node.keywords and self._may_be_pure(node.func) else None
        parts = parts_of_operator(node)
        return None if parts is None else parts[1]

    def _may_be_pure(self, callee: ast.expr) -> bool:
        function = self._lookup(callee)
        if function is not operands.UNKNOWN:
            return is_pure(function)
        name = getattr(callee, "attr", None) or getattr(callee, "id", "")  # all we have after a local import
        return any(is_pure(operands.attribute(home, name)) for home in ufunc_modules())

    def _lookup(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            return operands.attribute(self._lookup(node.value), node.attr)
        if isinstance(node, ast.Name):
            return self._known.get(node.id, operands.UNKNOWN)
        return operands.UNKNOWN

    def _is_readable(self, node: ast.expr | None) -> bool:
        """True if `Expression` can evaluate all of this syntax."""
        match node:
            case None | ast.Name() | ast.Constant():
                return True
            case ast.Attribute(owner, name):
                return not is_mangled(name) and self._is_stored(owner)
            case ast.Subscript(owner, key):
                return self._is_stored(owner) and self._is_readable(key)
            case ast.Slice(lower, upper, step):
                return all(map(self._is_readable, (lower, upper, step)))
            case ast.Tuple(items):
                return all(map(self._is_readable, items))
            case ast.Call(callee) if not self._is_stored(callee):
                return False
        arguments = self._arguments(node)
        return arguments is not None and all(map(self._is_readable, arguments))

    def _is_stored(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and self._is_readable(node)

    def _count_ops(self, node: ast.expr) -> int:
        arguments = self._arguments(node)
        if arguments is None or not any(isinstance(each, ast.Name) for each in ast.walk(node)):
            return 0
        return 1 + sum(map(self._count_ops, arguments))

    def _operands(self, node: ast.expr) -> Iterator[_Operand]:
        arguments = self._arguments(node)
        if arguments is not None:
            for argument in arguments:
                yield from self._operands(argument)
        elif isinstance(node, ast.Name):
            yield node.id, None
        else:
            path: operands.Path = ()
            while isinstance(node, ast.Attribute | ast.Subscript):
                if isinstance(node, ast.Attribute):
                    path = ((True, node.attr), *path)
                elif isinstance(node.slice, ast.Constant):
                    path = ((False, node.slice.value), *path)
                else:
                    path = ()
                node = node.value
            if isinstance(node, ast.Name):
                yield node.id, path

    def _any_is_large(self, found: list[_Operand], gate: Gate, at: ast.stmt | ast.expr) -> ast.expr:
        fill = self._templates.expression
        tests, looks = [], []
        for name, path in found:
            value = _load(name, at)
            if path is None:
                tests.append(
                    fill(_IS_LARGE, at, name=value, type=type, ndarray=np.ndarray, large=operands.LARGE)
                )
            else:
                looks.append(
                    fill("look(name, path)", at, look=operands.may_lead_to_large, name=value, path=path)
                )
        if looks and self._loop_gates is None:  # a look costs as much as an op on a small array
            looks = [fill("gate.is_due() and looks", at, gate=gate, looks=_any_of(looks, at))]
        return _any_of(tests + looks, at)


class _Replacer(ast.NodeTransformer):
    def __init__(self, replacements: dict[ast.expr, ast.expr]) -> None:
        self._replacements = replacements

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.expr) and node in self._replacements:
            return self._replacements[node]
        return self.generic_visit(node)


def _any_of(tests: list[ast.expr], at: ast.stmt | ast.expr) -> ast.expr:
    return tests[0] if len(tests) == 1 else ast.copy_location(ast.BoolOp(ast.Or(), tests), at)


def _load(name: str, at: ast.stmt | ast.expr) -> ast.expr:
    return ast.copy_location(ast.Name(name, ast.Load()), at)


def _first_evaluated(node: ast.stmt | ast.expr) -> ast.stmt | ast.expr:
    match node:
        case ast.AugAssign(first) | ast.BinOp(first) | ast.Call(first) | ast.Compare(first):
            return _first_evaluated(first)
    value = getattr(node, "value", None)
    return _first_evaluated(value) if isinstance(value, ast.expr) else node
