"""Tasks and callbacks. The op is a task's coroutine: an eager task runs before its Task is returned."""

from __future__ import annotations

import sys
from asyncio import Handle
from types import FrameType

from .. import Adapter, Probe, Resumes, Spawns
from ._jobs import blame, name_of, task_in


def _callback_failed(frame: FrameType, _: None) -> None:
    context = frame.f_locals["context"]
    if type(context) is dict and isinstance(handle := context.get("handle"), Handle):
        blame(context.get("exception"), handle, f"the callback {name_of(handle._callback)}")  # type: ignore[attr-defined]


_LOOP = "asyncio.base_events:BaseEventLoop"
# By the return of call_soon_threadsafe() the callback may have run. Up to 3.13, _call_soon() is in time.
if sys.version_info >= (3, 14):
    _FROM_A_THREAD = "asyncio.events:_ThreadSafeHandle.__init__"
else:
    _FROM_A_THREAD = f"{_LOOP}.call_soon_threadsafe"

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
        Probe(_FROM_A_THREAD, builds=True),
        Probe(f"{_LOOP}.call_at", builds=True),
        Probe("asyncio.events:Handle._run", handoff=Resumes("self", "in a callback scheduled here")),
        Probe(f"{_LOOP}.call_exception_handler", on_start=_callback_failed),
    ],
    own_work=["asyncio.base_events:_run_once", "asyncio.streams:connection_made"],
)
