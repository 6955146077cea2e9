"""A program may have a file named like a standard module, such as `token.py`. Each side gets its own.

This module is imported first, so it imports only what Python has loaded by then.
"""

import sys
from os import __file__ as _a_standard_file
from os import listdir
from os.path import dirname, isfile, join

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

STANDARD_LIBRARY = dirname(_a_standard_file)

names: set[str] = set()  # of the standard modules that the program's files shadow
_ours: "dict[str, ModuleType]" = {}  # those modules, while they are kept out of `sys.modules`


class tracers_imports:
    """Around the tracer's own imports. They get the standard modules, and are never lazy (PEP 810).

    Unless the program has such a file, it leaves `sys.path` and `sys.modules` alone.
    """

    def __enter__(self) -> None:
        self._laziness = _swap_laziness("normal")
        self._path = sys.path[:]
        first = self._path.index(STANDARD_LIBRARY) if STANDARD_LIBRARY in self._path else 0
        self._shadowed = _shadowed_in(self._path[:first])
        if not self._shadowed:
            return
        loaded = _loaded_of(self._shadowed)
        self._theirs = {name: sys.modules.pop(name) for name in loaded if not _is_standard(name)}
        self._shared = set(loaded) - set(self._theirs)
        for name, module in _ours.items():
            if name.partition(".")[0] in self._shadowed:
                sys.modules.setdefault(name, module)
        sys.path[:] = self._path[first:] + self._path[:first]

    def __exit__(self, *exception: object) -> None:
        _swap_laziness(self._laziness)
        if not self._shadowed:
            return
        sys.path[:] = self._path
        for name in set(_loaded_of(self._shadowed)) - self._shared:
            _ours[name] = sys.modules.pop(name)
        sys.modules.update(self._theirs)


def give_way(folder: str, loaded_anyway: list[str]) -> None:
    """The program's folder is about to lead `sys.path`, so the modules that it shadows must be unloaded."""
    for name in _loaded_of(_shadowed_in([folder])):
        if name not in loaded_anyway:
            _ours[name] = sys.modules.pop(name)


def _shadowed_in(folders: list[str]) -> set[str]:
    found = set()
    for folder in folders:
        try:
            entries = listdir(folder or ".")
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
    return getattr(getattr(sys.modules[name], "__spec__", None), "origin", None) or ""


def _swap_laziness(mode: str) -> str:
    if sys.version_info >= (3, 15):
        earlier = sys.get_lazy_imports()
        sys.set_lazy_imports(mode)
        return earlier
    return mode
