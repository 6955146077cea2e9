"""Whose work a thread, future or task is. What an engine makes for itself is its own adapter's business."""

from __future__ import annotations

import os
import sys
from functools import partial
from types import MethodType

from tracer import Origin, attach, origin_of

_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
_INSTALLED = tuple(f"{_STANDARD_LIBRARY}{name}{os.sep}" for name in ("site-packages", "dist-packages"))
_ENGINES = ("dask", "distributed", "joblib", "polars")
_GO_BETWEENS = ("tornado", "uvloop")


def programs_origin(op: object) -> Origin | None:
    """The op's origin, if the program asked for the op."""
    origin = origin_of(op)
    for filename, function in origin.calls() if origin else ():
        if filename.startswith(_STANDARD_LIBRARY) and not filename.startswith(_INSTALLED):
            if function in ("_run_once", "connection_made"):
                return None  # the event loop made it, as for a new connection
        elif not filename.startswith(_folders(_GO_BETWEENS)):
            return None if filename.startswith(_folders(_ENGINES)) else origin
    return origin


def blame(error: object, op: object, label: str) -> None:
    if isinstance(error, BaseException) and (origin := programs_origin(op)):
        attach(error, origin, label=label)


def name_of(function: object) -> str:
    """Never a repr, which may hold the program's data, nor a proxy's `__getattr__`, which may do anything."""
    while issubclass(type(function), partial):
        function = object.__getattribute__(function, "func")
    while type(function) is MethodType:
        function = function.__func__
    owner = type if issubclass(type(function), type) else object
    try:
        name = owner.__getattribute__(function, "__qualname__")
    except AttributeError:
        name = None
    return name.rpartition("<locals>.")[2] if isinstance(name, str) else type(function).__name__


def _folders(packages: tuple[str, ...]) -> tuple[str, ...]:
    paths = (getattr(sys.modules.get(name), "__path__", ()) for name in packages)
    return tuple(os.path.join(folder, "") for path in paths for folder in path)
