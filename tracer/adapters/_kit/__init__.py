"""What adapters share. It is private, and only it may import the core's private names for them."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType, FrameType, TracebackType

from ..._blame.libraries import STARTED_BY_A_LIBRARY
from ..._blame.propagation import entries
from ..._bundles import as_in_code
from ..._capture.core import core
from ..._capture.hook import Hook
from ..._capture.origin import Origin
from ..._capture.running import callers_of
from ..._capture.tables import evicting
from ..._compat import ignoring_warnings
from ..._faults import raise_if_interruption, warn_once
from ..._outputs.encodings import fit_for_logs
from ..._probes import monitor
from ..._render import cells
from ..._render.advice import StartedBy
from ..._render.settings import in_force
from ..._render.source import codes_in, compile_quietly

__all__ = [
    "STARTED_BY_A_LIBRARY",
    "as_in_code",
    "callers_of",
    "cells",
    "codes_in",
    "compile_quietly",
    "entries_of",
    "evicting",
    "find_shared_workers_with",
    "fit_for_logs",
    "forget_locals",
    "frames_of",
    "ignoring_warnings",
    "instances_in",
    "is_outside",
    "keep_with",
    "kept_with",
    "lines_of",
    "raise_if_interruption",
    "self_at",
    "spelled",
    "unwatch_raises",
    "warn_once",
    "watch_raises",
]

find_shared_workers_with = core.find_shared_workers_with
instances_in = core.instances_in
is_outside = core.is_outside
keep_with = core.keep_with
kept_with = core.kept_with
self_at = core.self_at


def entries_of(error: BaseException) -> list[TracebackType]:
    """The entries of its traceback, outermost first."""
    return list(entries(error.__traceback__))


def frames_of(error: BaseException) -> list[FrameType]:
    """The frames that it has left, outermost first."""
    return [entry.tb_frame for entry in entries(error.__traceback__)]


def lines_of(origin: Origin | None) -> tuple[object, ...]:
    """The file and line of each frame that is shown. Two calls on one line are equal by this."""
    if origin is None:
        return ()
    return tuple((frame.filename, frame.lineno) for frame in origin.frames())


def spelled(option: str) -> str:
    """How the user would turn this option on, given the way that tracing was started."""
    return (in_force().started_by or StartedBy.CODE).spell(option)


def watch_raises(code: CodeType, handler: Callable[[FrameType, BaseException], None]) -> None:
    """A probe on code that is only known as the program runs. The handler must contain its own faults."""
    if all(hook.on_raise is not handler for hook in monitor.hooks_on(code)):
        monitor.arm(handler, None, code, Hook(on_raise=handler))


unwatch_raises = monitor.disarm  # given that handler


def forget_locals(frame: FrameType) -> None:
    """Before 3.13 they are a copy, which a traceback would keep in a cycle with the job's arguments."""
    if type(frame.f_locals) is dict:
        frame.f_locals.clear()
