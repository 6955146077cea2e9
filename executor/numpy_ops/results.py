"""How many results an op has, and in which container NumPy returns them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..graph.nodes import Kernel, Node
from .call import Call


class Count(Enum):
    ONE = auto()
    AT_RUN_TIME = auto()


class Several(NamedTuple):
    items: tuple[Count, ...]
    container: Callable[[Iterable[Any]], Any] = tuple


type Layout = Count | Several


def _several(count: int, container: Callable[[Iterable[Any]], Any] = tuple) -> Several:
    return Several((Count.ONE,) * count, container)


def _one_or_tuple(count: int) -> Layout:
    return Count.ONE if count == 1 else _several(count)


@cache
def _named_tuple_of(function: Callable[..., Any]) -> Several:
    sample = function(np.eye(1))  # NumPy does not export these classes
    return _several(len(sample), type(sample)._make)


class _DeferredArgument(Exception):
    """An argument that decides the count has no value yet."""


def _static(call: Call, position: int, name: str, default: Any = False) -> Any:
    value = call.get(position, name, default)
    if isinstance(value, Node):
        raise _DeferredArgument
    return value


def _split(call: Call) -> Layout:
    match call.get(1, "indices_or_sections"):
        case int() | np.integer() as sections if sections > 0:
            return _several(int(sections), list)
        case ((list() | tuple() | range() | np.ndarray(ndim=1)) as indices) | Node(
            op=Kernel(key="pack.list" | "pack.tuple"), args=indices
        ):
            return _several(len(indices) + 1, list)
    return Count.AT_RUN_TIME


def _unique(call: Call) -> Layout:
    flags = enumerate(("return_index", "return_inverse", "return_counts"), start=1)
    return _one_or_tuple(1 + sum(bool(_static(call, position, name)) for position, name in flags))


def _polyfit(call: Call) -> Layout:
    if _static(call, 4, "full"):
        return _several(5)
    if _static(call, 6, "cov"):
        return _several(2)
    return Count.ONE


def _qr(call: Call) -> Layout:
    mode = _static(call, 1, "mode", "reduced")
    if mode == "raw":
        return _several(2)
    if mode in ("r", "e", "economic"):
        return Count.ONE
    return _named_tuple_of(np.linalg.qr)


def _svd(call: Call) -> Layout:
    if _static(call, 2, "compute_uv", True):
        return _named_tuple_of(np.linalg.svd)
    return Count.ONE


def _where(call: Call) -> Layout:
    if len(call.positional) == 1:
        return Count.AT_RUN_TIME
    return Count.ONE


def _several_with_flag(count: int, position: int, name: str) -> Callable[[Call], Layout]:
    def layout(call: Call) -> Layout:
        if _static(call, position, name):
            return _several(count)
        return Count.ONE

    return layout


_FIXED: dict[str, Layout] = {
    "attribute.shape": Count.AT_RUN_TIME,
    "method.nonzero": Count.AT_RUN_TIME,
    "numpy.diag_indices_from": Count.AT_RUN_TIME,
    "numpy.gradient": Count.AT_RUN_TIME,
    "numpy.nonzero": Count.AT_RUN_TIME,
    "numpy.shape": Count.AT_RUN_TIME,
    "numpy.unravel_index": Count.AT_RUN_TIME,
    "numpy.unstack": Count.AT_RUN_TIME,
    "numpy.einsum_path": _several(2),
    "numpy.histogram": _several(2),
    "numpy.histogram2d": _several(3),
    "numpy.histogramdd": Several((Count.ONE, Count.AT_RUN_TIME)),
    "numpy.linalg.lstsq": _several(4),
    "numpy.minmax": _several(2),
    "numpy.polydiv": _several(2),
    "numpy.top_k": _several(2),
    "numpy.tril_indices_from": _several(2),
    "numpy.triu_indices_from": _several(2),
    "operator.divmod": _several(2),
}

_BY_ARGUMENTS: dict[str, Callable[[Call], Layout]] = {
    "numpy.array_split": _split,
    "numpy.dsplit": _split,
    "numpy.hsplit": _split,
    "numpy.split": _split,
    "numpy.vsplit": _split,
    "numpy.atleast_1d": lambda call: _one_or_tuple(len(call.positional)),
    "numpy.atleast_2d": lambda call: _one_or_tuple(len(call.positional)),
    "numpy.atleast_3d": lambda call: _one_or_tuple(len(call.positional)),
    "numpy.broadcast_arrays": lambda call: _several(len(call.positional)),
    "numpy.ix_": lambda call: _several(len(call.positional)),
    "numpy.meshgrid": lambda call: _several(len(call.positional)),
    "numpy.average": _several_with_flag(2, position=3, name="returned"),
    "numpy.intersect1d": _several_with_flag(3, position=3, name="return_indices"),
    "numpy.linspace": _several_with_flag(2, position=4, name="retstep"),
    "numpy.where": _where,
    "numpy.polyfit": _polyfit,
    "numpy.unique": _unique,
    "numpy.unique_all": lambda _: _named_tuple_of(np.unique_all),
    "numpy.unique_counts": lambda _: _named_tuple_of(np.unique_counts),
    "numpy.unique_inverse": lambda _: _named_tuple_of(np.unique_inverse),
    "numpy.linalg.eig": lambda _: _named_tuple_of(np.linalg.eig),
    "numpy.linalg.eigh": lambda _: _named_tuple_of(np.linalg.eigh),
    "numpy.linalg.slogdet": lambda _: _named_tuple_of(np.linalg.slogdet),
    "numpy.linalg.qr": _qr,
    "numpy.linalg.svd": _svd,
}


def layout_of(kernel: Kernel, args: tuple[Any, ...]) -> Layout:
    owner = getattr(kernel.function, "__self__", kernel.function)  # np.divmod.outer has two results too
    if isinstance(owner, np.ufunc):
        return _one_or_tuple(owner.nout)
    key = kernel.key or ""
    if key not in _BY_ARGUMENTS:
        return _FIXED.get(key, Count.ONE)
    try:
        return _BY_ARGUMENTS[key](Call.from_flat(args, kernel.keywords))
    except _DeferredArgument:
        return Count.AT_RUN_TIME
