"""Tasks, callbacks and queues. The op is a task's coroutine: an eager task runs before its Task exists."""

from __future__ import annotations

from asyncio import Future

from ... import Adapter, Probe, Resumes, Spawns
from .._kit.jobs import queue_probes, task_in
from . import callbacks, cancelled, lost, resources, waiting

_LOOP = "asyncio.base_events:BaseEventLoop"
_TASK = task_in("coro", pooled=True)

ADAPTER = Adapter(
    "asyncio",
    [
        # The children of a group end with it, so they always continue their creator.
        Probe("asyncio.taskgroups:TaskGroup.create_task", handoff=task_in("coro")),
        Probe(f"{_LOOP}.create_task", handoff=_TASK),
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
        Probe(f"{_LOOP}.call_exception_handler", on_start=callbacks.failed, reads="context"),
        *queue_probes("asyncio.queues", items="_queue"),
        Probe(f"{_LOOP}.create_future", builds=True),
        Probe(
            "asyncio.base_futures:_future_repr_info",
            on_start=lost.described,
            reads="future",
            when=("future", lost.may_be_lost),
        ),
        Probe("logging:Logger.handle", on_start=lost.logged, reads="record"),
        Probe(
            f"{_LOOP}._call_soon",
            on_return=cancelled.woken,
            reads="callback, args",
            when=("args", Future.cancelled),
        ),
        Probe("asyncio.timeouts:Timeout._on_timeout", on_start=waiting.time_is_up, reads="self"),
        Probe(
            "asyncio.timeouts:Timeout.__aexit__",
            on_raise=waiting.timed_out,
            reads="self",
            when=("self", waiting.has_late_work),
        ),
        *resources.PROBES,
    ],
    own_work=["asyncio.base_events:_run_once", "asyncio.streams:connection_made"],
    pending=waiting.unfinished_tasks,
    relies_on=[
        "asyncio.events:Handle._args",
        "asyncio.events:Handle._callback",
        "asyncio.tasks:Task._fut_waiter",
        "asyncio.timeouts:Timeout._task",
    ],
)
