"""Failures on `distributed`. Origins stay on the client, for as long as it has the future."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from ... import WeakTable, capture
from .blame import attach_sent, blame, blame_any, blame_death
from .graphs import graph_run_by, results_of
from .ops import Index, Op
from .shipped import MARKER, empty_facts
from .stack import is_instance

_DEEPEST = 10_000  # a longer chain of unfinished jobs is cut, so that memory stays bounded
_MOST_JOBS = 8  # that ask for one key


@dataclass(frozen=True, eq=False, slots=True)
class _Job:
    index: Index
    unfinished: list[Any]  # keys
    needs: tuple[_Job, ...]  # unfinished when this one was submitted, so their failures may become its own
    depth: int
    needs_untraced: bool  # a future of another client, or from before the trace, may fail it too

    def is_done(self, client: Any) -> bool:
        while self.unfinished:
            state = client.futures.get(self.unfinished[-1])
            if state is None or state.status != "finished":
                return False
            self.unfinished.pop()
        return True


_jobs: WeakTable[dict[Any, tuple[_Job, ...]]] = WeakTable()  # by client, and then by key


def graph_submitted(frame: FrameType, futures: dict[Any, Any]) -> None:
    variables = frame.f_locals
    client, caller = variables["self"], frame.f_back
    is_call = caller is not None and caller.f_code.co_name in ("submit", "map")
    if is_call:
        op = Op(str(next(iter(futures), "")), (capture(),))
        index, inputs = dict.fromkeys(map(str, futures), op), _inputs_of_call(variables["expr"])
    else:
        graph = graph_run_by(frame)
        index, inputs = graph.index(results_of(frame)), graph.sample_tasks()
    jobs = _jobs_of(client)
    keys = list(_keys_needed_by(inputs))
    needs = [job for key in keys for job in jobs.get(key, ())]
    needs = [job for job in dict.fromkeys(needs) if job.depth < _DEEPEST and not job.is_done(client)]
    depth = 1 + max((need.depth for need in needs), default=0)
    # A call needs only futures. In a graph, a key that the client does not know is taken for the graph's own.
    states = [client.futures.get(key) for key in keys if key not in jobs and key not in futures]
    needs_untraced = any(is_call if state is None else state.status != "finished" for state in states)
    job = _Job(index, list(futures), tuple(needs), depth, needs_untraced)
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
    error, facts = state.exception, empty_facts()
    if isinstance(pickled, bytes | bytearray) and MARKER in pickled:
        facts = pickle.loads(pickled.rpartition(MARKER)[2])
    attach_sent(error, facts)
    jobs = _with_needs(_jobs_of(variables["self"]).get(variables["key"], ()))
    if not jobs:
        return
    indexes = [job.index for job in jobs]
    if facts["keys"]:
        blame(error, facts, indexes)
    elif is_instance(error, "KilledWorker"):
        facts["keys"], facts["may_be_fused"] = [error.task], isinstance(error.task, tuple)
        if getattr(error.last_worker, "nthreads", None) == 1:
            blame(error, facts, indexes)
        else:
            blame_death(error, facts, [*indexes, *unfinished(variables["self"])])
    elif not any(job.needs_untraced for job in jobs):
        blame_any(error, indexes)
