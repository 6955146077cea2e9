"""The NaN and infinity check: a second body for the function, in which each op is checked as it runs."""

from __future__ import annotations

import ast
import operator
import sys
import warnings
from collections.abc import Callable
from functools import partial
from io import StringIO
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

type Caller = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]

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
        text = "unseen(updater, op, get, put, owner, key)"
        finish = self._templates.expression(text, node.target, unseen=_unseen, updater=_updater, **fields)
        return self._templates.statements("finish(value)", node, finish=finish, value=node.value)[0]


def _bind(function: Callable[..., Any], left: Any, right: Any) -> Callable[[], Any]:
    """The program's frame calls the result, so an op that is not NumPy's sees no frame of ours."""
    if _is_checked([left, right]):
        return partial(_unseen, _call_checked, function, left, right)
    return partial(function, left, right)


def _watch(callee: Any) -> Any:
    kind = type(callee)
    is_method = kind is BuiltinMethodType and issubclass(type(callee.__self__), ndarray | np.ufunc)
    is_function = kind in _NUMPY_FUNCTIONS and str(callee.__module__).partition(".")[0] == "numpy"
    if kind is np.ufunc or is_method or is_function:
        return partial(_unseen, _call_checked, callee)
    return callee


def _unseen(work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Keeps our frames out of tracebacks. `work` gets a caller, whose warnings name the program's line."""
    try:
        return work(caller_in(sys._getframe(1), GENERAL), *args, **kwargs)
    except Exception as error:
        drop_caller_frames(error)
        entry = error.__traceback__
        while entry is not None and str(entry.tb_frame.f_globals.get("__name__")).startswith("executor."):
            entry = entry.tb_next
        BaseException.with_traceback(error, entry)  # a frozen dataclass would refuse the attribute
        raise  # a bare raise does not put this frame back


def _updater(caller: Caller, function: Any, get: Any, put: Any, owner: Any, key: Any) -> Callable[[Any], Any]:
    """For `owner[key] += value`, which reads its target before it evaluates the value."""
    old = caller(get, (owner, key), {})

    def finish(caller: Caller, value: Any) -> None:
        if _is_checked([old, value]):
            new = _call_checked(caller, function, old, value)
        else:
            new = caller(function, (old, value), {})
        caller(put, (owner, key, new), {})

    return partial(_unseen, finish)


def _is_checked(operands: list[Any]) -> bool:
    """The check cannot see the NaNs that are already in an array of objects, or in another library's."""
    arrays = [each for each in operands if hasattr(type(each), "__array__")]
    is_readable = all(
        issubclass(type(each), ndarray | np.generic) and each.dtype != object for each in arrays
    )
    return bool(arrays) and is_readable and current_scope.get().checked


def _call_checked(caller: Caller, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    owner = getattr(function, "__self__", None)
    read = {name: value for name, value in kwargs.items() if name != "out"}
    operands = [*args, *read.values()]
    if isinstance(owner, ndarray):
        operands.insert(0, owner)
    items = [each for operand in operands if type(operand) in (list, tuple) for each in operand]
    if not _is_checked([*operands, *items]):
        return caller(function, args, kwargs)

    ufunc = _UFUNCS.get(function, function)
    name = f"{owner.__name__}.{name_of(ufunc)}" if isinstance(owner, np.ufunc) else name_of(ufunc)
    kernel = Kernel(name, ufunc, tuple(read), key=f"numpy.{name}")
    has_out = "out" in kwargs or len(args) > getattr(ufunc, "nin", len(args))
    if has_out or function in _IN_PLACE.values():  # it may overwrite an operand
        operands = [each.copy() if isinstance(each, ndarray) else each for each in operands]
    held = held_before_writing(operands)
    log = StringIO()
    with _logging_warnings(log):
        result = caller(function, args, kwargs)
    try:
        with without_warnings():
            check_result(kernel, operands, result, held)
    except FloatingPointError as error:
        tracer.attach(error, tracer.capture(), label=label_of(kernel, operands))
        raise
    for line in log.getvalue().splitlines():  # such as that of an integer division by zero
        caller(warnings.warn, (line.removeprefix("Warning: "), RuntimeWarning), {})
    return result


def _logging_warnings(log: StringIO) -> np.errstate:
    """NumPy's warnings wait for the check. Under `-W error` one would come in place of the check's error."""
    if np.geterrcall() is not None:
        return np.errstate()  # NumPy has room for only one log, and the program uses it
    modes: Any = {kind: "log" for kind, mode in np.geterr().items() if mode == "warn"}
    return np.errstate(call=log, **modes)
