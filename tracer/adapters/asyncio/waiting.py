"""The tasks that have not finished: all of them, or those that a timeout was waiting for."""

from __future__ import annotations

import gc
from asyncio import Future, Task
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ... import Origin, WeakTable, attach, origin_of
from .._kit.jobs import name_of, programs_origin, waiting_frames

_late_work: WeakTable[list[tuple[Origin | None, str]]] = WeakTable()  # by the timeout


def unfinished_tasks() -> Iterator[tuple[str, Origin | None, list[FrameType]]]:
    """Of every loop. Only the collector knows the tasks of other threads on every version.

    Not by `get_objects`: it would hold a tuple that another thread is filling, and make that thread fail.
    """
    kinds: list[type] = [Task]
    for kind in kinds:
        kinds += type.__subclasses__(kind)
    for task in gc.get_referrers(*kinds):
        if issubclass(type(task), Task) and not task.done():
            yield _label(task), origin_of(task), waiting_frames(task.get_coro())


def time_is_up(frame: FrameType, _: None) -> None:
    timeout = frame.f_locals["self"]
    awaited = timeout._task._fut_waiter
    if type(awaited) is Future:
        return  # a socket, a lock or a sleep, with no task behind it
    late = [(programs_origin(task), _label(task)) for task in _tasks_in(awaited)]
    if any(origin for origin, _ in late):
        _late_work[timeout] = late


def has_late_work(timeout: object) -> bool:
    return id(timeout) in _late_work._ids


def timed_out(frame: FrameType, error: BaseException) -> None:
    late = _late_work.get(frame.f_locals["self"])
    if late is None or type(error) is not TimeoutError:
        return
    origins = [origin for origin, _ in late]
    labels = [f"{label}, which was still running" for _, label in late]
    if len(late) == 1:
        attach(error, origins[0], label=labels[0], is_job=True)  # in this form, the report is made only once
        return
    advice = "Each of these was still running when the time was up."
    attach(error, origins, label="a task that was still running", labels=labels, advice=advice, is_job=True)


def _tasks_in(awaited: Any) -> list[Task[Any]]:
    if awaited is None or awaited.done():
        return []
    if isinstance(awaited, Task):
        return [awaited]
    return [task for child in getattr(awaited, "_children", ()) for task in _tasks_in(child)]  # of a gather


def _label(task: Task[Any]) -> str:
    return f"the task {name_of(task.get_coro())}"
