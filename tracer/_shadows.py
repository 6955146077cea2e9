"""A program may have a file named like a standard module, such as `token.py`. Each side gets its own.

This module is imported first, so it imports only what Python has loaded by then.
"""

import _thread
import os
import sys
from os.path import dirname, isfile, join

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container
    from types import ModuleType

STANDARD_LIBRARY = dirname(os.__file__)

names: set[str] = set()  # of the standard modules that the program's files shadow
_ours: "dict[str, ModuleType]" = {}  # those modules, while they are kept out of `sys.modules`
_loaded_before = frozenset(sys.modules)  # these hide a program's file without the tracer too
_open: "dict[tracers_imports, int]" = {}  # the blocks that are being run, each with its thread
_was_lazy = False


class tracers_imports:
    """Around the tracer's own imports. They get the standard modules, and are never lazy (PEP 810).

    Unless the program has such a file, it leaves `sys.path` and `sys.modules` alone.
    """

    def __enter__(self) -> None:
        self._shadowed: set[str] = set()
        _open[self] = _thread.get_ident()
        _update_laziness()
        self._path = sys.path[:]
        first = self._path.index(STANDARD_LIBRARY) if STANDARD_LIBRARY in self._path else 0
        shadowed = _shadowed_in(self._path[:first])
        if not shadowed:
            return
        loaded = _loaded_of(shadowed)
        self._theirs = {name: sys.modules.pop(name) for name in loaded if not _is_standard(name)}
        self._shared = set(loaded) - set(self._theirs)
        self._shadowed = shadowed
        for name, module in list(_ours.items()):
            if name.partition(".")[0] in self._shadowed:
                sys.modules.setdefault(name, module)
        sys.path[:] = self._path[first:] + self._path[:first]

    def __exit__(self, *exception: object) -> None:
        del _open[self]
        _update_laziness()
        if not self._shadowed:
            return
        sys.path[:] = self._path
        for name in set(_loaded_of(self._shadowed)) - self._shared:
            _ours[name] = sys.modules.pop(name)
        sys.modules.update(self._theirs)


def give_way(folders: list[str], loaded_by_launcher: "Container[str]" = ()) -> None:
    """Unloads what only the tracer loaded, if the program has files of such names in `folders`."""
    for name in _loaded_of(_shadowed_in(folders)):
        if _is_standard(name) and (name not in _loaded_before or name in loaded_by_launcher):
            _ours[name] = sys.modules.pop(name)


def _shadowed_in(folders: list[str]) -> set[str]:
    found = set()
    for folder in folders:
        if folder == STANDARD_LIBRARY:
            break  # the folders behind it shadow nothing
        try:
            entries = os.listdir(folder or ".")
        except (OSError, TypeError, ValueError):
            continue  # a zip file, or nothing at all
        for entry in entries:
            name, _, suffix = entry.partition(".")
            if name not in sys.stdlib_module_names or name in sys.builtin_module_names:
                continue
            if suffix in ("py", "pyc") or isfile(join(folder, entry, "__init__.py")):
                found.add(name)
    names.update(found)
    return found


def _loaded_of(packages: set[str]) -> list[str]:
    """Without the frozen modules, such as `os`: no file can take their place."""
    loaded = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
    return [name for name in loaded if _origin_of(name) != "frozen"]


def _is_standard(name: str) -> bool:
    return _origin_of(name).startswith(STANDARD_LIBRARY)


def _origin_of(name: str) -> str:
    try:
        # A plain `getattr` would load a module that LazyLoader has put off.
        return object.__getattribute__(sys.modules[name], "__spec__").origin or ""
    except (AttributeError, KeyError):
        return ""


def _update_laziness() -> None:
    """The mode belongs to the whole process, so it comes back only when the last thread is done."""
    global _was_lazy
    if sys.version_info >= (3, 15):
        if _open and sys.get_lazy_imports() == "all":
            _was_lazy = True
            sys.set_lazy_imports("normal")
        elif _was_lazy and not _open:
            _was_lazy = False
            sys.set_lazy_imports("all")


def _abandon_other_threads_imports() -> None:
    """In a forked child those threads are gone, so an import would wait for their locks for ever."""
    survivor = _thread.get_ident()
    blocks = [block for block, thread in _open.items() if thread != survivor]
    if not blocks:
        return
    locks = sys.modules["_frozen_importlib"]._module_locks
    for name, reference in list(locks.items()):
        if getattr(reference(), "owner", None) not in (None, survivor):
            del locks[name]
            sys.modules.pop(name, None)  # it has run only in part
    for block in reversed(blocks):
        block.__exit__()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_other_threads_imports)
