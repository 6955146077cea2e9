"""The thread and process pools of `concurrent.futures`."""

from __future__ import annotations

from concurrent.futures import BrokenExecutor
from types import FrameType

from .. import Adapter, Probe, Resumes, attach
from ._jobs import name_of_failed, programs_origin


def _future_failed(frame: FrameType, _: None) -> None:
    setter = frame.f_back
    # A future that no pool fails is no job, and its exception may be set on many more.
    if setter is None or setter.f_globals.get("__package__") != "concurrent.futures":
        return
    variables = frame.f_locals
    future, error = variables["self"], variables["exception"]
    origin = programs_origin(future)
    if not (origin and isinstance(error, BaseException)):
        return
    caller = dict(setter.f_locals)
    if type(setter.f_locals) is dict:
        # Before 3.13 it is a copy, which the traceback would keep in a cycle with the job's arguments.
        setter.f_locals.clear()
    if isinstance(error, BrokenExecutor):
        items = list(getattr(caller.get("self"), "pending_work_items", {}).values())
        jobs = sorted([item.future for item in items] or [future], key=lambda job: not job.running())
        attach(
            error,
            list(map(programs_origin, jobs)),
            label="a job of a broken pool",
            certain=False,
            is_job=True,
        )
        return
    item = caller.get("work_item", caller.get("self"))
    task = getattr(item, "task", None)  # where a thread pool keeps the call from 3.14 on
    function = task[0] if type(task) is tuple else getattr(item, "fn", None)
    attach(error, origin, label=_label(function, error), is_job=True)


def _label(function: object, error: BaseException) -> str:
    name = "" if function is None else name_of_failed(function, error)
    if name in ("", "_process_chunk"):  # map() wraps the program's function in that one
        return "a pool job"
    return f"the pool job {name}"


ADAPTER = Adapter(
    "futures",
    [
        # Not the return of submit(), which races with the worker.
        Probe("concurrent.futures._base:Future.__init__", builds=True),
        Probe(
            "concurrent.futures._base:Future.set_exception", on_start=_future_failed, reads="self, exception"
        ),
        Probe(
            "concurrent.futures.thread:_WorkItem.run",
            handoff=Resumes("self.future", "in a pool job submitted here"),
        ),
    ],
    relies_on=[
        "concurrent.futures.thread:_WorkItem.future",
        "concurrent.futures.process:_ExecutorManagerThread.pending_work_items",
    ],
)
