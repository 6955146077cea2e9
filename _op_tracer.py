"""The `tracer` package under a second name, which leaves the first to a program with a `tracer` of its own.

TRACER=1, the `op-tracer` command and the pytest plugin start from here. Under whichever name the package is
imported second, only its `__init__.py` runs again: the modules below it are shared, so there is one tracer.

PYTEST_DONT_REWRITE
"""

import os
import sys
from importlib import import_module, machinery

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

_FOLDER = os.path.join(os.path.dirname(__file__), "tracer")
_INIT = os.path.join(_FOLDER, "__init__.py")
_PREFIXES = (_FOLDER + os.sep, os.path.realpath(_FOLDER) + os.sep)


def _is_in_package(path: str) -> bool:
    return f"{path}{os.sep}".startswith(_PREFIXES)


_FIRST_NAME = __name__
if _is_in_package(getattr(sys.modules.get("tracer"), "__file__", "")):
    _FIRST_NAME = "tracer"


class _Finder(machinery.FileFinder):
    """Serves only the package's own folders. On `sys.meta_path`, pytest's hook would get ahead of it."""

    def find_spec(self, name: str, target: "ModuleType | None" = None) -> machinery.ModuleSpec | None:
        spec = super().find_spec(name, target)
        package, _, below = name.partition(".")
        if spec is None or package == _FIRST_NAME or below in ("", "__main__"):
            return spec
        return machinery.ModuleSpec(name, _Alias(f"{_FIRST_NAME}.{below}"))  # type: ignore[arg-type]


class _Alias:
    """A loader that gives the module of another name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def create_module(self, spec: machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: "ModuleType") -> None:
        module = sys.modules[placeholder.__name__] = import_module(self.name)
        # A thread that waited for this import is left with the placeholder.
        vars(placeholder)["__getattr__"] = module.__getattribute__


def _finder_for(folder: str) -> _Finder:
    if not _is_in_package(folder):
        raise ImportError("not a folder of op-tracer", path=folder)
    return _Finder(
        folder,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    )


sys.path_hooks.insert(0, _finder_for)
for _cached in filter(_is_in_package, list(sys.path_importer_cache)):
    del sys.path_importer_cache[_cached]

__package__ = __name__
__path__ = __spec__.submodule_search_locations = [_FOLDER]
exec(machinery.SourceFileLoader(__name__, _INIT).get_code(__name__))  # type: ignore[arg-type]
