"""The walk over the stack, which ends at the innermost frame that runs an op."""

from __future__ import annotations

import sys
from collections.abc import Callable
from inspect import CO_COROUTINE
from types import FrameType
from typing import TYPE_CHECKING

from . import faults
from .origin import Snapshot, intern_stack
from .running import Running, continuing, entered_by, running_by_frame
from .sites import NO_ARGUMENT, argument_of, sites
from .store import stored_origin, task_run_by

if TYPE_CHECKING:
    from ..hook import Hook
    from ..origin import Origin


_MOST_LINKS = 32
_NOTHING = continuing(None)

_fetch: Callable[[], Origin | None] | None = None
_find_base: Callable[[], Origin | None] | None = None
_is_shared: Callable[[object], bool] | None = None


def find_shared_workers_with(function: Callable[[object], bool] | None) -> None:
    """It is asked about the op of each pooled `Resumes` that a capture reaches. True ends the stack there."""
    global _is_shared
    _is_shared = function


def find_bases_with(function: Callable[[], Origin | None] | None) -> None:
    global _find_base
    _find_base = function


def fetch_with(function: Callable[[], Origin | None] | None) -> None:
    global _fetch
    _fetch = function


def capture() -> Origin:
    """The caller's stack as an Origin, traced or not."""
    return capture_from(sys._getframe().f_back)


def capture_from(frame: FrameType | None) -> Origin:
    fetch = _fetch
    origin = fetch() if fetch else None
    if origin is not None:
        return origin
    return _capture_stack(frame, _find_base)


def capture_at(frame: FrameType) -> Origin:
    return _capture_stack(frame, None)


def _capture_stack(frame: FrameType | None, find_base: Callable[[], Origin | None] | None) -> Origin:
    frames: list[FrameType] = []
    running = None
    while frame is not None and running is None:
        frames.append(frame)
        site = sites.get(id(frame.f_code), ())
        if site or id(frame) in running_by_frame or frame.f_code.co_flags & CO_COROUTINE:
            running = _running_in(frame, site)
            if running is None and any(hook.calls_handlers for hook in site):
                frames.clear()  # those were an adapter's own
        frame = frame.f_back
    if running is None and find_base is not None:
        running = continuing(find_base())
    if running and running.origin and running.origin._links >= _MOST_LINKS:
        running.origin = running.origin._abridged()
    interned: Origin = intern_stack(frames[::-1], running or _NOTHING)
    return interned


def _running_in(frame: FrameType, site: tuple[Hook, ...]) -> Running | None:
    entered = entered_by(frame)
    if entered:
        if isinstance(entered.origin, Snapshot):
            return continuing(entered.origin.continuing(entered.within), entered._remark)
        if entered._pooled:
            return _NOTHING
    for hook in site:
        if hook.resumes != NO_ARGUMENT:
            origin = _origin_of_job(frame, hook)
            if origin is not None:
                return continuing(origin, hook.remark, hook.pooled)
            if hook.pooled:
                return _NOTHING  # a forked worker still has the frames of whoever started it
    task = task_run_by(frame)
    if task and task.spawner.remark is not None:
        return continuing(stored_origin(task.coroutine()), task.spawner.remark, task.spawner.pooled)
    if task is None and frame.f_back is not None and _is_under_a_compiled_loop(frame, frame.f_back):
        return continuing(capture_at(frame.f_back), "in a task whose creator was not seen")
    return None


def _is_under_a_compiled_loop(frame: FrameType, caller: FrameType) -> bool:
    site = sites.get(id(caller.f_code), ()) if frame.f_code.co_flags & CO_COROUTINE else ()
    return any(hook.spawns != NO_ARGUMENT and hook.remark is None for hook in site)


def _origin_of_job(frame: FrameType, hook: Hook) -> Origin | None:
    """The program may have called capture(), so only its own exceptions come out."""
    try:
        op = argument_of(frame, hook.resumes, starting=True)
        if op is not None and hook.attribute is not None:
            op = getattr(op, hook.attribute, None)  # a worker may have no job yet
        is_shared = _is_shared
        if is_shared is not None and hook.pooled and is_shared(op):
            return None
        return stored_origin(op)
    except RecursionError:
        raise  # as in a callback, it is no fault of the adapter
    except Exception as error:
        faults.on_fault(error)
        return None
