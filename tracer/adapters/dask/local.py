"""The synchronous, threaded and process schedulers."""

from __future__ import annotations

import pickle
from functools import partial
from types import FrameType
from typing import Any

from . import checking, inbox, tasks, warned
from .blame import attach_sent, blame
from .graphs import graph_run_by, results_of
from .pickling import blame_unpicklable
from .shipped import TaskFacts, empty_facts, read_facts
from .shipping import Remote
from .stack import module_of


def run_started(frame: FrameType, _: None) -> None:
    if _uses_processes(frame):
        _probe_own_pool(frame)
    else:
        tasks.run_started(frame)


def run_failed(frame: FrameType, error: BaseException) -> None:
    sent = tasks.failures_of(id(frame))
    tasks.run_ended(frame, None)
    facts = _facts_on(error, frame, sent)
    attach_sent(error, facts)
    if facts["keys"]:
        blame(error, facts, [graph_run_by(frame).index(results_of(frame))])
    elif _uses_processes(frame):
        blame_unpicklable(frame, error)


def pool_reported(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    tasks.failures_of(variables["run"]).update(variables["failures"])
    for pickled in variables["warned"]:
        warned.tell(pickle.loads(pickled), tasks.indexes(variables["run"]))


def _uses_processes(run: FrameType) -> bool:
    return run.f_locals["dumps"] is not run.f_globals["identity"]


def _probe_own_pool(run: FrameType) -> None:
    """Only a pool that Dask has just made for this one graph: a program's own pool is left alone."""
    caller = run.f_back
    if caller and module_of(caller) == "dask.multiprocessing" and caller.f_locals["cleanup"]:
        pool = caller.f_locals["pool"]
        tasks.pool_run_started(run)
        receiver = f"{inbox.__name__}:{inbox.from_pool.__name__}"
        arguments = pool._initializer, receiver, id(run), checking.is_wanted()
        function, args = Remote("probe_pool_process(*arguments)", arguments=arguments).__reduce__()
        pool._initializer = partial(function, *args)


def _facts_on(error: BaseException, run: FrameType, sent: dict[Any, bytes]) -> TaskFacts:
    variables = run.f_locals
    if not _uses_processes(run) or variables["rerun_exceptions_locally"]:
        return read_facts(error)
    facts = empty_facts()
    if variables.get("failed"):
        if variables["key"] in sent:
            facts = pickle.loads(sent[variables["key"]])
        if not facts["keys"]:
            facts["keys"], facts["may_be_fused"] = [variables["key"]], True
    return facts
