"""running(): which op a stretch of code is running."""

from __future__ import annotations

import sys
from types import CodeType, FrameType

from ._core import core
from ._origin import Origin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Self

_CO_GENERATOR_OR_ASYNC_GENERATOR = 0x20 | 0x200


class running(core.Activity):
    """A context manager that names the op being run, for crashes and for ops built meanwhile.

    An engine's inner loop can enter it once and set `origin` and `label` for each op. If `within`
    is set, `origin` continues it.
    """

    __slots__ = ("_failed", "_outer")

    def __init__(self, origin: Origin | None, label: str, *, within: Origin | None = None) -> None:
        self.origin, self.label, self.within = origin, label, within

    def __enter__(self) -> Self:
        # It belongs to a frame, not a thread: while a coroutine waits, other tasks do not run its op.
        frame = sys._getframe(1)
        while frame.f_back is not None and _enters_for_its_caller(frame, frame.f_back):
            frame = frame.f_back
        self._reports_before = core.reports_made()
        self._failed: tuple[Origin | None, int] = None, 0  # the last op that was blamed here, and its report
        self._code, self._frame_id = frame.f_code, id(frame)
        self._outer = core.activities.get(self._frame_id)
        core.activities[self._frame_id] = self
        return self

    def __exit__(self, *exception: object) -> None:
        if self._outer is None:
            core.activities.pop(self._frame_id, None)
        else:
            core.activities[self._frame_id] = self._outer


def _enters_for_its_caller(frame: FrameType, caller: FrameType) -> bool:
    code = frame.f_code
    if code.co_flags & _CO_GENERATOR_OR_ASYNC_GENERATOR:
        frame, code = caller, caller.f_code  # under @contextmanager
    return code.co_name in ("__enter__", "__aenter__", "enter_context")


def forget_marked_calls(code: CodeType) -> None:
    """Calls that are under way when their `runs` probe is removed get no event when they end."""
    for key, activity in core.activities.copy().items():
        if activity._code is not code:
            continue
        if not isinstance(activity, running):
            core.activities.pop(key, None)
            continue
        while isinstance(activity._outer, running):
            activity = activity._outer
        activity._outer = None


def innermost_activity(frame: FrameType | None) -> core.Activity | None:
    while frame is not None:
        activity = core.activities.get(id(frame))
        if activity is not None and activity._code is frame.f_code:
            return activity
        frame = frame.f_back
    return None
