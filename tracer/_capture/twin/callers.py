"""What hot paths ask about their callers."""

import sys
from types import CodeType, FrameType

from .sites import argument_of


def is_outside(functions: dict[int, CodeType], folder: str, _argument: object) -> bool:
    """False if one of `functions`, by id, has led to the probed call without leaving `folder`.

    It is a test for Probe's `when`, so that an engine's own calls cost no handler.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not frame.f_code.co_filename.startswith(folder):
        frame = frame.f_back  # this core's own frames stand above the probed one
    while frame is not None and frame.f_code.co_filename.startswith(folder):
        if id(frame.f_code) in functions:
            return False
        frame = frame.f_back
    return True


def self_at(depth: int, method: CodeType) -> object:
    """The first argument of the caller's `sys._getframe(depth)`, or None unless that frame runs `method`."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and depth > 0:
        frame, depth = frame.f_back, depth - 1
    if frame is None or frame.f_code is not method:
        return None
    return argument_of(frame, 0, starting=False)
