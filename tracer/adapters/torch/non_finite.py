"""`check_nan_inf`: stops a backward pass at the first node that makes a NaN or an infinity."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from ... import Origin, attach


def check_gradients(node: Any, origin: Origin) -> None:
    name = node.name()  # the hook must not hold its own node

    def after(made: Sequence[Any], given: Sequence[Any]) -> None:
        for index, gradient in enumerate(made):
            if not any(found := _count(gradient)):
                continue
            if torch._C._current_autograd_node().next_functions[index][0] is None:
                continue  # that input needs no gradient, so this one is dropped
            had = [_count(other) for other in given]
            nan = 0 if any(nan for nan, _ in had) else found[0]
            infinite = 0 if any(map(any, had)) else found[1]
            if nan or infinite:
                error = FloatingPointError(
                    f"{name} made {nan} NaN and {infinite} infinite values in the gradient of input {index}"
                )
                attach(error, origin, label=name)
                raise error

    node.register_hook(after)


def _count(gradient: Any) -> tuple[int, int]:
    """Of NaN and of infinite values."""
    if type(gradient) is not torch.Tensor:
        return 0, 0  # none, or a stand-in of the compiler
    try:
        values = gradient.detach()
        values = values.coalesce().values() if values.is_sparse else values
        return (0, 0) if values.isfinite().all() else (int(values.isnan().sum()), int(values.isinf().sum()))
    except RuntimeError:
        return 0, 0  # it has no values to read, as under vmap or on the meta device
