"""Who cancelled a task. `Task.cancel` is compiled, but it wakes the task with the canceller on the stack."""

from __future__ import annotations

from asyncio import CancelledError, Future, Task
from types import BuiltinMethodType, FrameType, MethodType
from typing import Any
from weakref import ref

from ... import Origin, capture, owner_of
from .._kit import entries_of
from .._kit.jobs import cancellations, waiting_frames


class _Cancellation:
    __slots__ = ("_future", "_origin", "_place", "_requests", "_task")

    def __init__(self, task: Task[Any], future: Future[Any], waiter: FrameType) -> None:
        self._origin = capture()
        self._task, self._future = ref(task), ref(future)
        self._requests = task.cancelling()
        self._place = id(waiter), waiter.f_lineno

    def canceller_behind(self, error: BaseException) -> Origin | None:
        if not isinstance(error, CancelledError) or not self._has_caused(error):
            return None
        if owner_of(self._origin) == "engine":
            return None  # the loop only passed it on, as through `shield`
        if any(function == "_on_timeout" for _, function in self._origin.calls()):
            return None  # the TimeoutError names the task
        return self._origin

    def _has_caused(self, error: BaseException) -> bool:
        """The task may have survived it, and been cancelled again when it was not waiting."""
        task, entries = self._task(), entries_of(error)
        if task is None or not entries or self._future() is None or task.cancelling() != self._requests:
            return False
        return (id(entries[-1].tb_frame), entries[-1].tb_lineno) == self._place


def woken(frame: FrameType, _: object) -> None:
    """A callback is scheduled for a future that was cancelled."""
    variables = frame.f_locals
    callback, future = variables["callback"], variables["args"][0]
    if type(callback) not in (BuiltinMethodType, MethodType):
        return  # no task's wake-up, and looking for its `__self__` could run the program's `__getattr__`
    task = callback.__self__
    if issubclass(type(task), Task) and not isinstance(future, Task):
        frames = waiting_frames(task.get_coro())
        if frames:
            cancellations[task.get_coro()] = _Cancellation(task, future, frames[-1]).canceller_behind
