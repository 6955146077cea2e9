"""The thread and process pools of `concurrent.futures`."""

from __future__ import annotations

import sys
from _thread import get_ident
from collections import deque
from concurrent.futures import BrokenExecutor
from functools import partial
from types import FrameType
from typing import NamedTuple

from .. import (
    Adapter,
    BoundedTable,
    Origin,
    Place,
    Probe,
    Resumes,
    WeakTable,
    attach,
    capture,
    origin_of,
    set_origin,
)
from ._kit import forget_locals, frames_of
from ._kit.items import add_details, which_item
from ._kit.jobs import continue_in, name_of_failed, programs_origin


class _Map(NamedTuple):
    origin: Origin
    jobs: int
    chunksize: int


_maps: BoundedTable[int, _Map] = BoundedTable(256)  # by the id of its list of futures
_callbacks: WeakTable[list[tuple[int, Origin]]] = WeakTable()  # by future: each one's id and origin
_last_awaited: BoundedTable[int, Origin | None] = BoundedTable(256)  # by thread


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
    forget_locals(setter)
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


def _map_returned(frame: FrameType, _: object) -> None:
    futures = frame.f_locals["fs"]
    if type(futures) is deque:
        # With `buffersize`, the result iterator submits the later jobs, under the frames of its consumer.
        set_origin(futures, capture())
        return
    chunksize = 1  # a thread pool ignores that argument
    if frame.f_back is not None and frame.f_back.f_code.co_qualname == "ProcessPoolExecutor.map":
        chunksize = frame.f_back.f_locals["chunksize"]
    _maps[id(futures)] = _Map(capture(), len(futures), chunksize)


def _results_begun(frame: FrameType, _: None) -> None:
    futures = frame.f_locals["fs"]
    forget_locals(frame)
    continue_in(frame, origin_of(futures) if type(futures) is deque else None)


def _results_ended(frame: FrameType, _: None) -> None:
    continue_in(frame, None)


def _map_failed(frame: FrameType, error: BaseException) -> None:
    """The result iterator pops each future before it waits for it, so those that are left tell which."""
    continue_in(frame, None)
    futures = frame.f_locals["fs"]
    known = _maps.pop(id(futures))
    is_a_result = any(each.f_code.co_name == "_result_or_cancel" for each in frames_of(error)[:2])
    if known is None or type(futures) is not list or not is_a_result:
        return
    index = known.jobs - len(futures) - 1
    total = known.jobs if known.chunksize == 1 else None  # the last chunk may be short
    add_details(error, known.origin, {"map": which_item(index * known.chunksize, known.chunksize, total)})


def _callback_added(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    future = variables["self"]
    if getattr(future, "_state", None) not in ("PENDING", "RUNNING"):
        return  # the callback is called at once, and not kept
    added = _callbacks.get(future)
    if added is None:
        added = _callbacks[future] = []
    added.append((id(variables["fn"]), capture()))


def _error_logged(frame: FrameType, _: None) -> None:
    """A future catches the error of a done callback, and logs it."""
    caller, error = frame.f_back, sys.exception()
    if caller is None or error is None or caller.f_globals.get("__name__") != "concurrent.futures._base":
        return
    variables = caller.f_locals
    if caller.f_code.co_name == "add_done_callback":
        callback, origins = variables["fn"], [capture()]
    else:
        callback = variables.get("callback")
        added = _callbacks.get(variables.get("self")) or []
        origins = [origin for known, origin in added if known == id(callback)]
    if origins:
        attach(error, origins, label=f"the done callback {name_of_failed(callback, error)}", is_job=True)


def _wait_ended(frame: FrameType, was_notified: bool) -> None:
    """`Future.result` forgets its future before its TimeoutError leaves it."""
    caller = frame.f_back
    if not was_notified and caller and caller.f_code.co_qualname in ("Future.result", "Future.exception"):
        _last_awaited[get_ident()] = programs_origin(caller.f_locals["self"])
        forget_locals(caller)


def _result_failed(frame: FrameType, error: BaseException) -> None:
    origin = _last_awaited.pop(get_ident())
    if origin is not None and _is_the_waits_own(error):
        attach(error, origin, label="a pool job that had not finished", is_job=True)


def _iteration_failed(frame: FrameType, error: BaseException) -> None:
    origins = list(map(programs_origin, frame.f_locals["pending"])) if _is_the_waits_own(error) else []
    if any(origins):
        advice = "Each of these was unfinished when the time was up."
        attach(error, origins, label="a pool job that had not finished", advice=advice, is_job=True)


def _is_the_waits_own(error: BaseException) -> bool:
    """A TimeoutError of the job's has come further than one frame."""
    return type(error) is TimeoutError and len(frames_of(error)) == 1


def _label(function: object, error: BaseException) -> str:
    name = "" if function is None else name_of_failed(function, error)
    if name == "_process_chunk" and type(function) is partial:  # a process pool's map() wraps the function
        name = name_of_failed(function.args[0], error)
    return f"the pool job {name}" if name else "a pool job"


def _shutdown_probes(pool: str, flag: str) -> list[Probe]:
    """`flag` is the attribute that tells that the pool was shut down. A broken pool sets it too."""
    shut_down = Place("The pool was shut down here:")
    return [
        shut_down.remembered_at(f"{pool}.shutdown", when=lambda each: not getattr(each, flag, False)),
        shut_down.shown_at(
            f"{pool}.submit", raising=RuntimeError, label="the use of a pool that was shut down"
        ),
    ]


_RESULT_ITERATOR = "concurrent.futures._base:Executor.map.<locals>.result_iterator"


ADAPTER = Adapter(
    "futures",
    [
        # Not the return of submit(), which races with the worker.
        Probe("concurrent.futures._base:Future.__init__", builds=True),
        Probe(
            "concurrent.futures._base:Future.set_exception", on_start=_future_failed, reads="self, exception"
        ),
        Probe("concurrent.futures._base:Future.result", on_raise=_result_failed, reads="self"),
        Probe("concurrent.futures._base:Future.exception", on_raise=_result_failed, reads="self"),
        Probe("concurrent.futures._base:as_completed", on_raise=_iteration_failed, reads="pending"),
        Probe(
            "concurrent.futures._base:Future.add_done_callback", on_start=_callback_added, reads="self, fn"
        ),
        Probe("concurrent.futures._base:Executor.map", on_return=_map_returned, reads="fs"),
        Probe(
            _RESULT_ITERATOR,
            on_start=_results_begun,
            on_return=_results_ended,
            on_raise=_map_failed,
            reads="fs",
        ),
        Probe("threading:Condition.wait", on_return=_wait_ended),
        Probe("logging:Logger.exception", on_start=_error_logged),
        Probe(
            "concurrent.futures.thread:_WorkItem.run",
            handoff=Resumes("self.future", "in a pool job submitted here"),
        ),
        *_shutdown_probes("concurrent.futures.thread:ThreadPoolExecutor", "_shutdown"),
        *_shutdown_probes("concurrent.futures.process:ProcessPoolExecutor", "_shutdown_thread"),
    ],
    # A pool starts a worker in whichever `submit` first needs one.
    own_work=["concurrent.futures.process:_spawn_process", "concurrent.futures.thread:_adjust_thread_count"],
    relies_on=[
        "concurrent.futures._base:Future._invoke_callbacks(self, callback)",
        "concurrent.futures._base:Future._state",
        "concurrent.futures.thread:_WorkItem.future",
        "concurrent.futures.process:_ExecutorManagerThread.pending_work_items",
    ],
)
