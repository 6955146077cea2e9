"""What the adapters for threads, pools and tasks have in common."""

from __future__ import annotations

from functools import partial
from types import MethodType

from .. import Origin, Spawns, attach, origin_of, owner_of


def programs_origin(op: object) -> Origin | None:
    """The op's origin, unless an engine made the op for itself: that is its own adapter's business."""
    origin = origin_of(op)
    if origin is None or owner_of(origin) == "engine":
        return None
    return origin


def blame(error: object, op: object, label: str) -> None:
    origin = programs_origin(op)
    if origin is not None and isinstance(error, BaseException):
        attach(error, origin, label=label)


def task_in(argument: str) -> Spawns:
    return Spawns(argument, "in a task started here", _task_failed)


def _task_failed(coroutine: object, error: BaseException) -> None:
    blame(error, coroutine, f"the task {name_of(coroutine)}")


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
