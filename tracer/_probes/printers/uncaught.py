"""Python 3.12 prints uncaught errors in C, where no probe fires, and a program's hook may call that printer.

So while a hook has an error with a note, every call is watched, and the note is lent only to that printer.
"""

from __future__ import annotations

import _thread
import sys
from types import FrameType
from typing import Any

from ... import _faults
from ..._capture.core import core
from ..._capture.hook import Hook
from ..._outputs import loans, printed
from .. import monitor

_errors: dict[int, BaseException] = {}  # that a hook has now, by thread


def watch_main_thread() -> None:
    """Only an audit event tells that the interpreter is about to call `sys.excepthook`."""
    core.watch_audit_event("sys.excepthook", _hook_is_due)


def _hook_is_due(arguments: tuple[Any, ...]) -> None:
    hook, kind, error, traceback = arguments
    try:
        _end()  # at the prompt, that of an earlier error
        if not printed.notes_for(error):
            return
        if hook is not sys.__excepthook__:
            return _begin(error)
        loans.lend(__name__, error)
        try:
            hook(kind, error, traceback)
        finally:
            loans.take_back(__name__)
    except Exception as fault:
        return _faults.broke("printing a note", fault)
    # No event would follow the interpreter's own call and end the loan. Raising this skips that call.
    raise RuntimeError("the error has been printed")


def _thread_hook_is_due(frame: FrameType, _: None) -> None:
    error = sys.exception()
    if error is not None:  # it may have no report yet: the adapter for threads probes this very call
        _begin(error)


def _thread_hook_ended(frame: FrameType, _: object) -> None:
    _end()


def _begin(error: BaseException) -> None:
    with monitor.lock:
        _errors[_thread.get_ident()] = error
        monitor.watch_every_call(_before_call, _after_call)


def _end() -> None:
    with monitor.lock:
        if _errors.pop(_thread.get_ident(), None) is not None and not _errors:
            monitor.stop_watching_calls()


def _is_a_printer(function: object) -> bool:
    return function is sys.__excepthook__ or function is _thread._excepthook


def _before_call(code: object, offset: int, function: object, argument: object) -> None:
    if _is_a_printer(function):
        thread = _thread.get_ident()
        try:
            loans.lend((__name__, thread), _errors.get(thread))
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
