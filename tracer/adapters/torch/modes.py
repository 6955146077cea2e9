"""The stack of dispatch modes of this thread."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

modes_below = torch._C._len_torch_dispatch_stack
no_torch_function = torch._C.DisableTorchFunction


def active_modes() -> list[Any]:
    return [torch._C._get_dispatch_stack_at(index) for index in range(modes_below())]


def set_modes(modes: list[Any]) -> None:
    """Not by `with`, which also sets flags for the whole process."""
    for _ in range(modes_below()):
        torch._C._pop_torch_dispatch_stack(None)
    for mode in modes:
        torch._C._push_on_torch_dispatch_stack(mode)


@contextmanager
def outside_every_mode() -> Iterator[None]:
    with no_torch_function(), torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch(), torch.no_grad():
        yield
