"""trace(): turns tracing on and off for the whole process."""

from __future__ import annotations

import atexit
import os
import sys
from importlib.util import find_spec
from typing import Self, Unpack

from .. import _faults
from .._capture.core import CORE_NAME
from .._capture.origin import settings_reader
from .._outputs import at_exit, crashes, printed
from .._probes import imports, monitor, printers, registry, roster
from .._probes.adapter import Adapter, Probe
from .._probes.marks import arm_marks, disarm_marks
from .._probes.queues import workers
from .._render.advice import StartedBy
from .._render.settings import Settings, in_force, is_switched_off, put_in_force
from . import dumping, fetcher
from .options import Keywords, Options

_DEFAULTS = Options()
_SLOW_CORE = (
    "the C core cannot be used here, so tracing runs on the slower Python core; "
    "set TRACER_CORE=c to see why, or TRACER_CORE=python to accept it"
)
_active: list[trace] = []  # innermost last


class trace:
    """Traces all threads while it is active: use it in `with`, or call `start()` and `stop()`.

    Traces nest. The probes of all are armed, and the options of the innermost are in force.
    """

    def __init__(self, **options: Unpack[Keywords]) -> None:
        self._options = Options(**options)
        self._demand: object = None  # while anyone holds it, the probes on the printers stay armed
        self._started_by = StartedBy.CODE
        wanted = self._options.adapters
        self._uses_defaults = wanted is None or registry.DEFAULT in wanted
        self._marks = [*map(_builds_adapter, self._options.builds), *map(_runs_adapter, self._options.runs)]
        self._offers = registry.choose([*(wanted or ()), *self._marks])

    def start(self) -> Self:
        if is_switched_off():
            return self
        if CORE_NAME == "python" and os.environ.get("TRACER_CORE") != "python":
            _faults.warn_once(_SLOW_CORE)
        with monitor.lock:
            if not monitor.is_open():
                monitor.open_tool()
            if not _active:
                arm_marks()
            _active.append(self)
            self._demand = printed.demand() if self._options.notes else None
            _update()
        return self

    def stop(self) -> None:
        """Does nothing if this trace is not active."""
        with monitor.lock:
            if self not in _active:
                return
            self._warn_of_mistyped_modules()
            del _active[len(_active) - 1 - _active[::-1].index(self)]
            if self not in _active:
                self._demand = None
            _update()
            if not _active:
                disarm_marks()
                workers.disarm()
                printers.warnings.forget_what_was_shown()
                _close_if_idle()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        for each in exception:
            if isinstance(each, BaseException):
                printed.expect(each)
        self.stop()

    def _as_started_by(self, started_by: StartedBy) -> Self:
        self._started_by = started_by
        return self

    def _warn_of_mistyped_modules(self) -> None:
        """Known only at the end: until then the program may still add the module's folder to its path."""
        for adapter in self._marks:
            for module in roster.armed[adapter].missing_modules():
                if not _exists(module):
                    _faults.warn_once(f"{adapter.name} had no effect: there is no module named {module!r}")


def register(adapter: Adapter) -> Adapter:
    """Adds an adapter to the built-in ones, in place of any that was registered under its name."""
    if not isinstance(adapter, Adapter):
        raise TypeError(f"register takes a tracer.Adapter, not a {type(adapter).__name__}")
    with monitor.lock:
        registry.registered[adapter.name] = adapter
        _update()
    return adapter


@atexit.register
def _at_exit() -> None:
    """Left on, a trace would keep `on_report`, and so the program's globals, from being finalised."""
    if _active:
        at_exit.prepare()
    for active in _active[::-1]:
        active.stop()


def _close_if_idle() -> None:
    """The printing probes outlast the traces for as long as an exception waits for them."""
    with monitor.lock:
        if not _active and not printed.is_in_demand() and monitor.is_open():
            printers.disarm()  # the last such exception may have died since they were looked at
            monitor.close_tool()


def _update() -> None:
    """Brings the settings and the probes in line with the traces that are active."""
    offers = [offer for active in _active for offer in active._offers]
    if any(active._uses_defaults for active in _active):
        offers = registry.offered() + offers
    # First, since an adapter may read the options as it starts, and precedents keep the printers in demand.
    _swap_settings()
    if any(active._options.notes for active in _active):
        printers.arm()
    elif not printed.is_in_demand():
        printers.disarm()
    roster.arm_only(offers, _swap_settings)
    _swap_settings()  # again, since the adapters say which packages are hidden
    fetcher.update()
    dumping.update()


def _swap_settings() -> None:
    options = _active[-1]._options if _active else _DEFAULTS
    view = roster.view(options.hide, options.show, options.full, options.context)
    started_by = _active[-1]._started_by if _active else None
    put_in_force(Settings(options, view, roster.control_flow(), started_by))
    roster.update_bases()
    _update_crash_handler()
    imports.cancel(__name__)
    if _active and options.signals:
        for package in view.owners.engines | view.owners.installed_engines:
            if not imports.is_loaded(package):
                imports.when_imported(__name__, package, _update_crash_handler)


def _update_crash_handler() -> None:
    with monitor.lock:
        crashes.update(in_force())


def _builds_adapter(target: str) -> Adapter:
    return Adapter(f"--builds {target}", [Probe(target, builds=True)], packages=target.partition(":")[0])


def _runs_adapter(text: str) -> Adapter:
    target, _, argument = text.rpartition(":")
    if text.count(":") != 2 or not argument.isidentifier():
        raise ValueError(f"{text!r} is not of the form MODULE:NAME:ARG, such as jobs.queue:Queue.start:job")
    return Adapter(f"--runs {text}", [Probe(target, runs=argument)], packages=target.partition(":")[0])


def _exists(module: str) -> bool:
    """As far as can be told without importing a package."""
    parent = module.rpartition(".")[0]
    if parent and parent not in sys.modules:
        return _exists(parent)
    try:
        return module in sys.modules or find_spec(module) is not None
    except (ImportError, ValueError):
        return False


_swap_settings()
settings_reader()  # now, while imports still work
