"""Who cancelled a task. `Task.cancel` is compiled, but it wakes the task with the canceller on the stack."""

from __future__ import annotations

from asyncio import CancelledError, Future, Task
from types import BuiltinMethodType, CodeType, FrameType, MethodType
from typing import Any
from weakref import ref

from ... import Origin, capture, owner_of
from .._kit.jobs import ask_once, innermost_frame, set_cancellation

# The canceller, the task, what it waited for, its count of requests, and the waiting frame's id and offset.
type _Facts = tuple[Origin, ref[Task[Any]], ref[Future[Any]], int, int, int]


def woken(frame: FrameType, _: object) -> None:
    """A callback is scheduled for a future that was cancelled."""
    variables = frame.f_locals
    callback, future = variables["callback"], variables["args"][0]
    if type(callback) is not BuiltinMethodType and type(callback) is not MethodType:
        return  # no task's wake-up, and looking for its `__self__` could run the program's `__getattr__`
    task: Any = callback.__self__
    if not issubclass(type(task), Task) or issubclass(type(future), Task):
        return
    coroutine, canceller = task.get_coro(), capture()
    if not ask_once(_is_worth_naming, canceller):
        set_cancellation(coroutine, None)  # in place of one that the task has survived
        return
    waiter = innermost_frame(coroutine)
    if waiter is not None:
        facts = canceller, ref(task), ref(future), task.cancelling(), id(waiter), waiter.f_lasti
        set_cancellation(coroutine, MethodType(_canceller_behind, facts))


def _is_worth_naming(canceller: Origin) -> bool:
    if owner_of(canceller) == "engine":
        return False  # the loop only passed it on, as through `shield`
    # After a timeout, the TimeoutError names the task.
    return all(function != "_on_timeout" for _, function in canceller.calls())


def _canceller_behind(facts: _Facts, error: BaseException) -> Origin | None:
    """The task may have survived that cancellation, and been cancelled again when it was not waiting."""
    canceller, weak_task, weak_future, requests, waiter_id, offset = facts
    task, entry = weak_task(), error.__traceback__
    if not isinstance(error, CancelledError) or task is None or entry is None:
        return None
    if weak_future() is None or task.cancelling() != requests:
        return None
    while entry.tb_next is not None:
        entry = entry.tb_next
    if id(entry.tb_frame) != waiter_id:
        return None
    # Finding a line is slow, and mostly the very instruction is the same.
    if entry.tb_lasti == offset or entry.tb_lineno == _line_at(entry.tb_frame.f_code, offset):
        return canceller
    return None


def _line_at(code: CodeType, offset: int) -> int | None:
    return next((line for start, end, line in code.co_lines() if start <= offset < end), None)
