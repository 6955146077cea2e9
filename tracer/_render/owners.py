"""Whose a file is: an engine's, a library's or the program's. Hiding, blame and crashes all ask here."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from os import sep
from os.path import normpath
from typing import Final, Literal

from .. import _bundles, _shadows
from .._capture.tables import BoundedTable
from .._compat import namespace_of
from .._faults import TRACER_FOLDER
from . import installed

type Owner = Literal["engine", "library", "program"]

ENGINE: Final = "engine"
LIBRARY: Final = "library"
PROGRAM: Final = "program"

STANDARD_LIBRARY = _shadows.STANDARD_LIBRARY + sep
FROZEN = "<frozen "
_MOST_FILES = 4096


class Owners:
    """Packages are found by their paths, since an origin holds no globals.

    `engines` are packages or modules, wherever they lie. `installed_engines` count only where a
    distribution put them, since the program may have a `coverage.py` of its own. `own_work` names the
    packages, modules and "module:function"s whose threads and tasks are an engine's own. `shown` packages
    are the program's, though they were installed like a library.
    """

    def __init__(
        self,
        engines: Iterable[str],
        installed_engines: Iterable[str],
        own_work: Iterable[str],
        shown: Iterable[str],
    ) -> None:
        self.engines = frozenset(engines)
        self.installed_engines = frozenset(installed_engines)
        self._own_work = tuple(own_work)
        self._shown = tuple(shown)
        self._files: BoundedTable[str, Owner] = BoundedTable(_MOST_FILES)

    def of_file(self, filename: str) -> Owner:
        owner = self._files.get(filename)
        if owner is None:
            owner = self._files[filename] = self._find_owner(filename)
        return owner

    def is_engines(self, filename: str) -> bool:
        """Tells no library from the program, and so reads no file for one in site-packages.

        Code that an engine compiles has no file, but may be named as "<engine generated ...>".
        """
        filename = _bundles.as_in_code(filename)
        if filename.startswith((TRACER_FOLDER, FROZEN)):
            return True
        if any(filename.startswith((*paths_of(name), f"<{name} generated ")) for name in self.engines):
            return True
        bundled = _bundles.package_of(filename)
        if bundled is not None:
            return bundled in sys.stdlib_module_names or bundled in self.installed_engines
        name = installed.name_in_site_folder(filename)
        if name is not None:
            return name in self.installed_engines
        if filename.startswith(STANDARD_LIBRARY):
            return True
        is_namesake = any(filename.startswith(paths_of(name)) for name in self.installed_engines)
        return is_namesake and installed.package_of(filename) is not None

    def of_op(self, calls: Iterable[tuple[str, str]]) -> Owner:
        """Who asked for an op, given the files and functions that built it, innermost first."""
        for filename, function in calls:
            owner = self.of_file(filename)
            if owner != PROGRAM and self._works_for_itself(filename, function):
                return ENGINE
            if owner != ENGINE:
                return owner
        return PROGRAM

    def _find_owner(self, filename: str) -> Owner:
        if self.is_engines(filename):
            return ENGINE
        if _is_console_script(filename):
            return LIBRARY  # or an installed application would have this one frame of the program
        if any(filename.startswith(paths_of(name)) for name in self._shown):
            return PROGRAM
        package = installed.package_of(filename)
        if package is None or not package.is_from_index or package.name == _main_package():
            return PROGRAM
        return LIBRARY

    def _works_for_itself(self, filename: str, function: str) -> bool:
        for name in self._own_work:
            module, _, only = name.partition(":")
            if only in ("", function) and filename.startswith(paths_of(module)):
                return True
        return False


def paths_of(name: str) -> tuple[str, ...]:
    """What the file names of a package or module start with. None are known before it is imported."""
    namespace = namespace_of(sys.modules.get(name))
    if "__path__" in namespace:
        return tuple(_bundles.as_in_code(folder).removesuffix(sep) + sep for folder in namespace["__path__"])
    if namespace.get("__file__"):
        return (_bundles.as_in_code(namespace["__file__"]),)
    return ()


def library_of(filename: str) -> str:
    package = installed.package_of(filename)
    return package.name if package else filename.rpartition(sep)[2]


def _is_console_script(filename: str) -> bool:
    """Installers put these in PREFIX/bin or PREFIX/Scripts, and packages below PREFIX/lib."""
    filename = normpath(filename)  # a script that was started by a relative path keeps its `.` and `..`
    for scripts in ("bin", "Scripts"):
        prefix, found, name = filename.rpartition(f"{sep}{scripts}{sep}")
        if found and "." not in name.partition(".exe")[0]:
            below = (prefix + sep + "lib").lower()
            return any(
                normpath(str(entry)).lower().startswith(below) and str(entry).endswith("-packages")
                for entry in sys.path
            )
    return False


def _main_package() -> str:
    """The top-level name of what is run as `__main__`, if that is installed."""
    main = namespace_of(sys.modules.get("__main__"))
    if main.get("__spec__"):
        return str(main["__spec__"].name).partition(".")[0]
    return installed.name_in_site_folder(main.get("__file__") or "") or ""
