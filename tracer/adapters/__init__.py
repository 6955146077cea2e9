"""Finds the adapters that `adapters=` names."""

from __future__ import annotations

from importlib import import_module

from .._probes import Adapter


def choose(names: tuple[str, ...] | None) -> list[Adapter]:
    return [adapter for name in names or () if name != "none" for adapter in _held_by(name)]


def _held_by(name: str) -> list[Adapter]:
    try:
        module = import_module(name)
    except (ImportError, TypeError) as error:
        raise ValueError(f"cannot load the adapter {name!r}: {error}") from error
    adapters = [value for value in vars(module).values() if isinstance(value, Adapter)]
    if not adapters:
        raise ValueError(f"cannot load the adapter {name!r}: that module holds no tracer.Adapter")
    return adapters
