"""RQ. The origin travels in the job's `meta`."""

from __future__ import annotations

from types import FrameType
from typing import Any

from .. import Adapter, Probe, capture, options
from ._kit import deliveries, headers


def _created(frame: FrameType, job: Any) -> None:
    if options().propagate and isinstance(job.meta, dict):
        header = headers.write(capture(), job.id)
        if header is not None:
            job.meta = job.meta | {headers.NAME: header}  # a copy: the caller may give one dict to many jobs


def _job_began(frame: FrameType, _: None) -> None:
    job = frame.f_locals["self"]
    is_on_the_callers_stack = frame.f_back is not None and frame.f_back.f_code.co_name == "run_job"
    if not is_on_the_callers_stack or deliveries.header_in(job.meta):
        deliveries.begin(frame, "an RQ job", job.id, job.meta)


def _job_failed(frame: FrameType, error: BaseException) -> None:
    # `func_name` would unpickle the job, which may be what has failed.
    name = frame.f_locals["self"]._func_name
    deliveries.failed(frame, error, f"the job {name}" if isinstance(name, str) else None)
    deliveries.end(frame, error)


ADAPTER = Adapter(
    "rq",
    [
        Probe("rq.job:Job.create", on_return=_created),
        Probe("rq.job:Job.perform", on_start=_job_began, on_return=deliveries.end, on_raise=_job_failed),
    ],
    packages="rq",
    oldest="2.0",
    own_work="rq.cron, rq.scheduler, rq.worker, rq.worker_pool, rq.timeouts",
    relies_on="rq.job:Job._func_name",
    stop=deliveries.end_all,
)
