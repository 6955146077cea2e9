"""Tells the tracer which op an exception belongs to. A label holds dtypes and shapes, never values."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import tracer

from ..graph.nodes import Data, Kernel, Op, Placeholder
from ..passes.program import Invoke, Step

type Trail = tuple[bool | int, ...]  # outermost first: the branch of each cond, the iteration of each loop

_MOST_ITEMS = 6


class _Failure(NamedTuple):
    error_id: int
    report: tracer.Report
    order: int  # of the node: one line can build many ops, so an origin is not enough


_recent: deque[_Failure] = deque(maxlen=64)


def report(
    error: BaseException,
    step: Step,
    args: Sequence[Any],
    site: tracer.Origin | None = None,
    trail: Trail = (),
) -> None:
    if getattr(type(error), "__tracer_control_flow__", False):
        return
    details = None
    if trail:
        details = {"inside": ", then ".join(map(_place, trail))}
    before = tracer.explain(error)
    made = tracer.attach(
        error, step.origin and step.origin.continuing(site), label=label_of(step.op, args), details=details
    )
    if made is not None and made is not before:
        _recent.append(_Failure(id(error), made, step.order))


def failed_order(error: BaseException) -> int | None:
    """The `order` of the node that raised this, if it is one of the last failures."""
    report = tracer.explain(error)
    for failure in reversed(list(_recent)):
        if failure.error_id == id(error) and failure.report is report:
            return failure.order
    return None


def _place(mark: bool | int) -> str:
    if isinstance(mark, bool):
        return f"the {'true' if mark else 'false'} branch of cond"
    return f"iteration {mark} of while_loop (the first is 0)"


def label_of(op: Op, args: Sequence[Any]) -> str:
    if isinstance(op, Placeholder):
        return f"placeholder {op.name!r}"
    if isinstance(op, Data):
        args = [op.value]
    elif isinstance(op, Invoke):
        # Which arguments are left depends on the optimiser.
        if op.name == "cond":
            return f"cond({describe(args[0])})"
        return op.name
    names = op.keywords if isinstance(op, Kernel) else ()
    prefixes = [""] * (len(args) - len(names)) + [f"{name}=" for name in names]
    return f"{op.name}({_listed([*zip(prefixes, args, strict=True)], nested=False)})"


def _listed(items: Sequence[tuple[str, Any]], nested: bool) -> str:
    shown = [prefix + describe(value, nested) for prefix, value in items[:_MOST_ITEMS]]
    return ", ".join(shown + ["..."] * (len(items) > _MOST_ITEMS))


def describe(value: Any, nested: bool = False) -> str:
    kind = type(value)
    if kind in (list, tuple) and not nested:
        inner = _listed([("", item) for item in value[: _MOST_ITEMS + 1]], nested=True)
        return f"[{inner}]" if kind is list else f"({inner})"
    if issubclass(kind, np.generic) or (hasattr(kind, "__array_function__") and hasattr(kind, "dtype")):
        try:
            return f"{np.dtype(value.dtype).name}[{', '.join(map(str, tuple.__iter__(value.shape)))}]"
        except Exception:
            pass  # an array of another library, which must not replace the program's error
    if value is None:
        return "None"
    return kind.__name__
