"""Makes the fused twin of a function: the same closure, defaults and metadata, with rewritten code."""

from __future__ import annotations

import ast
import builtins
from contextlib import suppress
from copy import deepcopy
from functools import WRAPPER_ASSIGNMENTS
from types import CellType, CodeType, FunctionType
from typing import Any

import tracer

from .checked import Checker
from .rewrite import Fuser
from .source import SCOPES, Definition, NoSource, Source, find_source
from .templates import Templates

_BODY = """
if rewrite.options().check_nan_inf:
    checked
else:
    fused
"""

# A `def` that runs again is not compiled again. The key has the file, since equal code may be of two.
_cache: dict[tuple[CodeType, str], CodeType | str] = {}  # a string says why there is no new code
_MOST_CACHED = 256


class Rewrite:
    """What was done to a function. It is among the constants of the new code."""

    def __init__(self, source: Source, fuser: Fuser) -> None:
        self.options = tracer.options
        self.only_called = _names_only_called(source)
        self.expressions, self.single_ops = fuser.expressions, fuser.single_ops


def rewrite_in(code: CodeType) -> Rewrite | None:
    """None unless it is the code of a fused function."""
    return next((each for each in code.co_consts if type(each) is Rewrite), None)


def rewritten(function: FunctionType) -> CodeType | str:
    """The function's new code, or the reason why it can have none."""
    key = function.__code__, function.__code__.co_filename
    outcome = _cache.get(key)
    if outcome is None:
        try:
            outcome = _compile_again(function)
        except NoSource as reason:
            outcome = str(reason)
        except (RecursionError, SyntaxError):
            outcome = "it is nested too deeply to be compiled again"
        if len(_cache) >= _MOST_CACHED:
            _cache.clear()
        _cache[key] = outcome
    return outcome


def fused_twin(function: FunctionType) -> FunctionType:
    """The function itself, if it is fused already or cannot be."""
    if rewrite_in(function.__code__):
        return function
    code = rewritten(function)
    if isinstance(code, str):
        return function
    rewrite = rewrite_in(code)
    assert rewrite is not None
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    # Another decorator's wrapper gets the twin of what it wraps, if it cannot tell the two apart.
    closure = closure_of(function)
    for name, value in closure.items():
        is_wrapped = type(value) is FunctionType and value is vars(function).get("__wrapped__")
        if is_wrapped and value is not function and name in rewrite.only_called:
            cells[name] = CellType(fused_twin(value))
    twin = FunctionType(code, function.__globals__, None, function.__defaults__, (*cells.values(),))
    twin.__kwdefaults__ = function.__kwdefaults__
    for name in WRAPPER_ASSIGNMENTS:
        setattr(twin, name, getattr(function, name))
    # Attributes are shared, since a wrapper may go on to set its own, such as a count of calls.
    if vars(function) or any(value is function for value in closure.values()):
        twin.__dict__ = vars(function)
    else:
        twin.__dict__ = {"__wrapped__": function}
    return twin


def closure_of(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            values[name] = cell.cell_contents
    return values


def _compile_again(function: FunctionType) -> CodeType:
    source, templates = find_source(function.__code__, function.__globals__), Templates()
    fuser = Fuser(templates, vars(builtins) | function.__globals__ | closure_of(function))
    _rewrite_body(source.definition, templates, fuser, Rewrite(source, fuser))
    code = next(filter(templates.is_used_by, source.compile()))
    if code.co_freevars != source.code.co_freevars:
        raise NoSource("it is a lambda that uses a variable of a comprehension or of another lambda")
    return templates.link(code).replace(co_qualname=source.code.co_qualname)


def _rewrite_body(definition: Definition, templates: Templates, fuser: Fuser, rewrite: Rewrite) -> None:
    start = 0 if ast.get_docstring(definition) is None else 1
    declarations = _Declarations()
    block = declarations.visit(ast.Module(deepcopy(definition.body[start:]), []))
    body = block.body or [ast.copy_location(ast.Pass(), definition.body[0])]
    checked = Checker(templates).visit(ast.Module(deepcopy(body), [])).body
    fused = fuser.visit(ast.Module(list(body), [])).body
    definition.body[start:] = [
        *declarations.found,
        *templates.statements(_BODY, body[0], rewrite=rewrite, checked=checked, fused=fused),
    ]


class _Declarations(ast.NodeTransformer):
    """Takes out `global` and `nonlocal`, which must come before both copies of the body."""

    def __init__(self) -> None:
        self.found: list[ast.stmt] = []

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, (*SCOPES, ast.expr)):
            return node
        if isinstance(node, ast.Global | ast.Nonlocal):
            self.found.append(node)
            return ast.copy_location(ast.Expr(ast.copy_location(ast.Constant(None), node)), node)
        return self.generic_visit(node)


def _names_only_called(source: Source) -> set[str]:
    """The closure variables that are never passed on, compared or assigned: only called, or asked a name."""
    nodes = [node for statement in source.definition.body for node in ast.walk(statement)]
    harmless = {node.func for node in nodes if type(node) is ast.Call}
    harmless |= {
        node.value for node in nodes if type(node) is ast.Attribute and node.attr in WRAPPER_ASSIGNMENTS
    }
    others = {node.id for node in nodes if type(node) is ast.Name and node not in harmless}
    for node in ast.walk(source.module):
        if isinstance(node, ast.Nonlocal):  # another function may assign it
            others.update(node.names)
    return set(source.code.co_freevars) - others
