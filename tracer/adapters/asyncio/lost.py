"""Work that is dropped: a task destroyed while pending, or a future whose exception nobody retrieved.

Every loop logs these with the future's repr, on asyncio's logger. The origin becomes the entry's
`stack_info`, which is printed below it and is no part of its message.
"""

from __future__ import annotations

from _thread import get_ident
from asyncio import Task
from logging import LogRecord
from types import CoroutineType, FrameType

from ... import BoundedTable, Origin, attach, explain, options, origin_of, owner_of
from .._kit import callers_of, fit_for_logs

_HEADLINES = ("Task was destroyed but it is pending", "exception was never retrieved")

_last_described: BoundedTable[int, tuple[Origin | None, str]] = BoundedTable(64)  # by thread


def may_be_lost(future: object) -> bool:
    """A task that is running is not. AnyIO takes the repr of one for the message of each cancellation."""
    coroutine = future.get_coro() if type(future) is Task else None
    return type(coroutine) is not CoroutineType or not coroutine.cr_running


def described(frame: FrameType, _: None) -> None:
    future = frame.f_locals["future"]
    if _is_part_of_another_repr(frame):
        return
    label = "a future"
    if isinstance(future, Task):
        name = getattr(future.get_coro(), "__qualname__", "")
        label = f"the task {name.rpartition('<locals>.')[2]}"
    _last_described[get_ident()] = origin_of(future), label


def _is_part_of_another_repr(frame: FrameType) -> bool:
    """A task's repr holds that of the future that it waits for."""
    reprs = 0
    for caller in callers_of(frame.f_back):
        if not caller.f_globals.get("__name__", "").startswith(("asyncio.base_", "reprlib")):
            break
        reprs += caller.f_code.co_name in ("_task_repr", "_future_repr")
    return reprs > 1


def logged(frame: FrameType, _: None) -> None:
    record: LogRecord = frame.f_locals["record"]
    if record.name != "asyncio" or type(record.msg) is not str:
        return
    headline = record.msg.partition("\n")[0]
    origin, label = _last_described.pop(get_ident()) or (None, "")
    if origin is None or owner_of(origin) == "engine" or not any(text in headline for text in _HEADLINES):
        return
    error = record.exc_info[1] if record.exc_info else None
    if error is not None and explain(error) is not None:
        return
    # One exception may be set on many futures, so the report gets one of its own.
    report = attach(RuntimeWarning(headline), origin, label=label, is_job=True)
    if report is not None and options().notes and not record.stack_info:
        record.stack_info = fit_for_logs(str(report))
