"""PyTorch calls its hooks past the tracer's guard, so they need one of their own."""

from __future__ import annotations

from collections.abc import Callable
from traceback import walk_tb

import torch

from ... import owner_of

_faults: list[Exception] = []  # the first, until a probe can raise it


def contain(error: Exception) -> None:
    """For an exception that a hook caught, which PyTorch would raise from the program's op."""
    if is_the_programs(error):
        raise error
    if not _faults and not isinstance(error, RecursionError):  # the program at its limit is no fault
        _faults.append(error.with_traceback(None))


def raise_fault() -> None:
    """From a probe, where the tracer warns of it and turns the adapter off."""
    if _faults:
        raise _faults.pop()


def is_the_programs(error: BaseException) -> bool:
    """The hooks call only engines, so any other frame is that of a signal's handler."""
    return any(owner_of(frame.f_code.co_filename) != "engine" for frame, _ in walk_tb(error.__traceback__))


def hide_from_dynamo(*hooks: Callable[..., object]) -> None:
    """It would compile them, and all that they call. `torch.compiler.disable` would import Dynamo."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    for hook in hooks:
        frames.set_code_exec_strategy(hook.__code__, skip)
