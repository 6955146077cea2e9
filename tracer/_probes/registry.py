"""Where adapters come from: this package, entry points, `register`, and what a trace names."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from importlib import import_module
from os import sep

from .. import adapters
from .._compat import namespace_of
from .._render import disk, installed
from .._render.owners import STANDARD_LIBRARY
from .._shadows import tracers_imports
from .adapter import Adapter

ENTRY_POINTS = "op_tracer.adapters"
DEFAULT, NONE = "default", "none"


class Offer:
    """An adapter that can be armed once the module `engine` has been imported, or at once without one.

    Its `source` is the adapter itself, or "module:NAME" for one that is loaded only then.
    """

    def __init__(self, name: str, engine: str | None, source: Adapter | str) -> None:
        self.name = name
        self.engine = engine
        self.source = source

    @classmethod
    def of(cls, adapter: Adapter) -> Offer:
        return cls(adapter.name, adapter._packages[0] if adapter._oldest else None, adapter)

    def met_a_namesake(self) -> bool:
        """A program's own `queue.py` or `torch.py` is not the engine, and no reason for a warning."""
        if self not in _BUILT_IN or self.engine is None:
            return False
        name = self.engine.partition(".")[0]
        namespace = namespace_of(sys.modules.get(name))
        if name in sys.stdlib_module_names:
            return not (namespace.get("__file__") or STANDARD_LIBRARY).startswith(STANDARD_LIBRARY)
        return "__file__" in namespace and "__path__" not in namespace

    def load(self) -> Adapter:
        if isinstance(self.source, Adapter):
            return self.source
        module, _, name = self.source.partition(":")
        with tracers_imports() if self in _BUILT_IN else nullcontext():
            adapter = getattr(import_module(module), name or "ADAPTER")
        if not isinstance(adapter, Adapter):
            raise TypeError(f"{self.source} is no tracer.Adapter")
        return adapter


_BUILT_IN = [Offer(name, engine, f"{adapters.__name__}.{name}") for name, engine in adapters.WOKEN_BY.items()]
_installed_in: dict[str, list[Offer]] = {}  # by the entry of sys.path
registered: dict[str, Adapter] = {}


def offered() -> list[Offer]:
    """All that a trace uses by default."""
    offers = list(_BUILT_IN)
    for folder in list(sys.path):
        if type(folder) is str:
            if folder not in _installed_in:
                _installed_in[folder] = _entry_points_in(folder)
            offers += _installed_in[folder]
    offers += [Offer.of(adapter) for adapter in list(registered.values())]
    return list({offer.source: offer for offer in offers}.values())  # a package may be on the path twice


def choose(wanted: Iterable[str | Adapter]) -> list[Offer]:
    """Those that are given or named. The default ones are left to `offered`, since more may be registered."""
    chosen = []
    for item in wanted:
        if isinstance(item, Adapter):
            chosen.append(Offer.of(item))
        elif item not in (DEFAULT, NONE):
            chosen += _named(item)
    return chosen


def _named(name: str) -> list[Offer]:
    offers = [offer for offer in _BUILT_IN if offer.name == name]
    offers = offers or [offer for offer in offered() if offer.name == name]
    if offers:
        return offers
    try:
        module = import_module(name)
    except (ImportError, TypeError) as error:
        built_in = ", ".join(adapters.WOKEN_BY)
        raise ValueError(
            f"cannot load the adapter {name!r}: {error}; the built-in ones are {built_in}"
        ) from error
    offers = [Offer.of(value) for value in vars(module).values() if isinstance(value, Adapter)]
    if not offers:
        raise ValueError(f"cannot load the adapter {name!r}: that module holds no tracer.Adapter")
    return offers


def _entry_points_in(folder: str) -> list[Offer]:
    """An entry point has the name of the module that wakes its adapter."""
    offers = []
    for metadata in installed.distributions_in((folder or ".") + sep):
        section = ""
        for line in map(str.strip, disk.lines_in(metadata + "entry_points.txt")):
            if line.startswith("["):
                section = line.strip("[]")
            elif section == ENTRY_POINTS and "=" in line and not line.startswith(("#", ";")):
                engine, _, source = line.partition("[")[0].replace(" ", "").partition("=")
                offers.append(Offer(engine, engine, source))
    return offers
