"""Knows Dask's frames and objects by name, so that nothing is imported before the program does."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ... import Origin
from .._kit import as_in_code

_BETWEEN_DASK_CALLS = ("functools", "contextlib", "toolz", "tlz")
_SCHEDULERS = ("dask.local", "dask.multiprocessing", "distributed.scheduler")


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def dask_callers(frame: FrameType | None) -> Iterator[FrameType]:
    """From `frame` outward, up to the program's own code."""
    while frame is not None:
        package = module_of(frame).partition(".")[0]
        if package in ("dask", "distributed"):
            yield frame
        elif package not in _BETWEEN_DASK_CALLS:
            return
        frame = frame.f_back


def calls_in_dask(origin: Origin) -> list[str]:
    """The functions of Dask that led to an op, innermost first, up to the first caller outside it."""
    folder = as_in_code(sys.modules["dask"].__path__[0]) + os.sep
    functions = []
    for filename, function in origin.calls():
        if filename.startswith(folder):
            functions.append(function)
        elif os.path.basename(filename) not in ("functools.py", "contextlib.py", "functoolz.py"):
            break
    return functions


def is_about_to_run(frame: FrameType) -> bool:
    """Is a scheduler asking for this graph? Then a failure finds the graph itself."""
    return any(module_of(caller) in _SCHEDULERS for caller in dask_callers(frame))


def is_instance(value: Any, class_name: str) -> bool:
    for base in type(value).__mro__:
        if base.__name__ == class_name:
            return True
    return False
