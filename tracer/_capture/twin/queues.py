"""The origins of the items in queues."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any

from ..tables import WeakTable
from .running import entered_by
from .sites import argument_of
from .walk import capture_from

if TYPE_CHECKING:
    from ..hook import Hook
    from ..job import Put


_MOST_QUEUED_LINKS = 16
_NEAR_FRAMES = 16
_REFUSALS = 13
_ITEMS_PER_PUT = 16


class _Ledger:
    def __init__(self) -> None:
        self.origins: dict[int, Any] = {}  # by id(item), a deque of origins
        self.count = 0
        self.puts_to_skip = 0
        self.lent = 0  # the last item with a known put that went to no worker
        self.is_a_pool = False  # such an item came back, so the items are resources and no jobs
        self.refused = [0] * _REFUSALS

    def enter(self, item: object, origin: Put) -> None:
        self.origins.setdefault(id(item), deque()).append(origin)
        self.count += 1

    def remove(self, item: object, newest_first: bool) -> Put:
        origins = self.origins.get(id(item))
        if origins is None:
            return None
        if len(origins) == 1:
            del self.origins[id(item)]
        self.count -= 1
        origin: Put = origins.pop() if newest_first else origins.popleft()
        return origin

    def clear(self) -> None:
        self.origins.clear()
        self.count = 0


_ledgers: WeakTable[_Ledger] = WeakTable()
_give_to_worker: Callable[[FrameType, object, Put, int], bool | None]


def find_workers_with(
    function: Callable[[FrameType, object, Put, int], bool | None], deque_type: type
) -> None:
    global _give_to_worker
    _give_to_worker = function


def forget_queued_items() -> None:
    global _ledgers
    _ledgers = WeakTable()


def _open_ledger(hook: Hook, frame: FrameType, starting: bool) -> tuple[_Ledger, Any]:
    queue = argument_of(frame, 0, starting)
    ledger = _ledgers.get(queue)
    if ledger is None:
        ledger = _ledgers[queue] = _Ledger()
    return ledger, getattr(queue, str(hook.attribute))


def _job_from(ledger: _Ledger, frame: FrameType | None) -> tuple[Any, int]:
    path = 0
    for _ in range(_NEAR_FRAMES):
        if frame is None:
            break
        path = hash((path, id(frame.f_code), frame.f_lasti))
        job = entered_by(frame)
        if job and job._ledger is ledger:
            return job, path
        if job:
            path += 2  # a refusal for a frame without a job does not hold for one that has a job
        frame = frame.f_back
    return None, path


def put_item(hook: Hook, frame: FrameType) -> None:
    ledger, items = _open_ledger(hook, frame, starting=True)
    item = argument_of(frame, 1, starting=True)
    may_start_over = ledger.puts_to_skip == 0
    ledger.puts_to_skip = max(ledger.puts_to_skip - 1, 0)
    if len(items) != ledger.count:
        ledger.clear()
        if not may_start_over:
            return
        ledger.puts_to_skip = len(items) // _ITEMS_PER_PUT
        for unseen in list(items):
            ledger.enter(unseen, None)
    ledger.is_a_pool |= id(item) == ledger.lent
    job, _ = _job_from(ledger, frame)
    is_given_back = job is not None and job._item_id == id(item)
    if is_given_back:
        job.give_back()
        if sys.exception() is None:  # after an error it may be a job to retry
            ledger.enter(item, False)
            return
    if ledger.is_a_pool:
        ledger.enter(item, False)
        return
    origin = capture_from(frame.f_back)
    if is_given_back or origin._links >= _MOST_QUEUED_LINKS:
        origin = origin._on_its_own()
    ledger.enter(item, origin)


def take_item(hook: Hook, frame: FrameType, item: object) -> None:
    ledger, items = _open_ledger(hook, frame, starting=False)
    if len(items) + 1 != ledger.count:
        ledger.clear()
    origin = ledger.remove(item, hook.newest_first)
    job, path = _job_from(ledger, frame)
    if job is not None and job._path == path:
        job.origin, job._item_id = origin or None, id(item)
        return
    question = path + (origin is not None)
    lent = 0 if origin is None else id(item)
    if ledger.refused[question % _REFUSALS] == question:
        ledger.lent = lent
        return
    answer = _give_to_worker(frame, ledger, origin, id(item))
    job, path = _job_from(ledger, frame)
    if answer is None:
        ledger.refused[question % _REFUSALS] = question
        ledger.lent = lent
    elif job is not None:
        job._path = path if answer else 0
