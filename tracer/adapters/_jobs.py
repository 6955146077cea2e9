"""What the adapters for threads, pools and tasks have in common."""

from __future__ import annotations

from functools import partial
from types import BuiltinFunctionType, CodeType, CoroutineType, FunctionType, MethodType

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
        attach(error, origin, label=label, is_job=True)


def task_in(argument: str) -> Spawns:
    return Spawns(argument, "in a task started here", _task_failed)


def _task_failed(coroutine: CoroutineType[object, object, object], error: BaseException) -> None:
    origin = programs_origin(coroutine)
    if origin is not None:
        name = _past_wrappers(coroutine.__qualname__, coroutine.cr_code, error)
        attach(error, origin, label=f"the task {name}", is_job=True)


def name_of_failed(function: object, error: BaseException) -> str:
    """The name of a job's function, or of the program's function that a library's wrapper called."""
    function = _unbound(function)
    if type(function) is FunctionType:
        return _past_wrappers(function.__qualname__, function.__code__, error)
    if type(function) is BuiltinFunctionType and function.__qualname__ == "Context.run":
        return _first_of_the_program(error) or ""
    return name_of(function)


def _past_wrappers(name: str, code: CodeType, error: BaseException) -> str:
    is_renamed = name != code.co_qualname  # as by functools.wraps
    owner = owner_of(code.co_filename)
    is_an_engines_closure = owner == "engine" and "<locals>" in name
    if not is_renamed and (owner == "library" or is_an_engines_closure):
        return _first_of_the_program(error) or _short(name)
    return _short(name)


def _first_of_the_program(error: BaseException) -> str | None:
    entry = error.__traceback__
    while entry is not None:
        code = entry.tb_frame.f_code
        if code.co_filename.endswith(".py") and owner_of(code.co_filename) == "program":
            return _short(code.co_qualname)
        entry = entry.tb_next
    return None


def name_of(function: object) -> str:
    """Never a repr, which may hold the program's data, nor a proxy's `__getattr__`, which may do anything."""
    function = _unbound(function)
    owner = type if issubclass(type(function), type) else object
    try:
        name = owner.__getattribute__(function, "__qualname__")
    except AttributeError:
        name = None
    return _short(name) if isinstance(name, str) else type(function).__name__


def _unbound(function: object) -> object:
    while issubclass(type(function), partial):
        function = object.__getattribute__(function, "func")
    while type(function) is MethodType:
        function = function.__func__
    return function


def _short(name: str) -> str:
    return name.rpartition("<locals>.")[2]
