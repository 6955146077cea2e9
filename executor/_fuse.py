"""The `fuse` decorator, and its report."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType
from typing import Any, cast

from .fusing import operands
from .fusing.expression import Expression
from .fusing.function import closure_of, fused_twin, rewrite_in, rewritten


def fuse[Function: Callable[..., Any]](function: Function, /) -> Function:
    """Speeds up a function's elementwise expressions on large NumPy arrays, and changes no result."""
    return cast(Function, _fused(function))


def _fused(function: Any) -> Any:
    kind = type(function)
    if kind is FunctionType:
        return fused_twin(function)
    if kind is MethodType:
        return MethodType(_fused(function.__func__), function.__self__)
    if kind in (staticmethod, classmethod):
        return kind(_fused(function.__func__))
    if kind is partial and not vars(function):
        return partial(_fused(function.func), *function.args, **function.keywords)
    if not callable(function):
        raise TypeError(f"fuse takes a function, not a {kind.__name__}")
    return function


def explain_fusion(function: Callable[..., Any], /) -> str:
    """Says which expressions of a fused function have run in blocks so far, and why the others have not."""
    if not callable(function):
        raise TypeError(f"explain_fusion takes a function, not a {type(function).__name__}")
    if isinstance(function, MethodType | staticmethod):
        return explain_fusion(function.__func__)
    if isinstance(function, partial):
        return explain_fusion(function.func)
    inner = _called_by_wrapper(function)
    if inner is not None:
        return explain_fusion(inner)
    if not isinstance(function, FunctionType):
        return f"not fused: a {type(function).__name__} is not a Python function"
    rewrite = rewrite_in(function.__code__)
    if rewrite is None:
        outcome = rewritten(function)
        if isinstance(outcome, str):
            return f"not fused: {outcome}"
        return "not fused: `fuse` did not reach this function; put it directly above the `def`"
    verdicts = [(each.node, _verdict(each)) for each in rewrite.expressions]
    verdicts += [(node, "not fused: this op has no other to run with") for node in rewrite.single_ops]
    verdicts.sort(key=lambda pair: (pair[0].lineno, pair[0].col_offset))
    lines = [f"line {node.lineno}: {ast.unparse(node)}: {verdict}" for node, verdict in verdicts]
    return "\n".join(lines) or "not fused: its statements have no elementwise expression"


def _called_by_wrapper(function: Any) -> Any:
    """What another decorator's wrapper calls, which may be a fused twin. None if it is no such wrapper."""
    wrapped = getattr(function, "__wrapped__", None)
    if wrapped is None or not isinstance(function, FunctionType):
        return wrapped
    for value in closure_of(function).values():
        if type(value) is FunctionType and value is not function and _is_twin(value, wrapped):
            return value
    return None if _is_twin(function, wrapped) else wrapped


def _is_twin(function: FunctionType, other: Any) -> bool:
    if type(other) is not FunctionType or function is other:
        return False
    one, two = function.__code__, other.__code__
    return (one.co_filename, one.co_firstlineno) == (two.co_filename, two.co_firstlineno)


def _verdict(expression: Expression) -> str:
    if expression.has_fused and expression.refusal:
        return f"fused, but not when {expression.refusal}"
    if expression.has_fused:
        return "fused"
    reason = expression.refusal or f"it has not been tried on an array of {operands.LARGE:,} elements or more"
    return f"not fused: {reason}"
