"""APScheduler 3: the `add_job` of a failing job.

The note is in the log and on a listener's `event.exception`. From a process pool it reaches listeners and
the report file, but not the worker's own log.
"""

from __future__ import annotations

from dataclasses import dataclass
from types import FrameType
from typing import Any

from .. import (
    Adapter,
    BoundedTable,
    Origin,
    Probe,
    Resumes,
    WeakTable,
    attach,
    capture,
    origin_of,
    set_origin,
)
from ._kit import forget_locals, keep_with, kept_with
from ._kit.jobs import name_of_failed

_MOST_JOBS = 10_000  # for each scheduler


@dataclass
class _History:
    added: Origin | None
    modified: Origin | None = None


# A persistent store makes a new Job for each run, so a job is also known by its scheduler, store and id.
_stored: WeakTable[BoundedTable[tuple[str, str], _History]] = WeakTable()
_restored: WeakTable[bool] = WeakTable()  # the jobs that were recognised in that way


def _history_of(job: Any) -> _History:
    history: _History | None = kept_with(job)
    if history is not None:
        return history
    history = _History(origin_of(job))
    table = _stored.get(getattr(job, "_scheduler", None))  # a job in a worker process has no scheduler
    if history.added is None and table is not None:
        history = table.get((job._jobstore_alias, job.id)) or history
        _restored[job] = True
        set_origin(job, history.added)
    keep_with(job, history)
    return history


def _job_stored(frame: FrameType, _: None) -> None:
    job = frame.f_locals["job"]
    table = _stored.get(job._scheduler)
    if table is None:
        table = _stored[job._scheduler] = BoundedTable(_MOST_JOBS)
    key = job._jobstore_alias, job.id
    table.pop(key)  # the job that this one replaces
    table[key] = _history_of(job)


def _job_modified(frame: FrameType, job: object) -> None:
    if not frame.f_locals["changes"].keys().isdisjoint(("func", "args", "kwargs")):
        _history_of(job).modified = capture()


def _job_submitted(frame: FrameType, _: None) -> None:
    _history_of(frame.f_locals["job"])  # before another job can take its id


def _event_made(frame: FrameType, _: None) -> None:
    """The runner catches a job's error, and makes an event of it before it logs it."""
    _blame(frame.f_locals["exception"], frame.f_back)


def _events_returned(frame: FrameType, _: None) -> None:
    for event in frame.f_locals["events"]:
        error = getattr(event, "exception", None)
        if isinstance(error, BaseException) and error.__traceback__ is None:  # it came from another process
            _blame(error, frame.f_back)


def _executor_failed(frame: FrameType, _: None) -> None:
    """As for a job whose arguments cannot be pickled."""
    _blame(frame.f_locals["exc"], frame.f_back)


def _blame(error: object, caller: FrameType | None) -> None:
    """APScheduler's runners, and the callbacks of its executors, all have the job in a variable."""
    if not isinstance(error, BaseException) or caller is None:
        return
    if not str(caller.f_globals.get("__name__")).startswith("apscheduler.executors."):
        return
    job = caller.f_locals.get("job")
    forget_locals(caller)
    if job is None:
        return
    history = _history_of(job)
    if history.added is not None or history.modified is not None:
        attach(
            error,
            history.added,
            label=f"the scheduled job {name_of_failed(job.func, error)}",
            certain=job not in _restored,  # another process may have replaced it in the store
            related={"It was last modified here:": history.modified} if history.modified else None,
            is_job=True,
        )


_BASE = "apscheduler.executors.base"
_SCHEDULER = "apscheduler.schedulers.base:BaseScheduler"
_IN_A_JOB = Resumes("job", "in a scheduled job added here")

ADAPTER = Adapter(
    "apscheduler",
    [
        Probe("apscheduler.job:Job.__init__", builds=True),
        Probe(f"{_SCHEDULER}._real_add_job", on_return=_job_stored, reads="job"),
        Probe(f"{_SCHEDULER}.modify_job", on_return=_job_modified, reads="changes"),
        Probe(f"{_BASE}:BaseExecutor.submit_job", on_start=_job_submitted, reads="job"),
        Probe(f"{_BASE}:run_job", handoff=_IN_A_JOB),
        Probe(f"{_BASE}:run_coroutine_job", handoff=_IN_A_JOB),
        Probe("apscheduler.events:JobExecutionEvent.__init__", on_start=_event_made, reads="exception"),
        Probe(f"{_BASE}:BaseExecutor._run_job_success", on_start=_events_returned, reads="events"),
        Probe(f"{_BASE}:BaseExecutor._run_job_error", on_start=_executor_failed, reads="exc"),
    ],
    packages="apscheduler",
    oldest="3.11",
    relies_on=["apscheduler.job:Job._scheduler", "apscheduler.job:Job._jobstore_alias"],
)
