"""How the tracer speaks up: one line, once, and never as an exception in the program."""

from __future__ import annotations

import sys

said: set[str] = set()


class TracerWarning(RuntimeWarning):
    """Something keeps the tracer from explaining failures."""

    __module__ = "tracer"


def warn_once(message: str) -> None:
    if message in said:
        return
    said.add(message)
    try:
        import warnings

        warnings.warn_explicit(message, TracerWarning, "<op-tracer>", 0, module="tracer")
    except Exception:  # `-W error` must not turn the tracer's trouble into the program's
        try:
            sys.stderr.write(f"<op-tracer>:0: TracerWarning: {message}\n")
        except Exception:
            pass


def broke(what: str, error: Exception) -> None:
    """Names the error's type and place but not its message, which may hold the program's data."""
    if sys.is_finalizing():
        return  # nothing can be imported any more, which is nobody's fault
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
