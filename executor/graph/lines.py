"""The line that a node's warnings point at.

It is not taken from the node's origin. Warning filters match modules and lines, so a program would then
raise other errors under a trace than without one.
"""

from __future__ import annotations

import os
import sys
from types import FrameType

import numpy as np

type Line = tuple[str, int]

# From code, since in a bundled app a module's `__file__` is not the file name of its code.
_EXECUTOR = os.path.dirname(os.path.dirname(sys._getframe().f_code.co_filename)) + os.sep
_STORAGE = _EXECUTOR + "storage" + os.sep
_SKIPPED = _EXECUTOR, os.path.dirname(np.show_config.__code__.co_filename) + os.sep


def building_line() -> Line | None:
    """The innermost line outside the executor and NumPy. None for a node that is being loaded."""
    try:
        # Skips Node() and its caller, which is always the executor: each frame looked at must be allocated.
        frame: FrameType | None = sys._getframe(3)
    except ValueError:  # called straight from C, as by atexit
        return None
    while frame is not None:
        filename = frame.f_code.co_filename
        if not filename.startswith(_SKIPPED):
            return filename, frame.f_lineno or 1
        if filename.startswith(_STORAGE):
            return None
        frame = frame.f_back
    return None
