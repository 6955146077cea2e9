"""Computes one elementwise expression in blocks, or declines and leaves no trace."""

from __future__ import annotations

import ast
import math
import operator
import sys
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

import numpy as np
from numpy import ndarray

import tracer

from ..graph.nodes import Kernel
from ..passes.program import Step
from ..runtime.blocks import SMALLEST, is_plain, raising_in_place_of_warnings, run_in_blocks
from ..runtime.callers import refusing_warnings
from . import operands

LEAST_WORK = 1 << 24  # bytes of results, over all ops, that pay for planning the blocks
PATIENCE = 16

OPERATORS: dict[type[ast.AST], tuple[Callable[..., Any], np.ufunc]] = {
    ast.Add: (operator.add, np.add),
    ast.Sub: (operator.sub, np.subtract),
    ast.Mult: (operator.mul, np.multiply),
    ast.Div: (operator.truediv, np.divide),
    ast.FloorDiv: (operator.floordiv, np.floor_divide),
    ast.Mod: (operator.mod, np.remainder),
    ast.Pow: (operator.pow, np.power),
    ast.BitAnd: (operator.and_, np.bitwise_and),
    ast.BitOr: (operator.or_, np.bitwise_or),
    ast.BitXor: (operator.xor, np.bitwise_xor),
    ast.LShift: (operator.lshift, np.left_shift),
    ast.RShift: (operator.rshift, np.right_shift),
    ast.USub: (operator.neg, np.negative),
    ast.UAdd: (operator.pos, np.positive),
    ast.Invert: (operator.invert, np.invert),
    ast.Lt: (operator.lt, np.less),
    ast.LtE: (operator.le, np.less_equal),
    ast.Gt: (operator.gt, np.greater),
    ast.GtE: (operator.ge, np.greater_equal),
    ast.Eq: (operator.eq, np.equal),
    ast.NotEq: (operator.ne, np.not_equal),
}
_CONVERSIONS = (float, int, np.float32, np.float64)
_FAILED = "an op failed or warned, or blocks could have changed its bits"


class Declined(Exception):
    """The message says why, for the user."""


class Gate:
    """Lets a statement that is never fused stop trying, so that work on small values keeps its speed."""

    __slots__ = ("patience",)

    def __init__(self) -> None:
        self.patience = PATIENCE  # the tries that are left. Threads share it, which can cost only speed

    def reset(self) -> None:
        self.patience = PATIENCE

    def spend(self) -> None:
        left = self.patience
        self.patience = left - 1 if left else 0

    def is_due(self) -> bool:
        """Outside loops nothing resets the gate, so it still lets one try in `PATIENCE` through."""
        self.patience = left = self.patience - 1
        return left >= 0 or not left % PATIENCE


class Expression:
    """A constant of the rewritten code. It holds no values of the program."""

    def __init__(self, node: ast.expr, gate: Gate) -> None:
        self.node, self.gate = node, gate
        self.names = list(dict.fromkeys(each.id for each in ast.walk(node) if isinstance(each, ast.Name)))
        self.has_fused = False
        self.refusal: str | None = None  # the latest

    def attempt(self, *values: Any) -> list[Any] | None:
        """Takes the values of `names`. The caller pops the result, and so holds the only reference."""
        try:
            result = self._compute(_Evaluation(dict(zip(self.names, values, strict=True))))
        except Declined as reason:
            self.refusal = str(reason)
            return None
        except (ArithmeticError, MemoryError, RecursionError, TypeError, ValueError):
            self.refusal = _FAILED
            return None
        self.has_fused = True
        self.gate.reset()
        return [result]

    def _compute(self, evaluation: _Evaluation) -> Any:
        return evaluation.result(self.node)


class Update(Expression):
    """`grid[1:, 1:] += value`, as `grid[1:, 1:] + value` and a copy. NumPy is slow to update such rows."""

    def _compute(self, evaluation: _Evaluation) -> None:
        assert isinstance(self.node, ast.BinOp) and isinstance(self.node.left, ast.Subscript)
        grid, target = evaluation.value(self.node.left.value), evaluation.value(self.node.left)
        if type(grid) is not ndarray or not grid.flags.c_contiguous:  # or its elements might overlap
            raise Declined("its target is not a slice of a plain contiguous array")
        result = evaluation.result(self.node, like=target)
        # The only write. It is one call, and what it can refuse it refuses before it starts.
        _call_silently(operator.setitem, [target, ..., result])


def parts_of_operator(node: ast.AST) -> tuple[type[ast.AST], list[ast.expr]] | None:
    """The key in `OPERATORS` and the operands, if the node is an elementwise operator."""
    symbol: ast.AST
    match node:
        case ast.BinOp(left, symbol, right) | ast.Compare(left, [symbol], [right]):
            arguments = [left, right]
        case ast.UnaryOp(symbol, operand):
            arguments = [operand]
        case _:
            return None
    return (type(symbol), arguments) if type(symbol) in OPERATORS else None


def ufunc_modules() -> list[Any]:
    return [sys.modules[name] for name in ("numpy", "scipy.special") if name in sys.modules]


def is_pure(function: object) -> bool:
    """True for the functions that may be called twice on numbers. Others' ufuncs may run any code."""
    if type(function) is np.ufunc:
        is_known = any(operands.attribute(home, function.__name__) is function for home in ufunc_modules())
        return is_known and function.signature is None and function.nout == 1
    if type(function) is BuiltinFunctionType:
        return function is abs or function is len or function.__self__ is math
    return any(function is each for each in _CONVERSIONS)


class _Evaluation:
    """Ops on numbers and small arrays are computed at once. Those on large arrays become steps."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self._variables = variables
        self._steps: dict[Step, tuple[tuple[int, ...], np.dtype[Any]]] = {}  # with shape and dtype

    def result(self, node: ast.expr, like: Any = None) -> Any:
        with raising_in_place_of_warnings():
            last = self.value(node)
        steps = list(self._steps)
        work = sum(math.prod(shape) * dtype.itemsize for shape, dtype in self._steps.values())
        if type(last) is not Step or len(steps) < 2 or work < LEAST_WORK:
            raise Declined("its ops write too little to gain")
        if like is not None and self._steps[last] != (like.shape, like.dtype):
            raise Declined("its result has another shape or dtype than its target")
        values = {id(arg): arg for step in steps for arg in step.args if type(arg) is not Step}
        with tracer.running(None, "") as now:
            if not run_in_blocks(steps, {last}, values, False, now):
                raise Declined(_FAILED)
        return values[id(last)]

    def value(self, node: ast.expr | None) -> Any:
        match node:
            case None:
                return None
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._variables[name]
            case ast.Tuple(items):
                return tuple(map(self.value, items))
            case ast.Slice(lower, upper, step):
                return slice(self.value(lower), self.value(upper), self.value(step))
            case ast.Attribute(owner, name):
                return _known(operands.attribute(self.value(owner), name), node)
            case ast.Subscript(owner, key):
                return _known(operands.item(self.value(owner), self.value(key)), node)
            case ast.Call():
                return self._call(node)
        parts = parts_of_operator(node)
        assert parts is not None
        symbol, arguments = parts
        return self._apply(*OPERATORS[symbol], [self._operand(each) for each in arguments])

    def _operand(self, node: ast.expr) -> Any:
        value = self.value(node)
        if type(value) is Step or type(value) in (bool, int, float):
            return value
        is_numpy = type(value) is ndarray or type(value) in np.ScalarType
        if is_numpy and is_plain(value) and hasattr(value, "dtype") and _is_real(value.dtype):
            return value
        raise Declined(f"{ast.unparse(node)} is not a real number or a plain real array in row order")

    def _call(self, node: ast.Call) -> Any:
        function = self.value(node.func)
        if not is_pure(function):
            raise Declined(f"{ast.unparse(node.func)} is not a ufunc of NumPy or SciPy")
        arguments = [self._operand(each) for each in node.args]
        ufunc = np.absolute if function is abs else function
        if type(ufunc) is np.ufunc and len(arguments) == ufunc.nin:
            if _scipy_reports_errors(ufunc):
                raise Declined("scipy.special is set to report errors")
            return self._apply(function, ufunc, arguments)
        if type(ufunc) is np.ufunc or (function is not len and any(map(self._shape, arguments))):
            raise Declined(f"{ast.unparse(node)} is not an elementwise op with a new result")
        return _call_silently(function, arguments)

    def _apply(self, function: Callable[..., Any], ufunc: np.ufunc, arguments: list[Any]) -> Any:
        shapes = set(map(self._shape, arguments)) - {()}
        shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else max(shapes, default=())
        if math.prod(shape) < SMALLEST:
            return _call_silently(function, arguments)
        samples = list(map(self._sample, arguments))
        dtype = _call_silently(function, samples).dtype
        if dtype == np.int8 and function is not ufunc and np.result_type(samples[0]) == np.bool_:
            raise Declined("NumPy may refuse this operator on a temporary array of booleans")
        if not _is_real(dtype):
            raise Declined(f"{ufunc.__name__} gives {dtype}")
        kernel = Kernel(
            ufunc.__name__, function, key=f"operator.{function.__name__}", ufunc=ufunc, fresh=True
        )
        step = Step(kernel, tuple(arguments), None, False)
        self._steps[step] = shape, dtype
        return step

    def _shape(self, value: Any) -> tuple[int, ...]:
        if type(value) is Step:
            return self._steps[value][0]
        return getattr(value, "shape", ())

    def _sample(self, value: Any) -> Any:
        """An operand without elements, from which NumPy derives the same dtype."""
        if type(value) is Step:
            return np.empty(0, self._steps[value][1])
        return np.empty(0, value.dtype) if self._shape(value) else value


@refusing_warnings
def _call_silently(function: Callable[..., Any], arguments: list[Any]) -> Any:
    return function(*arguments)


def _known(value: Any, node: ast.expr) -> Any:
    if value is operands.UNKNOWN:
        raise Declined(f"{ast.unparse(node)} is not a stored attribute, a stored item or a slice")
    return value


def _is_real(dtype: np.dtype[Any]) -> bool:
    """A complex result's bits, and a result's byte order, depend on whether NumPy reuses a temporary."""
    return dtype.kind in "biuf" and dtype.isnative and dtype.metadata is None


def _scipy_reports_errors(ufunc: np.ufunc) -> bool:
    """Its own `errstate` does not reach other threads."""
    if vars(np).get(ufunc.__name__) is ufunc:
        return False
    modes = sys.modules["scipy.special"].geterr()
    return any(mode != "ignore" for kind, mode in modes.items() if kind != "memory")
