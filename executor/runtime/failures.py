"""Tells the tracer which op an exception belongs to. A label holds dtypes and shapes, never values."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

import tracer

from ..graph.nodes import Data, Kernel, Placeholder
from ..passes.program import Invoke, Step

type Trail = tuple[bool | int, ...]  # outermost first: the branch of each cond, the iteration of each loop

_MOST_ITEMS = 6
# One line can build many ops, so an origin is not enough.
_recent: deque[tuple[int, str, int]] = deque(maxlen=64)


def report(
    error: BaseException,
    step: Step,
    args: Sequence[Any],
    site: tracer.Origin | None = None,
    trail: Trail = (),
) -> None:
    if getattr(type(error), "__tracer_control_flow__", False):
        return
    details = {"inside": ", then ".join(map(_place, trail))} if trail else None
    before = tracer.explain(error)
    made = tracer.attach(
        error, step.origin and step.origin.continuing(site), label=_label(step, args), details=details
    )
    if made is not None and str(made) != str(before):
        _recent.append((id(error), str(made), step.order))


def failed_order(error: BaseException) -> int | None:
    """The `order` of the node that raised this, if it is one of the last failures."""
    key = id(error), str(tracer.explain(error))
    return next((order for *known, order in reversed(list(_recent)) if tuple(known) == key), None)


def _place(mark: bool | int) -> str:
    if isinstance(mark, bool):
        return f"the {'true' if mark else 'false'} branch of cond"
    return f"iteration {mark} of while_loop (the first is 0)"


def _label(step: Step, args: Sequence[Any]) -> str:
    op = step.op
    if isinstance(op, Placeholder):
        return f"placeholder {op.name!r}"
    if isinstance(op, Data):
        args = [op.value]
    elif isinstance(op, Invoke):
        # Which arguments are left depends on the optimiser.
        return f"cond({describe(args[0])})" if op.name == "cond" else op.name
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
    return "None" if value is None else kind.__name__
