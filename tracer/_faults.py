"""How the tracer speaks up: one line, once, and never as an exception in the program."""

from __future__ import annotations

import os
import sys
import warnings
from inspect import CO_VARARGS
from types import CodeType, FrameType

from ._bundles import as_in_code
from ._compat import signal_handlers

TRACER_FOLDER = as_in_code(os.path.dirname(__file__)) + os.sep

said: set[str] = set()


class TracerWarning(RuntimeWarning):
    """Something keeps the tracer from explaining failures."""


def warn_once(message: str) -> None:
    if message in said:
        return
    said.add(message)
    try:
        warnings.warn_explicit(message, TracerWarning, "<op-tracer>", 0, module="tracer")
    except Exception as error:  # `-W error` must not turn the tracer's trouble into the program's
        raise_if_interruption(error)
        try:
            sys.stderr.write(f"<op-tracer>:0: TracerWarning: {message}\n")
        except Exception as error:
            raise_if_interruption(error)


def raise_if_interruption(error: BaseException) -> None:
    """A signal's handler runs in the middle of our code. What it raises is the program's, and no fault."""
    installed = list(map(_code_of, signal_handlers()))
    entry = error.__traceback__
    while entry is not None:
        frame = entry.tb_frame
        if any(frame.f_code is code for code in installed) or _was_called_as_a_handler(frame):
            raise error
        entry = entry.tb_next


def _code_of(handler: object) -> CodeType | None:
    function = getattr(handler, "func", handler)
    return getattr(function, "__code__", None)


def _was_called_as_a_handler(frame: FrameType) -> bool:
    """With a number and the frame that it interrupts. A handler may have put another in its place."""
    if frame.f_code.co_filename.startswith(TRACER_FOLDER):
        return False  # and on 3.12, reading the variables of the frame that has the error would make a cycle
    code, variables = frame.f_code, frame.f_locals
    arguments = [variables.get(name) for name in code.co_varnames[: code.co_argcount]]
    if code.co_flags & CO_VARARGS:
        rest = variables.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
        arguments += rest if type(rest) is tuple else ()
    for number, interrupted in zip(arguments, arguments[1:], strict=False):  # noqa: RUF007
        if type(number) is int and interrupted is not None and interrupted is frame.f_back:
            return True
    return False


def broke(what: str, error: Exception) -> None:
    """Names the error's type and place but not its message, which may hold the program's data."""
    if sys.is_finalizing():
        return  # nothing can be imported any more, which is nobody's fault
    raise_if_interruption(error)
    place, traceback = "", error.__traceback__
    while traceback is not None:
        place = f" at {traceback.tb_frame.f_code.co_filename}:{traceback.tb_lineno}"
        traceback = traceback.tb_next
    warn_once(f"{what} raised {type(error).__name__}{place}; the program goes on without it")


def probe_broke(error: Exception) -> None:
    broke("a probe", error)


def op_is_unfit(op: object) -> None:
    warn_once(
        f"{type(op).__qualname__} objects cannot carry an origin: add '__weakref__' to the __slots__ "
        "of the class, or keep tracer.capture() beside the op and call tracer.attach()"
    )
