"""The synchronous, threaded and process schedulers."""

from __future__ import annotations

from functools import partial
from types import FrameType

from . import checking, inbox, tasks
from .blame import blame
from .evidence import Evidence, no_evidence, read_evidence
from .graphs import graph_run_by, results_of
from .pickling import blame_unpicklable
from .shipping import remote_call
from .stack import is_instance, module_of
from .worker import ATTRIBUTE


def run_started(frame: FrameType, _: None) -> None:
    if _uses_processes(frame):
        _probe_own_pool(frame)
    else:
        tasks.run_started(frame)


def run_failed(frame: FrameType, error: BaseException) -> None:
    tasks.run_ended(frame, None)
    evidence = _evidence_on(error, frame)
    if evidence["keys"]:
        blame(error, evidence, [graph_run_by(frame).index(results_of(frame))])
    elif _uses_processes(frame):
        blame_unpicklable(frame, error)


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
        function, args = remote_call("probe_pool_process", *arguments)
        pool._initializer = partial(function, *args)


def _evidence_on(error: BaseException, run: FrameType) -> Evidence:
    if not _uses_processes(run):
        return read_evidence(error)
    raised = error
    if is_instance(error, "RemoteException"):  # without tblib, Dask wraps the exception of another process
        raised = vars(error)["exception"]
    sent: Evidence = vars(raised).pop(ATTRIBUTE, None) or no_evidence()
    variables = run.f_locals
    if not sent["keys"] and variables.get("failed"):
        sent["keys"], sent["may_be_fused"] = [variables["key"]], True
    return sent
