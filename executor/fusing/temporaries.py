"""Which operands NumPy would take for temporaries, and so reuse for the result, were they not watched.

That saves memory, and shows in the result's memory order.
NumPy goes by the count of references, and so does this.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from .reading import Kind, Place

# From 3.14, NumPy reuses only what lies on the interpreter's stack.
_APPLY_OPERATORS = frozenset(("sum", "prod", "reduce") if sys.version_info < (3, 14) else ())

# Real operators, since under a profiler a call of `operator.add` holds its arguments. Each is on one line.
REUSING: dict[np.ufunc, Callable[..., Any]] = {
    np.add: lambda left, right: left() + right(),
    np.subtract: lambda left, right: left() - right(),
    np.multiply: lambda left, right: left() * right(),
    np.divide: lambda left, right: left() / right(),
    np.floor_divide: lambda left, right: left() // right(),
    np.remainder: lambda left, right: left() % right(),
    np.power: lambda left, right: left() ** right(),
    np.bitwise_and: lambda left, right: left() & right(),
    np.bitwise_or: lambda left, right: left() | right(),
    np.bitwise_xor: lambda left, right: left() ^ right(),
    np.left_shift: lambda left, right: left() << right(),
    np.right_shift: lambda left, right: left() >> right(),
}


def references_to(inputs: tuple[Any, ...]) -> list[int]:
    """To be called by `__array_ufunc__` itself, so that the counts are comparable."""
    return [sys.getrefcount(inputs[index]) for index in range(len(inputs))]


class _Gauge(np.ndarray):
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        return references_to(inputs)


_OF_THE_HANDLER, _OF_THE_OTHER = np.zeros(1).view(_Gauge) + np.zeros(1)


def is_sole_holder(count: int) -> bool:
    """Does only the interpreter's stack hold the operand whose `__array_ufunc__` runs?"""
    return bool(count == _OF_THE_HANDLER)


def is_an_operator(frame: FrameType, place: Place, ufunc: np.ufunc) -> bool:
    """And no call of the ufunc itself. The built-in `sum` applies one too."""
    names = frame.f_code.co_names
    if place.term.kind is Kind.CALL:
        return ufunc.__name__ not in names and not _APPLY_OPERATORS.isdisjoint(names)
    return place.term.kind is Kind.OPERATOR


def find_temporaries(
    frame: FrameType, handler: Any, inputs: tuple[Any, ...], counts: list[int]
) -> list[bool]:
    """`handler` is the operand whose `__array_ufunc__` runs."""
    variables = set(map(id, frame.f_locals.values()))  # from 3.14, the stack only borrows these
    return [
        count == (_OF_THE_HANDLER if each is handler else _OF_THE_OTHER) and id(each) not in variables
        for each, count in zip(inputs, counts, strict=True)
    ]
