"""A test for Probe's `when` that looks at the callers, so that an engine's own calls cost no handler."""

import sys
from types import CodeType, FrameType


def is_outside(functions: dict[int, CodeType], folder: str, _argument: object) -> bool:
    """False if one of `functions`, by id, has led to the probed call without leaving `folder`."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not frame.f_code.co_filename.startswith(folder):
        frame = frame.f_back  # this core's own frames stand above the probed one
    while frame is not None and frame.f_code.co_filename.startswith(folder):
        if id(frame.f_code) in functions:
            return False
        frame = frame.f_back
    return True
