"""Checks a feed against the graph's inputs, before any op runs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import tracer

from ..graph.handle import Handle
from ..graph.nodes import Data, Placeholder
from .failures import describe, report
from .nan_check import check_input
from .plan import Plan


def by_name(feed: Mapping[Any, Any]) -> dict[str, Any]:
    """A key is a name, or the placeholder itself."""
    if not isinstance(feed, Mapping):
        raise TypeError(f"the feed maps names to values, so it cannot be a {type(feed).__name__}")
    return {key if type(key) is str else _name(key): value for key, value in feed.items()}


def _name(key: object) -> str:
    if isinstance(key, Handle) and isinstance(key._node.op, Placeholder):
        return key._node.op.name
    if isinstance(key, str):
        return key
    raise TypeError(f"a key of the feed is a name or a placeholder, not {key!r}")


def input_values(plan: Plan, feed: Mapping[str, Any]) -> list[Any]:
    values = []
    # Converting a value can run the program's code, as an op does.
    with tracer.running(None, "input") as now:
        for step in plan.inputs:
            op, now.origin = step.op, step.origin
            check = plan.check and step.checked and not plan.checks_inputs
            try:
                if isinstance(op, Placeholder):
                    values.append(fed_value(op, _fed(op, feed), check))
                else:
                    assert isinstance(op, Data)
                    values.append(data_value(op, check))
            except Exception as error:
                report(error, step, [])
                raise
    return values


def fed_value(placeholder: Placeholder, value: Any, check: bool) -> Any:
    if check:
        check_input(f"the input {placeholder.name!r}", value)
    return value


def data_value(data: Data, check: bool) -> Any:
    if check:
        check_input("the input given to asarray", data.value)
    return data.value


def refuse_unknown_names(
    feed: Mapping[str, Any], feedable: Mapping[str, tracer.Origin | None], output: tracer.Origin | None
) -> None:
    for name in feed:
        if name not in feedable:
            known = ", ".join(map(repr, feedable)) or "none"
            error = ValueError(
                f"the feed has {name!r}, which is no input of these outputs; they have {known}"
            )
            tracer.attach(error, list(feedable.values()) or output, label=f"feed of {name!r}", certain=False)
            raise error


def _fed(placeholder: Placeholder, feed: Mapping[str, Any]) -> Any:
    name, dtype, shape = placeholder.name, placeholder.dtype, placeholder.shape
    if name not in feed:
        hint = f"pass feed={{{name!r}: value}}"
        if feed:
            hint = f"it has {', '.join(map(repr, feed))}"
        raise ValueError(f"the feed has no value for the placeholder {name!r}; {hint}")
    value = feed[name]
    if type(value) is not np.ndarray:
        if isinstance(value, Handle):
            raise TypeError(f"the feed for {name!r} is a deferred Array; compute it first")
        if not hasattr(value, "__array_function__"):
            value = np.asarray(value)
    if dtype is not None and value.dtype != dtype:
        if not np.can_cast(value.dtype, dtype, "same_kind"):
            raise TypeError(f"the placeholder {name!r} takes {dtype}, but the feed is {describe(value)}")
        value = _converted(name, value, dtype)
    if shape is not None and not _fits(value.shape, shape):
        raise ValueError(f"the placeholder {name!r} takes the shape {shape}, but the feed has {value.shape}")
    return value


def _converted(name: str, value: Any, dtype: np.dtype[Any]) -> Any:
    converted = value.astype(dtype)
    if dtype.kind in "iuSU" and isinstance(value, np.ndarray) and not np.can_cast(value.dtype, dtype):
        # Integers compare exactly; a cast back would undo a wrap from unsigned to signed.
        comparable = converted
        if dtype.kind in "SU":
            comparable = converted.astype(value.dtype)
        if not np.array_equal(comparable, value):
            raise ValueError(f"the feed for {name!r} has values that {dtype} cannot hold")
    return converted


def _fits(actual: tuple[int, ...], shape: tuple[int | None, ...]) -> bool:
    return len(actual) == len(shape) and all(
        want in (None, size) for size, want in zip(actual, shape, strict=True)
    )
