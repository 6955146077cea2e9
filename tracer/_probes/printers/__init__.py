"""The probes on whatever prints a traceback or a warning. They outlast the traces while a note waits."""

from __future__ import annotations

import sys
from contextlib import suppress
from functools import partial

from ... import _faults
from ..._capture.hook import Hook
from ..._compat import UNCAUGHT_ERRORS_ARE_PRINTED_IN_C
from ..._render.settings import is_switched_off
from .. import imports, monitor
from ..targets import DoesNotFit, code_of, find
from . import tracebacks, uncaught, warnings

_HOOKS = tracebacks.HOOKS | warnings.HOOKS  # by "module:function"
if UNCAUGHT_ERRORS_ARE_PRINTED_IN_C:
    _HOOKS |= uncaught.HOOKS

_is_armed = False


def arm() -> None:
    global _is_armed
    with monitor.lock:
        if _is_armed:
            return
        if not monitor.is_open():
            monitor.open_tool()
        _is_armed = True
        for target, hook in _HOOKS.items():
            module, _, path = target.partition(":")
            imports.when_imported((__name__, path), module, partial(_arm_one, module, path, hook))


def _arm_one(module: str, path: str, hook: Hook) -> None:
    with monitor.lock, suppress(DoesNotFit):  # another version of that printer, or a namesake of its module
        if _is_armed:
            monitor.arm(__name__, None, code_of(find(sys.modules[module], path)), hook)


def arm_for_a_note() -> None:
    """Its op may have failed while no trace was on."""
    if UNCAUGHT_ERRORS_ARE_PRINTED_IN_C:
        uncaught.watch_main_thread()
    if not _is_armed and not is_switched_off() and not sys.is_finalizing():
        try:
            arm()
        except RuntimeError as error:  # there is no tool id left
            _faults.warn_once(str(error))


def disarm() -> None:
    global _is_armed
    with monitor.lock:
        if not _is_armed:
            return
        _is_armed = False
        for target in _HOOKS:
            imports.cancel((__name__, target.partition(":")[2]))
        monitor.disarm(__name__)
        warnings.stop()
