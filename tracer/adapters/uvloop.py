"""uvloop's own create_task is compiled, so its callers are probed. Other programs do not pay for that."""

from __future__ import annotations

import re
from asyncio import Task, _get_running_loop
from functools import partial
from threading import Thread
from types import AsyncGeneratorType, FrameType

from .. import Adapter, Probe
from ._kit import find_shared_workers_with, generators
from ._kit.jobs import task_in
from ._kit.resources import record_opening

_CLOSING_FAILED = re.compile(r"an error occurred during closing of .* object (\S+) at (0x[0-9a-fA-F]+)>")
# The core calls such a method only for objects of its class, and it is true for them all.
_IS_A_GENERATOR = AsyncGeneratorType.__sizeof__


def _runs_a_compiled_loop(worker: object) -> bool:
    """No probe sees who schedules a callback on such a loop, and it need not be whoever made the thread."""
    loop = _get_running_loop()
    if loop is None or not issubclass(type(worker), Thread):
        return False
    return any(kind.__module__ == "uvloop.loop" for kind in type(loop).__mro__)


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
        Probe("_weakrefset:WeakSet.add", on_start=_generator_added, when=("item", _IS_A_GENERATOR)),
        Probe("asyncio.base_futures:_future_repr_info", on_start=_task_described, when=("future", Task.done)),
        Probe("logging:Logger.handle", on_start=_logged, reads="record"),
    ],
    start=partial(find_shared_workers_with, _runs_a_compiled_loop),
    stop=partial(find_shared_workers_with, None),
    packages="uvloop",
    own_work=(),
    relies_on="asyncio.tasks:Task._exception",
)
