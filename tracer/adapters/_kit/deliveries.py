"""What the adapters for job queues share: a job's header as it is sent, and the job as it runs."""

from __future__ import annotations

from types import FrameType

from ... import Origin, attach, capture
from ..._capture.core import core
from . import callers_of, headers


class _Delivery(core.Running):
    """A job that a worker runs. What it builds continues its origin, and never the worker's own stack."""

    __slots__ = ("header", "job_id")

    def __init__(self, label: str, job_id: object, header: object) -> None:
        self.origin, self.label, self.within = headers.read(header, job_id), label, None
        self._remark, self._pooled = headers.HOP, True
        self.job_id = str(job_id)
        self.header = None if self.origin is None else str(header)


_by_frame: dict[int, _Delivery] = {}  # by the id of the frame that runs it
running: dict[str, _Delivery] = {}  # by the id of the job. A retry is still that job, and keeps its header.


def header_in(fields: object) -> object:
    return fields.get(headers.NAME) if isinstance(fields, dict) else None


def begin(frame: FrameType, label: str, job_id: object, fields: object) -> None:
    """`frame` runs a job until `end` is called. `fields` are those of its message that may have a header."""
    delivery = _Delivery(label, job_id, header_in(fields))
    _by_frame[id(frame)] = running[delivery.job_id] = delivery
    core.enter(delivery, frame)


def begin_in_place(frame: FrameType, label: str) -> None:
    """For a job that runs at once, on the stack of the line that queued it."""
    delivery = _by_frame[id(frame)] = _Delivery(label, None, None)
    delivery.origin = capture()


def end(frame: FrameType, _: object) -> None:
    _forget(id(frame))


def end_all() -> None:
    """The jobs that are under way when their probes are removed get no event as they end."""
    for frame_id in list(_by_frame):
        _forget(frame_id)


def failed(frame: FrameType, error: object, label: str | None = None) -> None:
    """Reports `error` as the failure of the job that this frame, or one of its callers, runs."""
    for caller in callers_of(frame):
        delivery = _by_frame.get(id(caller))
        if delivery is not None:
            return blame(error, delivery.origin, label or str(delivery.label))


def blame_sender(error: object, job_id: object, fields: object, label: str) -> None:
    """For a failure outside the job's own run, where only its message is at hand."""
    blame(error, headers.read(header_in(fields), job_id), label)


def blame(error: object, origin: Origin | None, label: str) -> None:
    if origin is not None and isinstance(error, BaseException):
        attach(error, origin, label=label, is_job=True)


def _forget(frame_id: int) -> None:
    delivery = _by_frame.pop(frame_id, None)
    if delivery is not None:
        core.running_by_frame.pop(frame_id, None)
        if running.get(delivery.job_id) is delivery:  # its retry may have begun already, in another thread
            running.pop(delivery.job_id, None)
