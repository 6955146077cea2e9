"""The origins of the items in queues."""

from __future__ import annotations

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

try:
    import ctypes
except ImportError:  # a build without libffi, or a subinterpreter of 3.12
    ctypes = None  # type: ignore[assignment]

_MOST_QUEUED_LINKS = 16
_NEAR_FRAMES = 16
_REFUSALS = 13
_ITEMS_PER_PUT = 16
_KEY_MEMBERS = 4


def item_key(item: Any) -> int:
    """Its address. A new tuple nearly always gets that of the last one freed, so its members count too."""
    if not issubclass(type(item), tuple):
        return id(item)
    return hash((id(item), *map(id, tuple.__getitem__(item, slice(_KEY_MEMBERS)))))


def _changes_of(items: deque[object]) -> int:
    """The field that `changes_of_deque` in c/compat.h reads."""
    offset = object.__basicsize__ + 5 * ctypes.sizeof(ctypes.c_void_p)
    return ctypes.c_size_t.from_address(id(items) + offset).value


class _Ledger:
    def __init__(self) -> None:
        self.origins: dict[int, Any] = {}  # by key, a deque of origins
        self.count = 0
        self.puts_to_skip = 0
        self.changes = 0  # how many its deque has had, if none was unseen
        self.takers: set[int | None] = set()
        self.refused = [0] * _REFUSALS

    def enter(self, item: object, origin: Put) -> None:
        self.origins.setdefault(item_key(item), deque()).append(origin)
        self.count += 1

    def remove(self, item: object, newest_first: bool) -> Put:
        origins = self.origins.get(item_key(item))
        if origins is None:
            return None
        if len(origins) == 1:
            del self.origins[item_key(item)]
        self.count -= 1
        origin: Put = origins.pop() if newest_first else origins.popleft()
        return origin

    def clear(self) -> None:
        self.origins.clear()
        self.count = 0


_ledgers: WeakTable[_Ledger] = WeakTable()
_give_to_worker: Callable[[FrameType, Any, Put, int], bool | None]


def find_workers_with(function: Callable[[FrameType, Any, Put, int], bool | None], deque_type: type) -> None:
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
    items = getattr(queue, str(hook.attribute))
    if type(items) is deque and ctypes is not None:
        # The program may swap one item for another at the same address, which leaves the length as it was.
        # A take has made its own change by now, and a put is about to.
        changes = _changes_of(items)
        if changes != ledger.changes + hook.takes:
            ledger.clear()
        ledger.changes = changes + hook.puts
    return ledger, items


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
    origin = capture_from(frame.f_back)
    if origin._links >= _MOST_QUEUED_LINKS:
        origin = origin._on_its_own()
    job, _ = _job_from(ledger, frame)
    if job is not None and job._item_id == item_key(item):
        origin = job.give_back(origin)
    ledger.enter(item, origin)


def take_item(hook: Hook, frame: FrameType, item: object) -> None:
    ledger, items = _open_ledger(hook, frame, starting=False)
    if len(items) + 1 != ledger.count:
        ledger.clear()
    origin = ledger.remove(item, hook.newest_first)
    job, path = _job_from(ledger, frame)
    if job is not None and job._path == path:
        job.origin, job._item_id = job.without_takers(origin) if origin else None, item_key(item)
        return
    question = path + (origin is not None)
    if ledger.refused[question % _REFUSALS] == question:
        return
    answer = _give_to_worker(frame, ledger, origin, item_key(item))
    job, path = _job_from(ledger, frame)
    if answer is None:
        ledger.refused[question % _REFUSALS] = question
    elif job is not None:
        job._path = path if answer else 0
