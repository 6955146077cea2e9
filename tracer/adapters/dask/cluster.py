"""Failures on `distributed`. Origins stay on the client, for as long as it has the future."""

from __future__ import annotations

import pickle
import sys
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from types import FrameType
from typing import Any

from ... import WeakTable, capture
from . import inbox
from .blame import blame, blame_any, blame_death
from .evidence import no_evidence
from .graphs import graph_run_by, results_of
from .ops import Index, Op
from .shipping import remote_call
from .stack import is_instance
from .worker import MARKER, NAME, raise_if_from_signal

_PLUGIN_WAIT = 2.0  # seconds; a worker that is slower than this gets the plugin a little later
_DEEPEST = 10_000  # a longer chain of unfinished jobs is cut, so that memory stays bounded
_MOST_JOBS = 8  # that ask for one key


@dataclass(frozen=True, eq=False, slots=True)
class _Job:
    index: Index
    unfinished: list[Any]  # keys
    needs: tuple[_Job, ...]  # unfinished when this one was submitted, so their failures may become its own
    depth: int

    def is_done(self, client: Any) -> bool:
        while self.unfinished:
            state = client.futures.get(self.unfinished[-1])
            if state is None or state.status != "finished":
                return False
            self.unfinished.pop()
        return True


_jobs: WeakTable[dict[Any, tuple[_Job, ...]]] = WeakTable()  # by client, and then by key
_probed: WeakTable[Any] = WeakTable()  # by client


def client_started(frame: FrameType, _: object) -> None:
    if frame.f_locals["self"]._asynchronous:  # nothing can wait for the plugin later, so send it early
        probe_workers(frame, None)


def probe_workers(frame: FrameType, _: None) -> None:
    client = frame.f_locals["self"]
    if client in _probed or client.status != "running":
        return

    class Plugin(sys.modules["distributed"].WorkerPlugin):  # type: ignore[misc]
        idempotent = True

        def __reduce__(self) -> tuple[Any, ...]:
            return remote_call("make_plugin")

    async def register() -> None:
        try:
            await client.register_plugin(Plugin(), name=NAME)
        except Exception as error:  # reports then list candidates
            raise_if_from_signal(error)

    _probed[client] = True
    client.subscribe_topic(NAME, partial(inbox.from_cluster, weakref.ref(client)))
    registered = sys.modules["asyncio"].run_coroutine_threadsafe(register(), client.loop.asyncio_loop)
    if not client.asynchronous:
        sys.modules["concurrent.futures"].wait([registered], _PLUGIN_WAIT)


def graph_submitted(frame: FrameType, futures: dict[Any, Any]) -> None:
    variables = frame.f_locals
    client, caller = variables["self"], frame.f_back
    if caller is not None and caller.f_code.co_name in ("submit", "map"):
        op = Op(str(next(iter(futures), "")), (capture(),))
        index, inputs = dict.fromkeys(map(str, futures), op), _inputs_of_call(variables["expr"])
    else:
        graph = graph_run_by(frame)
        index, inputs = graph.index(results_of(frame)), graph.sample_tasks()
    jobs = _jobs_of(client)
    needs = [job for key in _keys_needed_by(inputs) for job in jobs.get(key, ())]
    needs = [job for job in dict.fromkeys(needs) if job.depth < _DEEPEST and not job.is_done(client)]
    job = _Job(index, list(futures), tuple(needs), 1 + max((need.depth for need in needs), default=0))
    for key in futures:
        jobs[key] = (*jobs.get(key, ())[1 - _MOST_JOBS :], job)


def key_released(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    _jobs_of(variables["self"]).pop(variables["key"], None)


def _jobs_of(client: Any) -> dict[Any, tuple[_Job, ...]]:
    jobs = _jobs.get(client)
    if jobs is None:
        jobs = _jobs[client] = {}
    return jobs


def _inputs_of_call(expression: Any) -> list[Any]:
    if is_instance(expression, "LLGExpr"):
        return list(expression.operands[0].values())
    # Reading another kind of iterable would run the program's code once more.
    lists = [items for items in expression.iterables if type(items) in (list, tuple)]
    given = [*(item for items in lists for item in items), *expression.kwargs.values()]
    return given + [inner for item in given if type(item) in (list, tuple) for inner in item]


def _keys_needed_by(inputs: list[Any]) -> Iterator[Any]:
    for item in inputs:
        if is_instance(item, "GraphNode"):
            yield from item.dependencies
        elif is_instance(item, "TaskRef") or isinstance(item, sys.modules["distributed"].Future):
            yield item.key


def _with_needs(given: Iterable[_Job]) -> list[_Job]:
    jobs = list(dict.fromkeys(given))
    seen = set(jobs)
    for job in jobs:
        jobs += [need for need in job.needs if need not in seen]
        seen.update(job.needs)
    return jobs


def unfinished(client: Any) -> list[Index]:
    jobs = _with_needs(job for asking in list(_jobs_of(client).values()) for job in asking)
    return [job.index for job in jobs if not job.is_done(client)]


def task_failed(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    state, pickled = variables["state"], variables["exception"]
    if state is None:
        return
    jobs = _with_needs(_jobs_of(variables["self"]).get(variables["key"], ()))
    if not jobs:
        return
    error, indexes = state.exception, [job.index for job in jobs]
    if isinstance(pickled, bytes | bytearray) and MARKER in pickled:
        blame(error, pickle.loads(pickled.rpartition(MARKER)[2]), indexes)
    elif is_instance(error, "KilledWorker"):
        evidence = no_evidence()
        evidence["keys"], evidence["may_be_fused"] = [error.task], isinstance(error.task, tuple)
        if getattr(error.last_worker, "nthreads", None) == 1:
            blame(error, evidence, indexes)
        else:
            blame_death(error, evidence, [*indexes, *unfinished(variables["self"])])
    else:
        blame_any(error, indexes)
