"""The jobs of a `Pool`. The op is the result that the pool returns for a job."""

from __future__ import annotations

from itertools import islice
from types import FrameType
from typing import Any, NamedTuple

from ... import Place, Probe, WeakTable
from .._kit import callers_of
from .._kit.items import which_item
from .._kit.jobs import blame, name_of


class _Job(NamedTuple):
    name: str  # of its function
    chunksize: int | None  # None unless it is a map


_jobs: WeakTable[_Job] = WeakTable()  # by the result, which knows neither of those


def _result_made(frame: FrameType, _: None) -> None:
    """The method of the pool that was given the function is at most two calls up."""
    for caller in islice(callers_of(frame.f_back), 2):
        if caller.f_code.co_qualname.startswith("Pool.") and "func" in caller.f_code.co_varnames:
            variables = caller.f_locals
            _jobs[frame.f_locals["self"]] = _Job(name_of(variables["func"]), variables.get("chunksize"))
            return


def _result_arrived(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    succeeded, value = variables[frame.f_code.co_varnames[2]]
    if succeeded:
        return
    result = variables["self"]
    job = _jobs.get(result)
    if _came_from_the_iterable(value):
        blame(value, result, "the iterable of a pool job")
    elif job is None:
        blame(value, result, "a pool job")
    else:
        blame(value, result, f"the pool job {job.name}", _place_in_the_map(result, job, variables["i"]))


def _place_in_the_map(result: Any, job: _Job, chunk: int) -> dict[str, str] | None:
    if type(job.chunksize) is not int:
        return None
    # `map` has a slot for each item until its first failure. `imap` may not have read all its items yet.
    slots = vars(result).get("_value")
    total = len(slots) if type(slots) is list else None
    return {"map": which_item(chunk * job.chunksize, job.chunksize, total)}


def _came_from_the_iterable(error: object) -> bool:
    """A pool sends such an error through a worker as if it were a job's, but with no remote traceback."""
    if not isinstance(error, Exception) or type(error).__name__ == "MaybeEncodingError":
        return False
    return error.__traceback__ is None and error.__cause__ is None


def _wait_failed(frame: FrameType, error: BaseException) -> None:
    if type(error) is not frame.f_globals["TimeoutError"]:
        return
    variables = frame.f_locals
    result = variables["self"]
    is_the_jobs_own = error is variables.get("value") or error is vars(result).get("_value")
    if not is_the_jobs_own:
        blame(error, result, "a pool job that was still running")


def _is_running(pool: Any) -> bool:
    return bool(pool._state == "RUN")


_CLOSED = Place("The pool was closed here:")
_RESULTS = ("ApplyResult", "MapResult", "IMapIterator", "IMapUnorderedIterator")

PROBES = [
    Probe("multiprocessing.pool:ApplyResult.__init__", builds=True, on_return=_result_made, reads="self"),
    Probe("multiprocessing.pool:IMapIterator.__init__", builds=True, on_return=_result_made, reads="self"),
    *(
        Probe(f"multiprocessing.pool:{name}._set", on_start=_result_arrived, reads="self, i")
        for name in _RESULTS
    ),
    Probe("multiprocessing.pool:ApplyResult.get", on_raise=_wait_failed, reads="self"),
    Probe("multiprocessing.pool:IMapIterator.next", on_raise=_wait_failed, reads="self, value"),
    Place("The pool was made here:").opened_at("multiprocessing.pool:Pool.__init__"),
    _CLOSED.remembered_at("multiprocessing.pool:Pool.close", when=_is_running),
    _CLOSED.remembered_at("multiprocessing.pool:Pool.terminate", when=_is_running),
    _CLOSED.shown_at(
        "multiprocessing.pool:Pool._check_running", raising=ValueError, label="the use of a closed pool"
    ),
]
RELIES_ON = [
    "multiprocessing.pool:Pool._state",
    "multiprocessing.pool:ApplyResult._value",
    "multiprocessing.pool:TimeoutError",
]
