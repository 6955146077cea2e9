"""Deferred NumPy: build a graph with ordinary NumPy code, run it later, and see which line failed.

PYTEST_DONT_REWRITE
"""

import tracer

from . import _numpy_version  # noqa: F401  (first, since the rest needs a newer NumPy)
from ._array import Array
from ._control_flow import cond, while_loop
from ._draw import draw
from ._functions import function, interface
from ._fuse import explain_fusion, fuse
from ._inputs import apply, asarray, placeholder
from ._reader import EndOfData, reader
from .runtime.nan_check import unchecked
from .runtime.run import run
from .runtime.threads import set_threads
from .storage import load, save

__all__ = [
    "Array",
    "EndOfData",
    "apply",
    "asarray",
    "cond",
    "draw",
    "explain_fusion",
    "function",
    "fuse",
    "interface",
    "load",
    "placeholder",
    "reader",
    "run",
    "save",
    "set_threads",
    "unchecked",
    "while_loop",
]

tracer.register(tracer.Adapter("executor", [], packages=__name__, own_work=()))
