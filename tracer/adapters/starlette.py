"""Starlette's and FastAPI's background tasks, which run after the endpoint that added them has returned."""

from __future__ import annotations

from types import FrameType

from .. import Adapter, Probe, Resumes, attach
from ._kit.jobs import name_of_failed, programs_origin


def _job_failed(frame: FrameType, error: BaseException) -> None:
    job = frame.f_locals["self"]
    origin = programs_origin(job)
    if origin is not None:
        # Not `is_job`: it runs in the request's task, and is the program's even if its function is not.
        attach(error, origin, label=f"the background task {name_of_failed(job.func, error)}")


_JOB = "starlette.background:BackgroundTask"

ADAPTER = Adapter(
    "starlette",
    [
        Probe(f"{_JOB}.__init__", builds=True),
        Probe(
            f"{_JOB}.__call__",
            handoff=Resumes("self", "in a background task added here"),
            on_raise=_job_failed,
            reads="self",
        ),
    ],
    relies_on=f"{_JOB}.func",
)
