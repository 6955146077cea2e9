"""Finds the syntax tree that a code object was compiled from, and compiles it with another body."""

from __future__ import annotations
import __future__

import ast
import linecache
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import CodeType
from typing import Any, NamedTuple

type Definition = ast.FunctionDef | ast.AsyncFunctionDef

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


class NoSource(Exception):
    """The message says why, for the user."""


@contextmanager
def _without_warnings(filename: str) -> Iterator[None]:
    """The compiler's warnings were shown when the file was loaded. It gives them in the name of the file.

    `catch_warnings` would silence other threads, and make each warning that is shown only once appear again.
    """
    # From Python 3.14 each context may have filters of its own.
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    quiet = ("ignore", None, Warning, re.compile(re.escape(filename.removesuffix(".py")) + "$"), 0)
    filters.insert(0, quiet)
    try:
        yield
    finally:
        with suppress(ValueError):  # another thread has reset the filters
            filters.remove(quiet)


class Source(NamedTuple):
    code: CodeType
    module: ast.Module  # the statement around the function, which gives it its closure and its class
    definition: Definition

    def compile(self) -> Iterator[CodeType]:
        """All code objects of the module as it stands now, outermost first."""
        flags = self.code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        with _without_warnings(self.code.co_filename):
            return _nested(compile(self.module, self.code.co_filename, "exec", flags, dont_inherit=True))


def find_source(code: CodeType, namespace: dict[str, Any]) -> Source:
    """The text counts as the source only if it compiles to this very code."""
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, namespace))
    if not text:
        raise NoSource("its source is not available")
    try:
        with _without_warnings(code.co_filename):
            tree = ast.parse(text, code.co_filename)
        for statement in tree.body:
            if not _first_line(statement) <= code.co_firstlineno <= (statement.end_lineno or 0):
                continue
            node = _node_of(code, statement)
            if node is None:
                continue
            # A call on an imported name compiles differently, but a notebook compiles each statement alone.
            for context in (list(_imports(tree)), []):
                module = ast.Module([*context, statement], [])
                source = Source(code, module, _as_definition(node))
                if code in source.compile():
                    if isinstance(node, ast.Lambda):
                        _insert_beside(node, source.definition, module)
                    return source
    except (SyntaxError, ValueError):
        pass
    if code.co_filename == "<string>":  # under `python -c`, 3.13 gives that text for whatever `eval` runs
        raise NoSource("its source is not available")
    raise NoSource(
        "its source is not the code that was loaded: the file changed, or an import hook rewrote it"
    )


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])


def _imports(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import | ast.ImportFrom):
            if getattr(child, "module", None) != "__future__":
                yield child
        elif not isinstance(child, (*SCOPES, ast.expr)):
            yield from _imports(child)


def _node_of(code: CodeType, statement: ast.stmt) -> Definition | ast.Lambda | None:
    found = [
        node
        for node in ast.walk(statement)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and _first_line(node) == code.co_firstlineno
    ]
    if len(found) == 1:
        return found[0]
    # Of several lambdas on one line, it is the innermost whose body holds all of the instructions.
    starts = [(line, start) for line, _, start, end in code.co_positions() if line and start and end]
    for node in reversed(found):
        if starts and isinstance(node, ast.Lambda):
            first = node.body.lineno, node.body.col_offset
            last = node.body.end_lineno or 0, node.body.end_col_offset or 0
            if all(first <= start < last for start in starts):
                return node
    return None


def _as_definition(node: Definition | ast.Lambda) -> Definition:
    """A lambda cannot hold statements, so a `def` of the same name stands in for it."""
    if not isinstance(node, ast.Lambda):
        return node
    body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node.body)]
    definition = ast.FunctionDef("<lambda>", node.args, body, decorator_list=[], returns=None, type_params=[])
    return ast.copy_location(definition, node)


def _insert_beside(node: ast.Lambda, definition: Definition, module: ast.Module) -> None:
    """Puts the definition before the innermost statement around the lambda, where it sees the same names."""
    places = [
        (block, index)
        for parent in ast.walk(module)
        for _, block in ast.iter_fields(parent)
        if isinstance(block, list)
        for index, each in enumerate(block)
        if isinstance(each, ast.stmt) and node in ast.walk(each)
    ]
    block, index = places[-1]
    block.insert(index, definition)
