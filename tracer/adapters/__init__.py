"""The built-in adapters, each loaded only once the program has imported its engine."""

from __future__ import annotations

import sys
from importlib import import_module

from .. import _faults, _imports, _monitor
from .._probes import Adapter, Armed


class BuiltIn:
    """The adapter of this name in this package. `oldest` is the oldest engine that it fits."""

    hide = ()  # `_hiding` knows the built-in engines, also while nothing is traced

    def __init__(
        self, name: str, engine: str, oldest: str | None = None, *, module: str | None = None
    ) -> None:
        self.name, self.engine, self.oldest = name, engine, oldest
        self._module = f"{__name__}.{module or name}"
        self._armed: Armed | None = None
        self._wanted = False

    def engine_version(self) -> str:
        return str(getattr(sys.modules[self.engine], "__version__", ""))

    def load(self) -> Adapter | None:
        """None, after a warning, if the engine is too old or is not what its name suggests."""
        if self.oldest and _numbers(self.engine_version()) < _numbers(self.oldest):
            found = self.engine_version() or "a module of that name without a version"
            _faults.warn_once(
                f"{self.name} is off: it needs {self.engine} {self.oldest} or later, not {found}"
            )
            return None
        try:
            return next(adapter for adapter in _held_by(self._module) if adapter.name == self.name)
        except Exception as error:
            _faults.broke(f"loading the adapter {self.name}", error)
            return None

    def arm(self) -> BuiltIn:
        self._wanted = True
        _imports.when_imported(self, self.engine, self._engine_imported)
        return self

    def disarm(self) -> None:
        self._wanted = False
        _imports.cancel(self)
        if self._armed is not None:
            self._armed.disarm()
            self._armed = None

    def _engine_imported(self) -> None:
        adapter = self.load()
        with _monitor.lock:
            if adapter is not None and self._wanted and self._armed is None:
                self._armed = Armed(adapter)


BUILT_IN = {
    adapter.name: adapter
    for adapter in (
        BuiltIn("threading", "threading"),
        BuiltIn("futures", "concurrent.futures"),
        BuiltIn("multiprocessing", "multiprocessing"),
        BuiltIn("asyncio", "asyncio"),
        BuiltIn("uvloop", "uvloop", module="asyncio"),
        BuiltIn("joblib", "joblib", "1.4"),
        BuiltIn("dask", "dask", "2025.5"),
        BuiltIn("torch", "torch", "2.14"),
        BuiltIn("polars", "polars", "1.34"),
    )
}


def choose(names: tuple[str, ...] | None) -> list[Adapter | BuiltIn]:
    chosen: list[Adapter | BuiltIn] = []
    for name in BUILT_IN if names is None else names:
        if name != "none":
            chosen += [BUILT_IN[name]] if name in BUILT_IN else _held_by(name)
    return chosen


def _held_by(name: str) -> list[Adapter]:
    try:
        module = import_module(name)
    except (ImportError, TypeError) as error:
        built_in = ", ".join(BUILT_IN)
        raise ValueError(
            f"cannot load the adapter {name!r}: {error}; the built-in ones are {built_in}"
        ) from error
    adapters = [value for value in vars(module).values() if isinstance(value, Adapter)]
    if not adapters:
        raise ValueError(f"cannot load the adapter {name!r}: that module holds no tracer.Adapter")
    return adapters


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")[:2] if part.isdecimal()]
