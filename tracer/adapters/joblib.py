"""`joblib.Parallel`. A delayed call is a plain tuple, so it is known by the ids of what it holds."""

from __future__ import annotations

from collections import OrderedDict
from concurrent.futures import BrokenExecutor
from types import FrameType
from typing import Any

from .. import Adapter, Origin, Probe, WeakTable, attach, capture
from ._jobs import name_of

_MOST_CALLS = 1 << 16  # nothing says when a tuple dies, and holding it would keep its arguments alive

_origins: OrderedDict[tuple[int, ...], tuple[Origin, object]] = OrderedDict()
_batches: WeakTable[tuple[list[Origin | None], set[str]]] = WeakTable()


def _key(function: object, args: tuple[object, ...], keywords: dict[str, object]) -> tuple[int, ...]:
    """Freed tuples and dicts soon give their addresses to others, so their contents count too."""
    return id(function), id(args), id(keywords), hash(tuple(map(id, (*args, *keywords, *keywords.values()))))


def _origin_of_call(call: Any) -> Origin | None:
    if type(call) is not tuple or [*map(type, call[1:])] != [tuple, dict]:
        return None  # as when the program forgot `delayed`
    return _origins.get(_key(*call), (None,))[0]


def _call_delayed(frame: FrameType, call: tuple[Any, ...]) -> None:
    key = _key(*call)
    _origins.pop(key, None)
    # An empty dict keeps no argument alive, and while it is held no other call can have this key.
    _origins[key] = capture(), None if call[2] else call[2]
    if len(_origins) > _MOST_CALLS:
        _origins.popitem(last=False)


def _batch_dispatched(frame: FrameType, _: None) -> None:
    if frame.f_back is not None and frame.f_back.f_code.co_name == "_dispatch":
        calls = frame.f_back.f_locals["batch"].items
        origins = [_origin_of_call(call) for call in calls]
        if any(origins):
            names = {name_of(call[0]) if origin else "" for call, origin in zip(calls, origins, strict=True)}
            _batches[frame.f_locals["self"]] = origins, names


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
        call = tuple(variables[name] for name in ("func", "args", "kwargs"))
        if origin := _origin_of_call(call):
            attach(error, origin, label=f"the delayed call {name_of(call[0])}")


ADAPTER = Adapter(
    "joblib",
    [
        Probe("joblib.parallel:delayed.<locals>.delayed_function", on_return=_call_delayed),
        Probe("joblib.parallel:BatchCompletionCallBack.__init__", on_return=_batch_dispatched),
        Probe("joblib.parallel:BatchCompletionCallBack._register_outcome", on_start=_batch_ended),
        Probe("joblib.parallel:Parallel._get_sequential_output", on_raise=_sequential_run_failed),
    ],
    packages="joblib",
    oldest="1.4",
)
