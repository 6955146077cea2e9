"""Dramatiq. The origin travels in the message's `options`."""

from __future__ import annotations

from types import FrameType

from dramatiq import worker

from .. import Adapter, BoundedTable, Origin, Probe, capture, options, owner_of
from ._kit import deliveries, headers

_WORKER = "WorkerThread" if hasattr(worker, "WorkerThread") else "_WorkerThread"  # before 2.0

# For `get_result`. By the message's id, since brokers, groups and pipelines all copy their messages.
_sent: BoundedTable[str, Origin] = BoundedTable(4096)


def _enqueuing(frame: FrameType, _: None) -> None:
    """Every broker tells its middleware just before it encodes the message."""
    message = frame.f_locals["args"][0]
    fields, message_id = message.options, str(message.message_id)
    origin = capture()
    # A worker in this process sends retries, delayed messages and later steps again, from no line of its own.
    if _sent.get(message_id) is None or _has_a_line(origin):
        _sent[message_id] = origin
        if "pipe_target" in fields:
            _remember_later_steps(fields, origin)
    if options().propagate:
        retried = deliveries.running.get(message_id)
        header = headers.write(origin, message_id) if retried is None else retried.header
        if header is not None:
            fields[headers.NAME] = header


def _has_a_line(origin: Origin) -> bool:
    return origin.location() is not None and owner_of(origin) != "engine"


def _remember_later_steps(fields: object, origin: Origin) -> None:
    while isinstance(fields, dict) and isinstance(step := fields.get("pipe_target"), dict):
        _sent[str(step.get("message_id"))] = origin
        fields = step.get("options")


def _message_began(frame: FrameType, _: None) -> None:
    message = frame.f_locals["message"]
    deliveries.begin(frame, f"the actor {message.actor_name}", message.message_id, message.options)


def _actor_failed(frame: FrameType, _: None) -> None:
    """The hooks of middleware would be too late: they run after the failure is logged."""
    deliveries.failed(frame, frame.f_locals["exception"])


def _actor_missing(frame: FrameType, error: BaseException) -> None:
    caller = frame.f_back
    if caller is not None and caller.f_code.co_qualname.endswith("ConsumerThread.handle_message"):
        message = caller.f_locals["message"]
        deliveries.blame_sender(error, message.message_id, message.options, "a Dramatiq message")


def _result_raised(frame: FrameType, error: BaseException) -> None:
    if type(error).__name__ == "ResultFailure":
        message = frame.f_locals["self"]
        origin = _sent.get(str(message.message_id))
        if origin is not None and _has_a_line(origin):
            deliveries.blame(error, origin, f"the actor {message.actor_name}")


ADAPTER = Adapter(
    "dramatiq",
    [
        Probe(
            "dramatiq.broker:Broker.emit_before",
            on_start=_enqueuing,
            when=("signal", "enqueue".__eq__),
            reads="args",
        ),
        Probe(
            f"dramatiq.worker:{_WORKER}.process_message",
            on_start=_message_began,
            on_return=deliveries.end,
            on_raise=deliveries.end,
            reads="message",
        ),
        Probe("dramatiq.broker:MessageProxy.stuff_exception", on_start=_actor_failed, reads="exception"),
        Probe("dramatiq.broker:Broker.get_actor", on_raise=_actor_missing),
        Probe("dramatiq.message:Message.get_result", on_raise=_result_raised),
    ],
    packages="dramatiq",
    oldest="1.17",
    control_flow="dramatiq:Retry, dramatiq:SkipMessage, dramatiq:RateLimitExceeded, dramatiq:Shutdown",
    own_work=[
        "dramatiq.cli",
        "dramatiq.middleware.time_limit",
        *(f"dramatiq.worker:{name}" for name in ("handle_delayed_messages", "_add_consumer", "_add_worker")),
    ],
    stop=deliveries.end_all,
)
