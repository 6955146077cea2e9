"""`check_nan_inf`: stops a backward pass at the first node that makes a NaN or an infinity."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from ... import Origin, attach
from .interruptions import is_the_programs


class _Count(NamedTuple):
    nan: int
    infinite: int


_FINITE = _Count(nan=0, infinite=0)


def check_gradients(node: Any, origin: Origin) -> None:
    name = node.name()  # the hook must not hold its own node

    def after(made: Sequence[Any], given: Sequence[Any]) -> None:
        for index, gradient in enumerate(made):
            found = _count(gradient)
            if found == _FINITE:
                continue
            receiver, _ = torch._C._current_autograd_node().next_functions[index]
            if receiver is None:
                continue  # that input needs no gradient, so this one is dropped
            new = _not_passed_on(found, given)
            if new != _FINITE:
                error = FloatingPointError(
                    f"{name} made {new.nan} NaN and {new.infinite} infinite values "
                    f"in the gradient of input {index}"
                )
                attach(error, origin, label=name)
                raise error

    node.register_hook(after)


def _not_passed_on(found: _Count, given: Sequence[Any]) -> _Count:
    counts = [_count(gradient) for gradient in given]
    if any(count.nan for count in counts):
        return _FINITE
    if any(count.infinite for count in counts):
        return _Count(nan=found.nan, infinite=0)
    return found


def _count(gradient: Any) -> _Count:
    if type(gradient) is not torch.Tensor:
        return _FINITE  # none, or a stand-in of the compiler
    try:
        values = gradient.detach()
        if values.is_sparse:
            values = values.coalesce().values()
        if values.isfinite().all():
            return _FINITE
        return _Count(nan=int(values.isnan().sum()), infinite=int(values.isinf().sum()))
    except RuntimeError as error:
        if is_the_programs(error):
            raise
        return _FINITE  # it has no values to read, as under vmap or on the meta device
