"""The NaN and infinity check: a second body for the function, in which each op is checked as it runs."""

from __future__ import annotations

import ast
import operator
import sys
from collections.abc import Callable
from functools import partial
from types import BuiltinMethodType, FunctionType
from typing import Any

import numpy as np
from numpy import ndarray

import tracer

from ..graph.nodes import Kernel, current_scope, name_of
from ..runtime.callers import GENERAL, caller_in, drop_caller_frames
from ..runtime.failures import label_of
from ..runtime.nan_check import check_result, held_before_writing, without_warnings
from .expression import OPERATORS
from .source import SCOPES
from .templates import Templates, is_mangled

_BINARY = {**OPERATORS, ast.MatMult: (operator.matmul, np.matmul)}
_IN_PLACE = {
    symbol: getattr(operator, f"i{_BINARY[symbol][0].__name__.rstrip('_')}")
    for symbol in ast.operator.__subclasses__()
}
_UFUNCS = dict(_BINARY.values()) | {function: _BINARY[symbol][1] for symbol, function in _IN_PLACE.items()}
_NUMPY_FUNCTIONS = (FunctionType, BuiltinMethodType, type(np.sum))


class Checker(ast.NodeTransformer):
    """Unary operators and comparisons are left alone, since they cannot make a NaN or an infinity."""

    def __init__(self, templates: Templates) -> None:
        self._templates = templates

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, (*SCOPES, ast.pattern)):
            return node
        self.generic_visit(node)
        fill = self._templates.expression
        match node:
            case ast.BinOp(left, symbol, right):
                function = _BINARY[type(symbol)][0]
                return fill("bind(op, a, b)()", node, bind=_bind, op=function, a=left, b=right)
            case ast.Call(ast.Attribute(attr="resize")):
                pass  # it would refuse an array that the check holds a reference to
            case ast.Call(callee):
                node.func = fill("watch(callee)", callee, watch=_watch, callee=callee)
            case ast.AugAssign():
                return self._update(node)
        return node

    def _update(self, node: ast.AugAssign) -> ast.stmt:
        fields: dict[str, Any] = {"op": _IN_PLACE[type(node.op)], "value": node.value}
        match node.target:
            case ast.Name(name):
                old = ast.copy_location(ast.Name(name, ast.Load()), node.target)
                fields |= {"bind": _bind, "old": old, "new": node.target}
                return self._templates.statements("new = bind(op, old, value)()", node, **fields)[0]
            case ast.Subscript(owner, key):
                fields |= {"get": operator.getitem, "put": operator.setitem, "owner": owner, "key": key}
            case ast.Attribute(owner, name) if not is_mangled(name):
                fields |= {"get": getattr, "put": setattr, "owner": owner, "key": name}
            case _:
                return node
        text = "updater(op, get, put, owner, key)(value)"
        return self._templates.statements(text, node, updater=_updater, **fields)[0]


def _bind(function: Callable[..., Any], left: Any, right: Any) -> Callable[[], Any]:
    """The program's frame calls the result, so an op that is not NumPy's sees no frame of ours."""
    if _is_checked([left, right]):
        return partial(_call_checked, function, left, right)
    return partial(function, left, right)


def _updater(function: Any, get: Any, put: Any, owner: Any, key: Any) -> Callable[[Any], Any]:
    """For `owner[key] += value`, which reads its target before it evaluates the value."""
    old = get(owner, key)
    return lambda value: put(owner, key, _bind(function, old, value)())


def _watch(callee: Any) -> Any:
    kind = type(callee)
    is_method = kind is BuiltinMethodType and issubclass(type(callee.__self__), ndarray | np.ufunc)
    is_function = kind in _NUMPY_FUNCTIONS and str(callee.__module__).partition(".")[0] == "numpy"
    if kind is np.ufunc or is_method or is_function:
        return partial(_call_checked, callee)
    return callee


def _is_checked(operands: list[Any]) -> bool:
    """The check cannot see the NaNs that are already in an array of objects, or in another library's."""
    arrays = [each for each in operands if hasattr(type(each), "__array__")]
    is_readable = all(
        issubclass(type(each), ndarray | np.generic) and each.dtype != object for each in arrays
    )
    return bool(arrays) and is_readable and current_scope.get().checked


def _call_checked(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    frame = sys._getframe(1)
    if frame.f_globals is globals() and frame.f_back is not None:  # by way of `_updater`
        frame = frame.f_back
    call = partial(caller_in(frame, GENERAL), function, args, kwargs)
    owner = getattr(function, "__self__", None)
    read = {name: value for name, value in kwargs.items() if name != "out"}
    operands = [*args, *read.values()]
    if isinstance(owner, ndarray):
        operands.insert(0, owner)
    try:
        if not _is_checked([*operands, *_items_of_sequences(operands)]):
            return call()
        ufunc = _UFUNCS.get(function, function)
        name = f"{owner.__name__}.{name_of(ufunc)}" if isinstance(owner, np.ufunc) else name_of(ufunc)
        has_out = "out" in kwargs or len(args) > getattr(ufunc, "nin", len(args))
        if has_out or function in _IN_PLACE.values():  # it may overwrite an operand
            operands = [each.copy() if isinstance(each, ndarray) else each for each in operands]
        return _check(Kernel(name, ufunc, tuple(read), key=f"numpy.{name}"), operands, call)
    except Exception as error:
        drop_caller_frames(error)
        raise


def _items_of_sequences(operands: list[Any]) -> list[Any]:
    return [each for operand in operands if type(operand) in (list, tuple) for each in operand]


def _check(kernel: Kernel, operands: list[Any], call: Callable[[], Any]) -> Any:
    held = held_before_writing(operands)
    with without_warnings():
        result = call()
        try:
            check_result(kernel, operands, result, held)
        except FloatingPointError as error:
            tracer.attach(error, tracer.capture(), label=label_of(kernel, operands))
            raise
    return result
