"""uvloop's own create_task is compiled, so its callers are probed. Other programs do not pay for that."""

from __future__ import annotations

import re
from asyncio import Task
from threading import current_thread
from types import AsyncGeneratorType, FrameType, FunctionType, MethodType

from .. import Adapter, Origin, Probe, origin_of, owner_of, set_origin
from ._kit import generators
from ._kit.jobs import task_in
from ._kit.resources import record_opening

_RUNS_A_LOOP = {"run_forever", "run_until_complete"}
_CLOSING_FAILED = re.compile(r"an error occurred during closing of .* object (\S+) at (0x[0-9a-fA-F]+)>")
# The core calls such a method only for objects of its class, and it is true for them all.
_IS_A_GENERATOR = AsyncGeneratorType.__sizeof__


def _is_compiled(loop: object) -> bool:
    return any(kind.__module__ == "uvloop.loop" for kind in type(loop).__mro__)


def _share(thread: object) -> None:
    """No probe sees who schedules a callback on this loop, and it need not be whoever made the thread.

    A hidden frame on top of the thread's origin makes it count as a library's worker, which serves many.
    """
    origin = origin_of(thread)
    if origin is not None and any(owner_of(file) == "program" for file, _ in origin.calls()[:1]):
        set_origin(thread, Origin.from_frames([(__file__, 1, "loop")]).continuing(origin))


def _loop_set(frame: FrameType, _: None) -> None:
    if _is_compiled(frame.f_locals["loop"]):
        _share(current_thread())


def _runner_ready(frame: FrameType, _: None) -> None:
    if _is_compiled(frame.f_locals["self"]._loop):
        _share(current_thread())


def _thread_started(frame: FrameType, _: None) -> None:
    """`run_forever` is compiled too. A function that only mentions it loses some callers, and no more."""
    thread = frame.f_locals["self"]
    target = vars(thread).get("_target")
    if type(target) is MethodType:
        if _is_compiled(target.__self__):
            _share(thread)
        target = target.__func__
    for function in (target, type(thread).run):
        if type(function) is FunctionType and _RUNS_A_LOOP.intersection(function.__code__.co_names):
            _share(thread)


def _generator_added(frame: FrameType, _: None) -> None:
    """The loop adds each async generator to a WeakSet, just before its first step."""
    generator = frame.f_locals["item"]
    if type(generator) is AsyncGeneratorType and not (generator.ag_suspended or generator.ag_running):
        record_opening(generator, generators.ITERATED.heading)


def _task_described(frame: FrameType, _: None) -> None:
    """The exception handler is compiled too. It logs the repr of a task that failed to close a generator."""
    task = frame.f_locals["future"]
    if type(task) is Task:
        generators.closing_failed(task._exception, generators.closed_by(task.get_coro()))


def _logged(frame: FrameType, _: None) -> None:
    """As the loop shuts down there is no task, and only the message says which generator failed."""
    record = frame.f_locals["record"]
    if record.name == "asyncio" and record.exc_info and type(record.msg) is str:
        found = _CLOSING_FAILED.match(record.msg)
        if found:
            generators.closing_failed_at(record.exc_info[1], int(found[2], 16), found[1])


ADAPTER = Adapter(
    "uvloop",
    [
        Probe("asyncio.tasks:create_task", handoff=task_in("coro", pooled=True)),
        Probe("asyncio.tasks:ensure_future", handoff=task_in("coro_or_future", pooled=True)),
        # Up to 3.13 each new task is added to a WeakSet, also by `loop.create_task`.
        Probe("_weakrefset:WeakSet.add", handoff=task_in("item", pooled=True)),
        Probe("asyncio.events:set_event_loop", on_start=_loop_set, reads="loop"),
        Probe("asyncio.runners:Runner._lazy_init", on_return=_runner_ready, reads="self"),
        Probe("threading:Thread._bootstrap_inner", on_start=_thread_started, reads="self"),
        Probe("_weakrefset:WeakSet.add", on_start=_generator_added, when=("item", _IS_A_GENERATOR)),
        Probe("asyncio.base_futures:_future_repr_info", on_start=_task_described, when=("future", Task.done)),
        Probe("logging:Logger.handle", on_start=_logged, reads="record"),
    ],
    packages="uvloop",
    own_work=(),
    relies_on=["asyncio.runners:Runner._loop", "asyncio.tasks:Task._exception"],
)
