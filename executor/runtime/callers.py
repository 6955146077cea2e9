"""Calls kernels from a frame that stands at the line that built the op.

NumPy blames a warning on the Python frame that called it. Through these frames a warning names the
user's line, and every filter, `np.errstate` and the once-for-each-line rule work as in eager code.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import lru_cache
from types import FrameType, FunctionType, ModuleType
from typing import Any, cast

from ..graph.lines import Line

_NAME = "<op>"  # the tracer hides frames of this name

# Each is on one line, so that moving its first line moves every instruction.
UNARY: Callable[..., Any] = lambda function, a: function(a)  # noqa: E731
BINARY: Callable[..., Any] = lambda function, a, b: function(a, b)  # noqa: E731
GENERAL: Callable[..., Any] = lambda function, args, kwargs: function(*args, **kwargs)  # noqa: E731


def caller_at(line: Line | None, template: Callable[..., Any]) -> Callable[..., Any]:
    if line is None:
        return template
    return _moved(template, *line)


def caller_in(frame: FrameType, template: Callable[..., Any]) -> Callable[..., Any]:
    return _moved(template, frame.f_code.co_filename, frame.f_lineno or 1)


def refusing_warnings[Function: Callable[..., Any]](function: Function) -> Function:
    """A warning from compiled code that this function calls is a TypeError. It can use no globals.

    `catch_warnings` would act on all threads, but the interpreter refuses a registry that is no dict.
    """
    # NumPy imports modules from C, which needs `__builtins__` among the caller's globals.
    namespace = {"__name__": function.__module__, "__warningregistry__": (), "__builtins__": __builtins__}
    return cast(Function, FunctionType(function.__code__, namespace))


@lru_cache(maxsize=4096)
def _moved(template: Callable[..., Any], filename: str, lineno: int) -> Callable[..., Any]:
    line = min(max(lineno, 1), 2**31 - 1)  # a loaded file can hold any number
    code = template.__code__.replace(
        co_filename=filename, co_firstlineno=line, co_name=_NAME, co_qualname=_NAME
    )
    return FunctionType(code, _globals_for(filename))


@lru_cache(maxsize=256)
def _globals_for(filename: str) -> dict[str, Any]:
    """Warning filters match the module's name, and its globals record the lines that have warned."""
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and vars(module).get("__file__") == filename:
            return vars(module)
    return {"__name__": "__main__", "__builtins__": __builtins__}


def drop_caller_frames(error: BaseException) -> None:
    """In a traceback such a frame would pose as the user's code."""
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        following = entry.tb_next
        if following.tb_frame.f_code.co_name == _NAME:
            entry.tb_next = following.tb_next
            return
        entry = following
