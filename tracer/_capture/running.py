"""running(): which op a stretch of code is running."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from inspect import CO_ASYNC_GENERATOR, CO_GENERATOR
from types import CodeType, FrameType
from typing import Self

from .core import core
from .origin import Origin


class running(core.Running):
    """A context manager that names the op being run, for crashes and for ops built meanwhile.

    An engine's inner loop can enter it once and set `origin` and `label` for each op. If `within`
    is set, `origin` continues it. Within the block, `attach` can replace a note that an earlier op gave
    the same exception.
    """

    __slots__ = ("_last_blamed", "_last_report", "_outer")

    def __init__(self, origin: Origin | None, label: str, *, within: Origin | None = None) -> None:
        self.origin, self.label, self.within = origin, label, within

    def __enter__(self) -> Self:
        # It belongs to a frame, not a thread: while a coroutine waits, other tasks do not run its op.
        frame = sys._getframe(1)
        while frame.f_back is not None and _enters_for_its_caller(frame, frame.f_back):
            frame = frame.f_back
        self._last_blamed: Origin | None = None
        self._last_report = 0
        self._outer = core.running_by_frame.get(id(frame))
        core.enter(self, frame)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._outer is None:
            core.running_by_frame.pop(self._frame_id, None)
        else:
            core.running_by_frame[self._frame_id] = self._outer


def _enters_for_its_caller(frame: FrameType, caller: FrameType) -> bool:
    code = frame.f_code
    if code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR):
        code = caller.f_code  # under @contextmanager
    return code.co_name in ("__enter__", "__aenter__", "enter_context")


def forget_marked_calls(code: CodeType) -> None:
    """Calls that are under way when their `runs` probe is removed get no event when they end."""
    for frame_id, entered in core.running_by_frame.copy().items():
        if entered._code is not code:
            continue
        if not isinstance(entered, running):
            core.running_by_frame.pop(frame_id, None)
            continue
        while isinstance(entered._outer, running):
            entered = entered._outer
        entered._outer = None


def callers_of(frame: FrameType | None) -> Iterator[FrameType]:
    """This frame and those that called it, innermost first."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def entered_by(frame: FrameType) -> core.Running | None:
    """What a `runs` mark or a `running` block says of this frame."""
    entered = core.running_by_frame.get(id(frame))
    if entered is not None and entered._code is frame.f_code:
        return entered
    return None


def innermost_running(frame: FrameType | None) -> core.Running | None:
    while frame is not None and core.running_by_frame:
        entered = entered_by(frame)
        if entered is not None:
            return entered
        frame = frame.f_back
    return None
