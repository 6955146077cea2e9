"""The jobs of a `Pool`. The op is the result that the pool returns for a job."""

from __future__ import annotations

from types import FrameType

from ... import Probe
from .._kit.jobs import blame


def _result_arrived(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    succeeded, value = variables[frame.f_code.co_varnames[2]]
    if succeeded:
        return
    label = "the iterable of a pool job" if _came_from_the_iterable(value) else "a pool job"
    blame(value, variables["self"], label)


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


_RESULTS = ("ApplyResult", "MapResult", "IMapIterator", "IMapUnorderedIterator")

PROBES = [
    Probe("multiprocessing.pool:ApplyResult.__init__", builds=True),
    Probe("multiprocessing.pool:IMapIterator.__init__", builds=True),
    *(
        Probe(f"multiprocessing.pool:{name}._set", on_start=_result_arrived, reads="self")
        for name in _RESULTS
    ),
    Probe("multiprocessing.pool:ApplyResult.get", on_raise=_wait_failed, reads="self"),
    Probe("multiprocessing.pool:IMapIterator.next", on_raise=_wait_failed, reads="self, value"),
]
RELIES_ON = ["multiprocessing.pool:ApplyResult._value", "multiprocessing.pool:TimeoutError"]
