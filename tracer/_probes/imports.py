"""Calls back when a module has been imported. A probe on importlib leaves the import system as it is."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from importlib import machinery

from .._capture.hook import Hook
from .._compat import IMPORT_CODE, code_that_wakes, is_being_imported, namespace_of
from . import monitor

_awaited: dict[str, dict[Hashable, Callable[[], None]]] = {}  # by module, and then by owner


def when_imported(owner: Hashable, module: str, callback: Callable[[], None]) -> None:
    """It calls back once, and at once if the module is there. An owner has one callback for a module."""
    if is_loaded(module):
        return callback()
    with monitor.lock:
        if not _awaited:
            monitor.arm(__name__, None, IMPORT_CODE, _AFTER_IMPORT)
        _awaited.setdefault(module, {})[owner] = callback
    _call_back_for(module)  # another thread may have finished meanwhile


def awaited_by(owner: Hashable) -> list[str]:
    return [module for module, callbacks in list(_awaited.items()) if owner in callbacks]


def cancel(owner: Hashable) -> None:
    with monitor.lock:
        for module in awaited_by(owner):
            _take(module, owner)


def is_loaded(name: str) -> bool:
    module = sys.modules.get(name)
    return module is not None and not is_being_imported(module) and code_that_wakes(module) is None


def is_missing_from_its_package(name: str) -> bool:
    """Imports nothing, so it knows only below a package that is imported already."""
    parent, _, _ = name.rpartition(".")
    if not parent or name in sys.modules:
        return False
    known, *below = name.split(".")
    path = namespace_of(sys.modules.get(known)).get("__path__")
    if path is None:
        return False
    for part in below:
        spec = machinery.PathFinder.find_spec(part, list(path or ()))
        if spec is None:
            return True
        path = spec.submodule_search_locations
    return False


def _take(module: str, owner: Hashable) -> Callable[[], None] | None:
    with monitor.lock:
        callback = _awaited.get(module, {}).pop(owner, None)
        if callback is not None and not _awaited[module]:
            del _awaited[module]
            if not _awaited:
                monitor.disarm(__name__)
        return callback


def _call_back(frame: object, imported: object) -> None:
    # All are checked, since an import made inside a probe or a debugger fires no event.
    for module in sorted(sys.modules.keys() & tuple(_awaited)):
        if not is_being_imported(sys.modules.get(module)):
            _call_back_for(module)


def _call_back_for(module: str) -> None:
    waking = code_that_wakes(sys.modules.get(module))
    if waking is not None:
        monitor.arm(__name__, None, waking, _AFTER_WAKING)
    if is_loaded(module):
        for owner in list(_awaited.get(module, ())):
            callback = _take(module, owner)
            if callback is not None:
                callback()


# A large package imports a thousand submodules. So the core calls back only if the name, which is the first
# argument, is awaited or has no dot.
_AFTER_IMPORT = Hook(on_return=_call_back, when=0, test=(_awaited.__contains__, str.isidentifier))
_AFTER_WAKING = Hook(on_return=_call_back)
