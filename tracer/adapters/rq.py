"""RQ. The origin travels in the job's `meta`.

A job that replaces its whole `meta` loses the origin for its retries.
"""

from __future__ import annotations

from types import FrameType
from typing import Any

from rq.job import Job

from .. import Adapter, Probe, capture, options
from ._kit import deliveries, headers

_UNNAMED = "an RQ job"

if hasattr(Job, "execute_success_callback"):  # later releases have functions in place of these methods
    _CALLBACKS, _CALLBACKS_JOB = "rq.job:Job.", "self"
else:
    _CALLBACKS, _CALLBACKS_JOB = "rq.callbacks:", "job"


def _created(frame: FrameType, job: Any) -> None:
    if options().propagate and isinstance(job.meta, dict):
        header = headers.write(capture(), job.id)
        if header is not None:
            job.meta = job.meta | {headers.NAME: header}  # a copy: the caller may give one dict to many jobs


def _job_began(frame: FrameType, _: None) -> None:
    job = frame.f_locals["self"]
    is_synchronous = frame.f_back is not None and frame.f_back.f_code.co_name == "run_job"
    # A job that had to wait for another is run by whichever line let that one finish.
    if is_synchronous and not job.dependency_ids:
        deliveries.begin_in_place(frame, _UNNAMED)
    else:
        deliveries.begin(frame, _UNNAMED, job.id, job.meta)


def _job_failed(frame: FrameType, error: BaseException) -> None:
    # `func_name` would unpickle the job, which may be what has failed.
    name = frame.f_locals["self"]._func_name
    is_plain = isinstance(name, str) and name.isprintable()  # it is text from the message
    deliveries.failed(frame, error, f"the job {name}" if is_plain else None)
    deliveries.end(frame, error)


def _not_begun(frame: FrameType, error: BaseException) -> None:
    """A worker unpickles the job's function and arguments before it performs the job, and that may fail."""
    job = frame.f_locals["job"]
    deliveries.blame_sender(error, job.id, job.meta, _UNNAMED)


def _callback_began(frame: FrameType, _: None) -> None:
    job = frame.f_locals[_CALLBACKS_JOB]
    deliveries.begin(frame, "the callback of an RQ job", job.id, job.meta)


def _callback_failed(frame: FrameType, error: BaseException) -> None:
    deliveries.failed(frame, error)
    deliveries.end(frame, error)


ADAPTER = Adapter(
    "rq",
    [
        Probe("rq.job:Job.create", on_return=_created),
        Probe("rq.job:Job.perform", on_start=_job_began, on_return=deliveries.end, on_raise=_job_failed),
        Probe("rq.worker:Worker.prepare_job_execution", on_raise=_not_begun, reads="job", optional=True),
        *(
            Probe(
                f"{_CALLBACKS}execute_{outcome}_callback",
                on_start=_callback_began,
                on_return=deliveries.end,
                on_raise=_callback_failed,
                reads=_CALLBACKS_JOB,
                optional=True,
            )
            for outcome in ("success", "failure")
        ),
    ],
    packages="rq",
    oldest="2.0",
    own_work="rq.cron, rq.scheduler, rq.worker, rq.worker_pool, rq.timeouts",
    relies_on="rq.job:Job._func_name",
    stop=deliveries.end_all,
)
