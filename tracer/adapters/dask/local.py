"""Failures on the synchronous, threaded and process schedulers."""

from __future__ import annotations

from functools import partial
from types import FrameType

from .blame import blame
from .graphs import graph_run_by
from .ops import is_instance
from .shipping import remote_call
from .worker import ATTRIBUTE, Evidence, read_evidence


def probe_own_pool(frame: FrameType, _: None) -> None:
    """Only a pool that Dask has just made for this one graph: a program's own pool is left alone."""
    caller = frame.f_back
    if caller and caller.f_globals.get("__name__") == "dask.multiprocessing" and caller.f_locals["cleanup"]:
        pool = caller.f_locals["pool"]
        function, args = remote_call("probe_pool_process", pool._initializer)
        pool._initializer = partial(function, *args)


def task_failed(frame: FrameType, error: BaseException) -> None:
    variables = frame.f_locals
    # Without tblib, Dask wraps the exception of another process.
    inner = vars(error).get("exception") if is_instance(error, "RemoteException") else None
    sent = vars(inner if isinstance(inner, BaseException) else error).pop(ATTRIBUTE, None)
    if sent is None and variables.get("failed") and variables["dumps"] is not frame.f_globals["identity"]:
        sent = Evidence(keys=[variables["key"]], may_be_fused=True, functions=[])
    evidence = sent or read_evidence(error)
    if evidence["keys"]:
        blame(error, evidence, [graph_run_by(frame).index])
