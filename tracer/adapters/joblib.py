"""`joblib.Parallel`. A delayed call is a plain tuple, so it is known by the ids of its three items."""

from __future__ import annotations

from collections import OrderedDict
from concurrent.futures import BrokenExecutor
from types import FrameType
from typing import Any

from tracer import Adapter, Origin, Probe, attach, capture

from ._ownership import name_of
from ._weak import WeakTable

_MOST_CALLS = 1 << 16  # nothing says when a tuple dies, and holding it would keep its arguments alive

_origins: OrderedDict[tuple[int, ...], Origin] = OrderedDict()
_batches: WeakTable[tuple[list[Origin | None], set[str]]] = WeakTable()


def _call_delayed(frame: FrameType, call: tuple[Any, ...]) -> None:
    key = tuple(map(id, call))
    _origins.pop(key, None)
    _origins[key] = capture()
    if len(_origins) > _MOST_CALLS:
        _origins.popitem(last=False)


def _batch_dispatched(frame: FrameType, _: None) -> None:
    if frame.f_back is not None and frame.f_back.f_code.co_name == "_dispatch":
        calls = frame.f_back.f_locals["batch"].items
        origins = [_origins.get(tuple(map(id, call))) for call in calls]
        if any(origins):
            _batches[frame.f_locals["self"]] = origins, {name_of(call[0]) for call in calls}


def _batch_ended(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    error, batch = variables["outcome"]["result"], _batches.get(variables["self"])
    if batch is not None and variables["outcome"]["status"] == "Error" and isinstance(error, BaseException):
        origins, names = batch
        label = f"the delayed call {min(names)}" if len(names) == 1 else "a delayed call"
        attach(error, origins, label=label, certain=not isinstance(error, BrokenExecutor))


def _sequential_run_failed(frame: FrameType, error: BaseException) -> None:
    variables = frame.f_locals
    parallel = variables["self"]
    if parallel.n_dispatched_tasks > parallel.n_completed_tasks:  # or it was the iterable that failed
        call = [variables[name] for name in ("func", "args", "kwargs")]
        if origin := _origins.get(tuple(map(id, call))):
            attach(error, origin, label=f"the delayed call {name_of(call[0])}")


ADAPTER = Adapter(
    "joblib",
    [
        Probe("joblib.parallel:delayed.<locals>.delayed_function", on_return=_call_delayed),
        Probe("joblib.parallel:BatchCompletionCallBack.__init__", on_return=_batch_dispatched),
        Probe("joblib.parallel:BatchCompletionCallBack._register_outcome", on_start=_batch_ended),
        Probe("joblib.parallel:Parallel._get_sequential_output", on_raise=_sequential_run_failed),
    ],
)
