"""Tasks and callbacks. The op is a task's coroutine: an eager task runs before its Task is returned."""

from __future__ import annotations

from asyncio import Handle
from types import FrameType

from .. import Adapter, Probe, Resumes, Spawns
from ._jobs import blame, name_of_failed, task_in


def _callback_failed(frame: FrameType, _: None) -> None:
    context = frame.f_locals["context"]
    handle = context.get("handle") if type(context) is dict else None
    if isinstance(handle, Handle) and isinstance(context.get("exception"), BaseException):
        error = context["exception"]
        blame(error, handle, f"the callback {name_of_failed(handle._callback, error)}")  # type: ignore[attr-defined]


_LOOP = "asyncio.base_events:BaseEventLoop"

ADAPTER = Adapter(
    "asyncio",
    [
        Probe(f"{_LOOP}.create_task", handoff=task_in("coro")),
        Probe("asyncio.tasks:run_coroutine_threadsafe", handoff=task_in("coro")),
        # The ordinary traceback already shows who runs the main task.
        Probe("asyncio.runners:Runner.run", handoff=Spawns("coro", None)),
        Probe(f"{_LOOP}.run_until_complete", handoff=Spawns("future", None)),
        # Each step of a task is a callback too, but one with a context.
        Probe(f"{_LOOP}._call_soon", builds=True, unless="context"),
        # By the return of call_soon_threadsafe() the callback may have run. Up to 3.13 _call_soon() is
        # in time, and later this class.
        Probe("asyncio.events:_ThreadSafeHandle.__init__", builds=True, optional=True),
        Probe(f"{_LOOP}.call_soon_threadsafe", builds=True),
        Probe(f"{_LOOP}.call_at", builds=True),
        Probe("asyncio.events:Handle._run", handoff=Resumes("self", "in a callback scheduled here")),
        Probe(f"{_LOOP}.call_exception_handler", on_start=_callback_failed, reads="context"),
    ],
    own_work=["asyncio.base_events:_run_once", "asyncio.streams:connection_made"],
    relies_on="asyncio.events:Handle._callback",
)
