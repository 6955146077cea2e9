"""The tasks that have not finished: all of them, or those that a timeout was waiting for."""

from __future__ import annotations

import gc
from asyncio import Future, Task
from collections.abc import Iterator
from types import AsyncGeneratorType, CoroutineType, FrameType, FunctionType
from typing import Any

from ... import Origin, WeakTable, attach, origin_of, owner_of
from .._kit.generators import stepped_by
from .._kit.jobs import name_of, programs_origin

_GROUPS = ("asyncio.taskgroups", "anyio._backends._asyncio")

_late_work: WeakTable[list[tuple[Origin | None, str]]] = WeakTable()  # by the timeout


def unfinished_tasks() -> Iterator[tuple[str, Origin | None, list[FrameType], object, list[Any]]]:
    """Of every loop. Only the collector knows the tasks of other threads on every version.

    Not by `get_objects`: it would hold a tuple that another thread is filling, and make that thread fail.
    """
    kinds: list[type] = [Task]
    for kind in kinds:
        kinds += type.__subclasses__(kind)
    for task in gc.get_referrers(*kinds):
        if issubclass(type(task), Task) and not task.done():
            frames = _waiting_frames(task.get_coro())
            label = f"{_label_past_wrappers(task, frames)} [{task.get_name()}]"
            yield label, origin_of(task), frames, task, _awaited_by(task, frames)


def _waiting_frames(awaited: object) -> list[FrameType]:
    """Outermost first."""
    frames = []
    while True:
        awaited = stepped_by(awaited) or awaited
        if type(awaited) is CoroutineType and awaited.cr_frame is not None:
            frames.append(awaited.cr_frame)
            awaited = awaited.cr_await
        elif type(awaited) is AsyncGeneratorType and awaited.ag_frame is not None:
            frames.append(awaited.ag_frame)
            awaited = awaited.ag_await
        else:
            return frames


def _label_past_wrappers(task: Task[Any], frames: list[FrameType]) -> str:
    """AnyIO runs each child of a group inside a coroutine of its own."""
    if len(frames) > 1 and frames[0].f_globals.get("__name__", "").startswith("anyio."):
        if owner_of(frames[1].f_code.co_filename) == "program":
            return f"the task {frames[1].f_code.co_qualname.rpartition('<locals>.')[2]}"
    return _label(task)


def _awaited_by(task: Any, frames: list[FrameType]) -> list[Task[Any]]:
    """`wait` and task groups await a plain future, so only their frames know the tasks behind it."""
    awaited = [task._fut_waiter]
    for frame in frames[-2:]:
        module, function = frame.f_globals.get("__name__"), frame.f_code.co_name
        if (module, function) == ("asyncio.tasks", "_wait"):
            awaited = list(frame.f_locals.get("fs", ()))
        elif (module, function) == ("asyncio.tasks", "_wait_for_one"):  # of `as_completed`
            awaited = list(getattr(frame.f_locals.get("self"), "_todo", ()))
        elif module in _GROUPS and function in ("__aexit__", "_aexit"):
            awaited = list(getattr(frame.f_locals.get("self"), "_tasks", ()))
    return [each for future in awaited for each in _tasks_in(_behind_a_shield(future))]


def _behind_a_shield(future: object) -> object:
    """`shield` gives a plain future too. A callback of that one has the inner future in its closure."""
    callbacks = getattr(future, "_callbacks", None) if type(future) is Future else None
    for callback, _ in callbacks or ():
        if type(callback) is FunctionType and callback.__qualname__ == "shield.<locals>._outer_done_callback":
            cells = dict(zip(callback.__code__.co_freevars, callback.__closure__ or (), strict=True))
            if "inner" in cells:
                return _behind_a_shield(cells["inner"].cell_contents)
    return future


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
