"""The callbacks of `sys.monitoring`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from inspect import CO_COROUTINE
from types import CodeType, FrameType, MethodDescriptorType
from typing import TYPE_CHECKING, Any

from . import faults
from .openings import record_opening
from .queues import put_item, take_item
from .running import continuing, enter, running_by_frame
from .sites import NO_ARGUMENT, RESULT, argument_of, sites
from .store import has_origin, record_task, set_origin, stored_origin, task_run_by
from .walk import capture_from

if TYPE_CHECKING:
    from ..hook import Hook


def _caller_of_constructor(frame: FrameType, op: object) -> FrameType | None:
    """An op is built where its class is called, so the __init__ of each subclass is left out."""
    outer = frame.f_back
    while outer and outer.f_code.co_name == frame.f_code.co_name and outer.f_code.co_argcount:
        if argument_of(outer, 0, starting=False) is not op:
            break
        outer = outer.f_back
    return outer


def _build(hook: Hook, frame: FrameType, result: object) -> None:
    if hook.unless != NO_ARGUMENT and argument_of(frame, hook.unless, starting=False) is not None:
        return
    is_result = hook.builds == RESULT
    op = result if is_result else argument_of(frame, hook.builds, starting=False)
    if hook.only is not None and not hook.only(op):
        return
    if op is not None and op is not NotImplemented and not has_origin(op, rebuilt=not is_result):
        top = frame.f_back if is_result else _caller_of_constructor(frame, op)
        set_origin(op, capture_from(top))


def _passes_test(hook: Hook, frame: FrameType) -> bool:
    if hook.when == NO_ARGUMENT:
        return True
    subject = argument_of(frame, hook.when, starting=False)
    if type(subject) is tuple:
        if not subject:
            return False
        subject = subject[0]
    return _ask(hook.test, subject)


def _ask(test: Any, subject: object) -> bool:
    if type(test) is tuple:
        return any(_ask(each, subject) for each in test)
    if type(test) is MethodDescriptorType and not issubclass(type(subject), test.__objclass__):
        return False
    return bool(test(subject))


def _started(site: tuple[Hook, ...], frame: FrameType, value: None) -> None:
    origin = None
    for hook in site:
        # Of the arguments that several marks say the frame runs, the first with an origin counts.
        if hook.runs != NO_ARGUMENT and origin is None:
            op = argument_of(frame, hook.runs, starting=True)
            origin = stored_origin(op)
            running = continuing(origin)
            running.label = None if op is None else type(op).__name__
            enter(running, frame)
        if hook.spawns != NO_ARGUMENT:
            record_task(
                argument_of(frame, hook.spawns, starting=True), hook, lambda: capture_from(frame.f_back)
            )
        if hook.opens != NO_ARGUMENT:
            record_opening(hook, frame)
        if hook.puts:
            put_item(hook, frame)
    for hook in site:
        if hook.on_start and _passes_test(hook, frame):
            hook.on_start(frame, value)


def _yielded(site: tuple[Hook, ...], frame: FrameType, result: object) -> None:
    for hook in site:
        if hook.builds == RESULT:
            _build(hook, frame, result)


def _returned(site: tuple[Hook, ...], frame: FrameType, result: object) -> None:
    try:
        for hook in site:
            if hook.builds != NO_ARGUMENT:
                _build(hook, frame, result)
            if hook.takes:
                take_item(hook, frame, result)
        for hook in site:
            if hook.on_return and _passes_test(hook, frame):
                hook.on_return(frame, result)
    finally:
        _end_running(site, frame)


def _unwound(site: tuple[Hook, ...], frame: FrameType, error: BaseException) -> None:
    try:
        for hook in site:
            if hook.on_raise and _passes_test(hook, frame):
                hook.on_raise(frame, error)
    finally:
        _end_running(site, frame)
    task = task_run_by(frame)
    if task:
        for on_failure in task.on_failure:
            on_failure(task.coroutine(), error)


def _end_running(site: tuple[Hook, ...], frame: FrameType) -> None:
    if any(hook.runs != NO_ARGUMENT for hook in site):
        running_by_frame.pop(id(frame), None)


def _callback(act: Callable[[tuple[Hook, ...], FrameType, Any], None], flags: int = 0) -> Callable[..., None]:
    """It acts in code that has a site, or one of these flags."""
    known = sites  # events still come while the interpreter clears module globals

    def dispatch(code: CodeType, offset: int, value: Any = None) -> None:
        if id(code) not in known and not code.co_flags & flags:
            return
        try:
            frame = sys._getframe(1)
            if frame.f_code is code:
                act(known.get(id(code), ()), frame, value)
        except RecursionError:
            pass  # only C can call a probe in the program's deepest frames
        except Exception as error:
            faults.on_fault(error)

    return dispatch


on_start = _callback(_started)
on_yield = _callback(_yielded)
on_return = _callback(_returned)
on_unwind = _callback(_unwound, CO_COROUTINE)
