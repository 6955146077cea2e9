"""Builds syntax from text, and lets that syntax name our objects without a variable for them.

A global or a closure variable would show in the program's `globals()` or `locals()`. So each object is
compiled as a marker string, which is then swapped for it among the constants of the code.
"""

from __future__ import annotations

import ast
from types import CodeType
from typing import Any

_MARKER = "\0executor.fuse "


class Templates:
    def __init__(self) -> None:
        self._objects: dict[str, object] = {}

    def statements(self, text: str, at: ast.stmt | ast.expr, /, **fields: Any) -> list[ast.stmt]:
        """Each name in the text is a field: an expression, a list of nodes, or any other object."""
        tree = ast.parse(text)
        for node in ast.walk(tree):
            ast.copy_location(node, at)
            if isinstance(node, ast.Break):  # with no line of its own, a debugger does not stop at it
                node.lineno = node.end_lineno = node.col_offset = node.end_col_offset = -1
            elif isinstance(node, ast.Attribute):  # the compiler puts it on the last line of its span
                node.end_lineno, node.end_col_offset = node.lineno, node.col_offset
        for name, value in fields.items():
            if not isinstance(value, ast.AST | list):
                fields[name] = self._constant(value, at)
        _Filler(fields).visit(tree)
        return tree.body

    def expression(self, text: str, at: ast.stmt | ast.expr, /, **fields: Any) -> ast.expr:
        [statement] = self.statements(text, at, **fields)
        assert isinstance(statement, ast.Expr)
        return statement.value

    def is_used_by(self, code: CodeType) -> bool:
        return any(type(each) is str and each in self._objects for each in code.co_consts)

    def link(self, code: CodeType) -> CodeType:
        constants = list(code.co_consts)
        for index, constant in enumerate(constants):
            if type(constant) is CodeType:
                constants[index] = self.link(constant)
            elif type(constant) is str:
                constants[index] = self._objects.get(constant, constant)
        return code.replace(co_consts=tuple(constants))

    def _constant(self, value: object, at: ast.stmt | ast.expr) -> ast.expr:
        marker = f"{_MARKER}{id(value)}"
        self._objects[marker] = value
        return ast.copy_location(ast.Constant(marker), at)


class _Filler(ast.NodeTransformer):
    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def visit_Name(self, node: ast.Name) -> Any:
        return self._fields[node.id]

    def visit_Expr(self, node: ast.Expr) -> Any:
        if isinstance(node.value, ast.Name):  # on a line of its own, a field is a list of statements
            return self._fields[node.value.id]
        return self.generic_visit(node)


def is_mangled(attribute: str) -> bool:
    """In a class the compiler renames such an attribute, so its text cannot be used to look it up."""
    return attribute.startswith("__") and not attribute.endswith("__")
