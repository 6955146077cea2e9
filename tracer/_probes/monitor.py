"""The tracer's share of sys.monitoring: one tool id, and local events on chosen code objects."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Hashable
from inspect import CO_GENERATOR
from types import CodeType

from .._capture.core import core
from .._capture.hook import NO_ARGUMENT, RESULT, Hook
from .._capture.running import forget_marked_calls
from .._capture.tables import evicting
from .._compat import UNWIND_EVENTS_ARE_LOCAL, RLock

_monitoring = sys.monitoring
_events = _monitoring.events
_CALLBACKS = {
    _events.PY_START: core.on_start,
    _events.PY_RETURN: core.on_return,
    _events.PY_YIELD: core.on_yield,
    _events.PY_UNWIND: core.on_unwind,
}
_CALL_EVENTS = (_events.CALL, _events.C_RETURN, _events.C_RAISE)
_TOOL_IDS = (4, 3, 5, 1, 2, 0)  # last the ones that coverage, profilers and debuggers ask for


class _Site:
    def __init__(self, code: CodeType) -> None:
        self.code = evicting(code, _sites, id(code))
        self.hooks: dict[Hashable, dict[Hashable, Hook]] = {}  # by owner, and then by purpose
        self.needs_every_unwind = False

    def every_hook(self) -> list[Hook]:
        return [hook for owned in list(self.hooks.values()) for hook in list(owned.values())]


lock = RLock()  # held for every change to what is armed
_tool: int | None = None
_sites: dict[int, _Site] = {}  # by id(code)


def open_tool() -> None:
    global _tool
    for tool in _TOOL_IDS:
        if _monitoring.get_tool(tool) is None:
            _monitoring.use_tool_id(tool, "op-tracer")
            for event, callback in _CALLBACKS.items():
                _monitoring.register_callback(tool, event, callback)
            _tool = tool
            return
    users = ", ".join(str(_monitoring.get_tool(tool)) for tool in sorted(_TOOL_IDS))
    raise RuntimeError(f"cannot trace: every sys.monitoring tool id is taken (by {users})")


def close_tool() -> None:
    global _tool
    assert _tool is not None
    # Before 3.14, free_tool_id leaves events and callbacks in place.
    for site in list(_sites.values()):
        site.hooks.clear()
        _apply(site)
    for event in (*_CALLBACKS, *_CALL_EVENTS):
        _monitoring.register_callback(_tool, event, None)
    _monitoring.set_events(_tool, 0)
    _monitoring.free_tool_id(_tool)
    _tool = None


def is_open() -> bool:
    return _tool is not None


def arm(owner: Hashable, purpose: Hashable, code: CodeType, hook: Hook) -> None:
    """It replaces a hook of the same owner and purpose on that code."""
    with lock:
        if _tool is None:
            return
        site = _sites.get(id(code))
        if site is None:
            site = _sites[id(code)] = _Site(code)
        site.hooks.setdefault(owner, {})[purpose] = hook
        _apply(site)


def hooks_on(code: CodeType) -> list[Hook]:
    site = _sites.get(id(code))
    return site.every_hook() if site else []


def disarm(owner: Hashable) -> None:
    with lock:
        for site in list(_sites.values()):
            if site.hooks.pop(owner, None):
                _apply(site)


def watch_every_call(before: Callable[..., None], after: Callable[..., None]) -> None:
    """The only way to see a call of a C function. It slows the whole process, so stop it soon."""
    with lock:
        if _tool is not None:
            for event, callback in zip(_CALL_EVENTS, (before, after, after), strict=True):
                _monitoring.register_callback(_tool, event, callback)
            _set_global_event(_events.CALL, True)


def stop_watching_calls() -> None:
    with lock:
        _set_global_event(_events.CALL, False)


def _set_global_event(event: int, is_wanted: bool) -> None:
    if _tool is None:
        return
    others = _monitoring.get_events(_tool) & ~event
    wanted = others | event if is_wanted else others
    if _monitoring.get_events(_tool) != wanted:
        _monitoring.set_events(_tool, wanted)


def _apply(site: _Site) -> None:
    code = site.code()
    if code is None or _tool is None:
        return
    hooks = tuple(site.every_hook())
    core.watch(code, hooks)
    _monitoring.set_local_events(_tool, code, _local_events(code, hooks))
    if all(hook.runs == NO_ARGUMENT for hook in hooks):
        forget_marked_calls(code)
    if not hooks:
        _sites.pop(id(code), None)

    needs_every_unwind = any(map(_needs_every_unwind, hooks))
    if needs_every_unwind != site.needs_every_unwind:
        site.needs_every_unwind = needs_every_unwind
        # Every exception in the program pays for the global event, so it is set only while needed.
        is_needed = any(each.needs_every_unwind for each in list(_sites.values()))
        _set_global_event(_events.PY_UNWIND, is_needed)


def _local_events(code: CodeType, hooks: tuple[Hook, ...]) -> int:
    runs = any(hook.runs != NO_ARGUMENT for hook in hooks)
    events = 0
    for hook in hooks:
        if runs or hook.on_start or hook.puts or hook.spawns != NO_ARGUMENT or hook.opens != NO_ARGUMENT:
            events |= _events.PY_START
        if runs or hook.on_return or hook.takes or hook.builds != NO_ARGUMENT:
            events |= _events.PY_RETURN
        if hook.builds == RESULT and code.co_flags & CO_GENERATOR:
            events |= _events.PY_YIELD
        if hook.on_raise and UNWIND_EVENTS_ARE_LOCAL:
            events |= _events.PY_UNWIND
    return events


def _needs_every_unwind(hook: Hook) -> bool:
    if hook.on_failure:
        return True  # a task can fail in any coroutine
    return hook.on_raise is not None and not UNWIND_EVENTS_ARE_LOCAL


def _renew_lock() -> None:
    """By name: eventlet replaces every RLock, and complains of one that something else still holds."""
    global lock
    lock = RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
