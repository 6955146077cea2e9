"""Calls back when a module has been imported. A probe on importlib leaves the import system as it is."""

from __future__ import annotations

import sys
from importlib import _bootstrap
from types import FrameType

from . import _monitor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable

_FIND_AND_LOAD = _bootstrap._find_and_load.__code__  # type: ignore[attr-defined]
_awaited: dict[Hashable, tuple[str, Callable[[], None]]] = {}


def when_imported(owner: Hashable, module: str, callback: Callable[[], None]) -> None:
    with _monitor.lock:
        _awaited[owner] = module, callback
        _monitor.arm(__name__, _FIND_AND_LOAD, _monitor.Hook(on_return=_call_back))
    _call_back()


def is_awaited(owner: Hashable) -> bool:
    return owner in _awaited


def cancel(owner: Hashable) -> bool:
    with _monitor.lock:
        was_awaited = _awaited.pop(owner, None) is not None
        if was_awaited and not _awaited:
            _monitor.disarm(__name__)
        return was_awaited


def _call_back(frame: FrameType | None = None, imported: object = None) -> None:
    # All are checked each time, since an import made inside a probe fires no event.
    for owner, (module, callback) in list(_awaited.items()):
        if is_loaded(module) and cancel(owner):
            callback()


def is_loaded(name: str) -> bool:
    module = sys.modules.get(name)
    return module is not None and not getattr(getattr(module, "__spec__", None), "_initializing", False)
