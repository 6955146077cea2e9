"""Which frames a report leaves out."""

from __future__ import annotations

import os
import sys

from ._options import options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_OWN = os.path.dirname(__file__) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_INSTALLED = tuple(_STANDARD_LIBRARY + name + os.sep for name in ("site-packages", "dist-packages"))
_ALWAYS = (
    *("executor", "numpy"),
    *("dask", "distributed", "xarray", "toolz", "polars", "joblib", "uvloop", "torch"),
    *("pytest", "_pytest", "pluggy", "xdist", "execnet", "IPython", "ipykernel", "coverage"),
)

STAND_IN = "<op>"  # the name of a frame that an engine places at an op's line, for warnings to point at
LAUNCHER = _OWN + "_launch.py"
# Whatever called these files is a runner's plumbing, such as its console script or its event loop.
_RUNNERS = tuple(
    os.sep + path.replace("/", os.sep)
    for path in ("_pytest/main.py", "IPython/core/interactiveshell.py", "coverage/execfile.py")
)

engines: tuple[str, ...] = ()  # the packages that the active traces probe


class Hiding:
    """The rules in force. Packages are found by path, since an origin holds no globals."""

    def __init__(self) -> None:
        self.full = options().full
        self.context = options().context
        self.paths = "<frozen ", *(path for name in hidden_packages() for path in _paths_of(name))

    def hides(self, filename: str) -> bool:
        if filename.startswith(_OWN):
            return True
        if self.full:
            return False
        standard = filename.startswith(_STANDARD_LIBRARY) and not filename.startswith(_INSTALLED)
        return standard or filename.startswith(self.paths)

    def starts_program(self, filename: str) -> bool:
        return filename == LAUNCHER if self.full else is_runner(filename)

    def as_paths(self) -> tuple[tuple[str, ...], ...]:
        """The same rules for the signal handler, which cannot call Python. See `_crashes.py`."""
        if self.full:
            return (_OWN,), (), (), (), (LAUNCHER,)
        return (_OWN,), self.paths, (_STANDARD_LIBRARY,), _INSTALLED, (LAUNCHER, *_RUNNERS)


def hidden_packages() -> tuple[str, ...]:
    return *_ALWAYS, *engines, *options().hide


def is_runner(filename: str) -> bool:
    return filename == LAUNCHER or filename.endswith(_RUNNERS)


def namespace_of(module: object) -> dict[str, Any]:
    try:
        namespace: dict[str, Any] = object.__getattribute__(module, "__dict__")  # wakes no lazy module
    except AttributeError:
        return {}
    return namespace


def _paths_of(name: str) -> list[str]:
    namespace = namespace_of(sys.modules.get(name))
    if name == "executor" and "_graph" not in namespace:
        return []  # the program has an `executor` of its own
    if "__path__" in namespace:
        return [os.path.join(folder, "") for folder in namespace["__path__"]]
    return [namespace["__file__"]] if namespace.get("__file__") else []


_cached: tuple[object, Hiding] | None = None


def hiding() -> Hiding:
    """The same object for as long as the rules stay the same, so that it can key a cache."""
    global _cached
    given = options()  # not kept, since its on_report belongs to the program
    state = given.full, given.context, given.hide, engines, len(sys.modules)
    if _cached is None or _cached[0] != state:
        _cached = state, Hiding()
    return _cached[1]
