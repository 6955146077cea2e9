"""The tracer's share of sys.monitoring: one tool id, and local events on chosen code objects."""

from __future__ import annotations

import os
import sys
from _thread import RLock
from _weakref import ref
from types import CodeType, FrameType

from ._core import core
from ._running import forget_marked_calls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable
    from typing import Any

    from ._core.twin import Resumes, Site, Spawns

    type Handler = Callable[[FrameType, Any], None]

RESULT = -1

_monitoring = sys.monitoring
_events = _monitoring.events
_CALLBACKS = {
    _events.PY_START: core.on_start,
    _events.PY_RETURN: core.on_return,
    _events.PY_YIELD: core.on_return,
    _events.PY_UNWIND: core.on_unwind,
}
_TOOL_IDS = (4, 3, 5, 1, 2, 0)  # last the ones that coverage, profilers and debuggers ask for
_UNWIND_IS_LOCAL = sys.version_info >= (3, 15)
_CO_GENERATOR = 0x20

lock = RLock()  # held for every change to what is armed
_tool: int | None = None
_armed: dict[int, tuple[ref[CodeType], dict[Hashable, Hook]]] = {}  # by id(code), and then by owner
_unwinding: set[int] = set()


class Hook:
    """What one probe does in one code object. The twin's `Site` describes the fields."""

    def __init__(
        self,
        *,
        builds: int | None = None,
        only: Callable[[object], bool] | None = None,
        unless: int | None = None,
        runs: int | None = None,
        spawns: Spawns | None = None,
        resumes: Resumes | None = None,
        on_start: Handler | None = None,
        on_return: Handler | None = None,
        on_raise: Handler | None = None,
    ) -> None:
        self.builds, self.only, self.unless, self.runs = builds, only, unless, runs
        self.spawns, self.resumes = spawns, resumes
        self.handlers = on_start, on_return, on_raise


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
    for reference, hooks in list(_armed.values()):
        hooks.clear()
        if code := reference():
            _apply(code, hooks)
    for event in _CALLBACKS:
        _monitoring.register_callback(_tool, event, None)
    _monitoring.set_events(_tool, 0)
    _monitoring.free_tool_id(_tool)
    _tool = None


def is_open() -> bool:
    return _tool is not None


def arm(owner: Hashable, code: CodeType, hook: Hook) -> None:
    with lock:
        if _tool is not None:
            key = id(code)
            _, hooks = _armed.setdefault(key, (ref(code, lambda _: _forget(key)), {}))
            hooks[owner] = hook
            _apply(code, hooks)


def disarm(owner: Hashable) -> None:
    with lock:
        for reference, hooks in list(_armed.values()):
            if hooks.pop(owner, None) and (code := reference()):
                _apply(code, hooks)


def _forget(key: int, armed: dict[int, Any] = _armed, unwinding: set[int] = _unwinding) -> None:
    armed.pop(key, None)
    unwinding.discard(key)


def _apply(code: CodeType, hooks: dict[Hashable, Hook]) -> None:
    assert _tool is not None
    site = _merged(list(hooks.values()))
    builds, _, _, runs, spawns, _, on_start, on_return, on_raise = site
    events = 0
    if on_start or spawns or runs is not None:
        events |= _events.PY_START
    if on_return or runs is not None or builds is not None:
        events |= _events.PY_RETURN
    if builds == RESULT and runs is None and code.co_flags & _CO_GENERATOR:
        events |= _events.PY_YIELD
    if on_raise and _UNWIND_IS_LOCAL:
        events |= _events.PY_UNWIND
    core.watch(code, site if hooks else None)
    _monitoring.set_local_events(_tool, code, events)

    if runs is None:
        forget_marked_calls(code)
    if not hooks:
        _forget(id(code))
    # A task can fail in any coroutine.
    is_global = (on_raise and not _UNWIND_IS_LOCAL) or (spawns and spawns[2])
    (_unwinding.add if is_global else _unwinding.discard)(id(code))
    # Every exception in the program pays for the global event, so it is set only while needed.
    wanted = _events.PY_UNWIND if _unwinding else 0
    if _monitoring.get_events(_tool) != wanted:
        _monitoring.set_events(_tool, wanted)


def _merged(hooks: list[Hook]) -> Site:
    builders = [hook for hook in hooks if hook.builds is not None]
    tests = [hook.only for hook in builders if hook.only]
    only = None if len(tests) < max(1, len(builders)) else lambda op: any(test(op) for test in tests)
    runs = next((hook.runs for hook in hooks if hook.runs is not None), None)
    on_start, on_return, on_raise = (_in_turn([hook.handlers[i] for hook in hooks]) for i in range(3))
    spawns = next((hook.spawns for hook in hooks if hook.spawns), None)
    resumes = next((hook.resumes for hook in hooks if hook.resumes), None)
    builds, unless = (builders[0].builds, builders[0].unless) if builders else (None, None)
    return builds, only, unless, runs, spawns, resumes, on_start, on_return, on_raise


def _in_turn(given: list[Handler | None]) -> Handler | None:
    handlers = list(dict.fromkeys(filter(None, given)))
    if len(handlers) < 2:
        return handlers[0] if handlers else None

    def call_each(frame: FrameType, value: object) -> None:
        for handler in handlers:
            handler(frame, value)

    return call_each


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]
