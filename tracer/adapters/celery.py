"""Celery. The origin travels in a header of the task's message, and stays on the client's `AsyncResult`.

If a task's process is killed, the log has the note, but the stored failure does not.
"""

from __future__ import annotations

from types import FrameType

from .. import Adapter, Probe, capture, options
from ._kit import callers_of, deliveries, headers
from ._kit.jobs import blame

# An AsyncResult would have to ask the backend for its task's name, and a refused message may have any text.
_UNNAMED = "a Celery task"
_CONSUMER = "celery.worker.consumer.consumer:Consumer"


def _publishing(frame: FrameType, _: None) -> None:
    """Only by now are the caller's own headers merged into a dict that belongs to this message."""
    if not options().propagate:
        return
    fields = frame.f_locals["headers"]
    if isinstance(fields, dict) and "task" in fields and "id" in fields:  # not an event or a reply
        task_id = str(fields["id"])
        under_way = deliveries.running.get(task_id)
        if under_way is not None and _keeps_its_origin(frame):
            header = under_way.header
        else:
            header = headers.write(capture(), task_id)
        if header is not None:
            fields[headers.NAME] = header


def _keeps_its_origin(frame: FrameType) -> bool:
    """A plain retry does. `replace`, and a retry with new arguments, keep the task's id but build new work.

    The tasks that follow a retry inherit its origin, and it built none of those. So then it adds no line.
    """
    for caller in callers_of(frame):
        if caller.f_code.co_qualname == "Task.retry":
            variables = caller.f_locals
            request = variables["request"]
            is_followed = bool(request.chain or request.chord or request.callbacks or request.errbacks)
            return is_followed or (variables["args"] is None and variables["kwargs"] is None)
    return False


def _task_began(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    label = f"the task {variables['name']}"
    if variables["eager"]:
        deliveries.begin_in_place(frame, label)
    else:
        deliveries.begin(frame, label, variables["uuid"], variables["request"])


def _made_pickleable(frame: FrameType, error: BaseException) -> None:
    """Celery stores and logs this one, which stands in for the task's own if that cannot be pickled."""
    if frame.f_back is not None and frame.f_back.f_code.co_name == "handle_failure":
        deliveries.failed(frame, error)


def _pool_reported(frame: FrameType, _: None) -> None:
    """The task's process died or was killed, so the worker's main process logs the failure."""
    variables = frame.f_locals
    if not variables["return_ok"]:
        request, error = variables["self"], variables["exc_info"].exception
        deliveries.blame_sender(error, request.id, request.request_dict, f"the task {request.task.name}")


def _refused(frame: FrameType, _: None) -> None:
    """The worker knows no task of that name, or the message's arguments are malformed."""
    variables = frame.f_locals
    fields = variables["message"].headers
    if isinstance(fields, dict):
        deliveries.blame_sender(variables["exc"], fields.get("id"), fields, _UNNAMED)


def _result_raised(frame: FrameType, error: BaseException) -> None:
    variables = frame.f_locals
    if variables.get("value") is error:  # and not an error of the backend
        blame(error, variables["self"], _UNNAMED)


def _group_raised(frame: FrameType, error: BaseException) -> None:
    variables = frame.f_locals
    if variables.get("value") is error:
        for result in variables["self"].results:
            if result.id == variables["task_id"]:
                return blame(error, result, _UNNAMED)


ADAPTER = Adapter(
    "celery",
    [
        Probe("kombu.messaging:Producer.publish", on_start=_publishing, reads="headers"),
        Probe(
            "celery.app.trace:build_tracer.<locals>.trace_task",
            on_start=_task_began,
            on_return=deliveries.end,
            on_raise=deliveries.end,
            reads="eager, name, uuid, request",
        ),
        Probe("celery.utils.serialization:get_pickleable_exception", on_return=_made_pickleable),
        Probe(
            "celery.worker.request:Request.on_failure", on_start=_pool_reported, reads="exc_info, return_ok"
        ),
        Probe(f"{_CONSUMER}.on_unknown_task", on_start=_refused, reads="message, exc"),
        Probe(f"{_CONSUMER}.on_invalid_task", on_start=_refused, reads="message, exc"),
        Probe("celery.app.base:Celery.send_task", builds=True),
        # This makes the results of chains, groups and chords.
        Probe("celery.canvas:Signature.freeze", builds=True),
        Probe("celery.result:AsyncResult.maybe_throw", on_raise=_result_raised, reads="value"),
        Probe("celery.result:ResultSet.join_native", on_raise=_group_raised, reads="task_id, value"),
    ],
    packages="celery, kombu, billiard, vine, amqp",
    oldest="5.4",
    control_flow="celery:TaskPredicate",  # Retry, Ignore and Reject
    own_work="celery.beat, celery.worker, celery.concurrency, celery.backends.asynchronous, billiard",
    relies_on=[
        "celery.app.trace:TraceInfo.handle_failure",
        "celery.app.task:Task.retry(args, kwargs, request)",
    ],
    stop=deliveries.end_all,
)
