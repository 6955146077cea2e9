"""trace(): turns tracing on and off for the whole process."""

from __future__ import annotations

import atexit
import os
import sys

from . import _crashes, _faults, _fetcher, _hiding, _monitor
from ._marks import arm_marks, forget_marks
from ._options import Options, put_in_force
from ._probes import Adapter, Armed, Probe
from .adapters import BuiltIn, choose

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self

_active: list[trace] = []  # innermost last
_armed: dict[Adapter | BuiltIn, Armed | BuiltIn] = {}


class trace:
    """Traces all threads while it is active: use it in `with`, or call `start()` and `stop()`.

    Traces nest. The probes of all are armed, and the options of the innermost are in force.
    """

    def __init__(self, **options: Any) -> None:
        self._options = Options(**options)
        self._marks = [*map(_builds_adapter, self._options.builds), *map(_runs_adapter, self._options.runs)]
        self._adapters = [*choose(self._options.adapters), *self._marks]

    def start(self) -> Self:
        if os.environ.get("TRACER") == "0":
            return self
        with _monitor.lock:
            if not _active:
                _monitor.open_tool()
                arm_marks()
            _active.append(self)
            _update()
        return self

    def stop(self) -> None:
        """Does nothing if this trace is not active."""
        with _monitor.lock:
            if self not in _active:
                return
            self._warn_of_mistyped_modules()
            del _active[len(_active) - 1 - _active[::-1].index(self)]
            _update()
            if not _active:
                forget_marks()
                _monitor.close_tool()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _warn_of_mistyped_modules(self) -> None:
        """Known only at the end: until then the program may still add the module's folder to its path."""
        for adapter in self._marks:
            armed = _armed.get(adapter)
            for module in armed.missing_modules() if isinstance(armed, Armed) else ():
                if not _exists(module):
                    _faults.warn_once(f"{adapter.name} had no effect: there is no module named {module!r}")


@atexit.register
def _at_exit() -> None:
    """Left on, a trace would keep `on_report`, and so the program's globals, from being finalised."""
    for active in _active[::-1]:
        active.stop()


def _update() -> None:
    wanted = dict.fromkeys(adapter for active in _active for adapter in active._adapters)
    put_in_force(_active[-1]._options if _active else None)
    _hiding.engines = tuple(package for adapter in wanted for package in adapter.hide)
    for adapter in [adapter for adapter in _armed if adapter not in wanted]:
        _armed.pop(adapter).disarm()
    for adapter in wanted:
        if adapter not in _armed:
            _armed[adapter] = adapter.arm() if isinstance(adapter, BuiltIn) else Armed(adapter)
    _fetcher.update()
    _crashes.update()


def _builds_adapter(target: str) -> Adapter:
    return Adapter(f"--builds {target}", [Probe(target, builds=True)], hide=target.partition(":")[0])


def _runs_adapter(text: str) -> Adapter:
    target, _, argument = text.rpartition(":")
    if text.count(":") != 2 or not argument.isidentifier():
        raise ValueError(f"{text!r} is not of the form MODULE:NAME:ARG, such as jobs.queue:Queue.start:job")
    return Adapter(f"--runs {text}", [Probe(target, runs=argument)], hide=target.partition(":")[0])


def _exists(module: str) -> bool:
    """As far as can be told without importing a package."""
    from importlib.util import find_spec

    parent = module.rpartition(".")[0]
    if parent and parent not in sys.modules:
        return _exists(parent)
    try:
        return module in sys.modules or find_spec(module) is not None
    except (ImportError, ValueError):
        return False
