"""Who cancelled a task. `Task.cancel` is compiled, but it wakes the task with the canceller on the stack."""

from __future__ import annotations

from asyncio import Task
from types import FrameType

from ... import capture
from .._jobs import cancellations, waiting_frames


def woken(frame: FrameType, _: object) -> None:
    """A callback is scheduled for a future that was cancelled."""
    variables = frame.f_locals
    task = getattr(variables["callback"], "__self__", None)
    if isinstance(task, Task) and not isinstance(variables["args"][0], Task):
        frames = waiting_frames(task.get_coro())
        if frames:
            cancellations[task.get_coro()] = capture(), id(frames[-1]), frames[-1].f_lineno
