"""PyTorch calls its hooks past the tracer's guard, and a signal handler can raise in the middle of one."""

from __future__ import annotations

from traceback import walk_tb

from ... import owner_of


def is_the_programs(error: BaseException) -> bool:
    """For an exception that a hook caught. The hooks call only engines, so other frames are a handler's."""
    return any(owner_of(frame.f_code.co_filename) != "engine" for frame, _ in walk_tb(error.__traceback__))
