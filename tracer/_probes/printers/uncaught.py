"""Python 3.12 prints uncaught errors in C, where no probe fires, and a program's hook may call that printer.

So while a hook has an error with a note, every call is watched, and the note is lent only to that printer.

A program that calls `sys.excepthook` itself, for an error that it has caught, gets no note.
"""

from __future__ import annotations

import _thread
import sys
from functools import partial
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodType
from typing import Any

from ... import _faults
from ..._capture.core import core
from ..._capture.hook import Hook
from ..._capture.running import callers_of
from ..._outputs import loans, printed
from .. import monitor

_PRINTERS = (("sys", "excepthook"), ("_thread", "_excepthook"))

# The error that a hook has now, by thread. None stands for `sys.last_exc`: if this table held that one at
# exit, its frames and the program's globals would never be finalised, nor their files flushed.
_errors: dict[int, BaseException | None] = {}


def watch_main_thread() -> None:
    """Only an audit event tells that the interpreter is about to call `sys.excepthook`."""
    core.watch_audit_event("sys.excepthook", _hook_is_due)


def _hook_is_due(arguments: tuple[Any, ...]) -> None:
    hook, kind, error, traceback = arguments
    try:
        if not printed.notes_for(error):
            return
        if not _is_a_printer(hook):
            code = _code_of(hook)
            if code is not None:
                monitor.arm(__name__, None, code, _UNTIL_IT_ENDS)
                _begin(None)
            return
        loans.lend(__name__, error)
        try:
            hook(kind, error, traceback)
        finally:
            loans.take_back(__name__)
    except Exception as fault:
        return _faults.broke("printing a note", fault)
    # No event would follow the interpreter's own call and end the loan. Raising this skips that call.
    raise RuntimeError("the error has been printed")


def _code_of(hook: object) -> CodeType | None:
    while isinstance(hook, partial):
        hook = hook.func
    if not isinstance(hook, FunctionType | MethodType):
        hook = type(hook).__call__
    return getattr(hook, "__code__", None)


def _hook_ended(frame: FrameType, _: object) -> None:
    """Other threads and `atexit` may run long after it, and must not have their calls watched."""
    # One wrapper may stand twice in a chain of hooks.
    if all(caller.f_code is not frame.f_code for caller in callers_of(frame.f_back)):
        monitor.disarm(__name__)
        _end()


_UNTIL_IT_ENDS = Hook(on_return=_hook_ended, on_raise=_hook_ended)


def _thread_hook_is_due(frame: FrameType, _: None) -> None:
    error = sys.exception()
    if error is not None:  # it may have no report yet: the adapter for threads probes this very call
        # Only for this call, since a probe on failures slows every exception in the process.
        monitor.arm((__name__, id(frame)), None, frame.f_code, _IF_IT_EXITS)
        _begin(error)


def _thread_hook_ended(frame: FrameType, _: object) -> None:
    monitor.disarm((__name__, id(frame)))
    _end()


_IF_IT_EXITS = Hook(on_raise=_thread_hook_ended)  # as when the program's hook calls `sys.exit`


def _begin(error: BaseException | None) -> None:
    with monitor.lock:
        _errors[_thread.get_ident()] = error
        monitor.watch_every_call(_before_call, _after_call)


def _end() -> None:
    with monitor.lock:
        _errors.pop(_thread.get_ident(), None)
        if not _errors:
            monitor.stop_watching_calls()


def _is_a_printer(function: object) -> bool:
    """Not by `sys.__excepthook__`: a program may have put its own hook there too."""
    return type(function) is BuiltinFunctionType and (function.__module__, function.__name__) in _PRINTERS


def _before_call(code: object, offset: int, function: object, argument: object) -> None:
    if _is_a_printer(function) and _thread.get_ident() in _errors:
        thread = _thread.get_ident()
        try:
            error = _errors[thread]
            loans.lend((__name__, thread), vars(sys).get("last_exc") if error is None else error)
        except Exception as fault:
            _faults.broke("printing a note", fault)


def _after_call(code: object, offset: int, function: object, argument: object) -> None:
    if _is_a_printer(function):
        loans.take_back((__name__, _thread.get_ident()))


HOOKS = {
    "threading:_make_invoke_excepthook.<locals>.invoke_excepthook": Hook(
        on_start=_thread_hook_is_due, on_return=_thread_hook_ended
    ),
}
