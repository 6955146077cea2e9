"""Starlette's and FastAPI's background tasks and streamed bodies, which run after their endpoint returns."""

from __future__ import annotations

from inspect import CO_ASYNC_GENERATOR
from types import FrameType

from .. import Adapter, Probe, Resumes, attach, origin_of, owner_of
from ._kit import frames_of
from ._kit.jobs import first_of_the_program, name_of_failed, programs_origin


def _job_failed(frame: FrameType, error: BaseException) -> None:
    job = frame.f_locals["self"]
    origin = programs_origin(job)
    if origin is not None:
        # Not `is_job`: it runs in the request's task, and is the program's even if its function is not.
        attach(error, origin, label=f"the background task {name_of_failed(job.func, error)}")


def _stream_failed(frame: FrameType, error: BaseException) -> None:
    response = frame.f_locals["self"]
    origin = origin_of(response)
    if origin is None or owner_of(origin) != "program" or not _came_from_the_body(error):
        return
    name = first_of_the_program(error)
    attach(error, origin, label=f"the streamed body {name}" if name else "a streamed body", is_job=True)


def _came_from_the_body(error: BaseException) -> bool:
    """True if making or encoding a chunk failed. False if `send` did, as when the client has gone."""
    frames = frames_of(error)
    if len(frames) < 2:
        return True
    callee = frames[1].f_code
    return bool(callee.co_flags & CO_ASYNC_GENERATOR) or callee.co_name == "__anext__"


_JOB = "starlette.background:BackgroundTask"
_STREAM = "starlette.responses:StreamingResponse"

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
        Probe(f"{_STREAM}.__init__", builds=True),
        Probe(
            f"{_STREAM}.stream_response",
            handoff=Resumes("self", "in a response made here"),
            on_raise=_stream_failed,
            reads="self",
        ),
    ],
    relies_on=f"{_JOB}.func",
)
