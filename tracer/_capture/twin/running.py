"""Which op a frame runs."""

from __future__ import annotations

from itertools import count
from types import CodeType, CoroutineType, FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..origin import Origin


class Running:
    origin: Origin | None
    label: str | None
    within: Origin | None
    _remark: str | None = None
    _pooled = False
    _ledger: object = None
    _item_id = 0
    _path = 0
    _code: CodeType
    _frame_id: int
    _reports_before: int


running_by_frame: dict[int, Running] = {}  # by id(frame)
_report_numbers = count(1)
_report_count = 0


def count_report() -> int:
    global _report_count
    _report_count = number = next(_report_numbers)
    return number


def enter(running: Running, frame: FrameType) -> None:
    running._code, running._frame_id = frame.f_code, id(frame)
    running._reports_before = _report_count
    running_by_frame[id(frame)] = running


def continuing(origin: Origin | None, remark: str | None = None, pooled: bool = False) -> Running:
    running = Running()
    running.origin, running.within, running._remark, running._pooled = origin, None, remark, pooled
    return running


def entered_by(frame: FrameType) -> Running | None:
    entered = running_by_frame.get(id(frame))
    # A generator can be closed without an event, and its address then goes to another frame.
    return entered if entered and entered._code is frame.f_code else None


def innermost_frame(coroutine: object) -> FrameType | None:
    """Where a coroutine waits, at the end of its chain of awaits. No other frame of it gets an object."""
    if type(coroutine) is not CoroutineType:
        return None
    while type(coroutine.cr_await) is CoroutineType:
        coroutine = coroutine.cr_await
    return coroutine.cr_frame
