"""Where an op was made: its origin, and what an origin cannot hold, such as the module that ran."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable, Iterator
from itertools import takewhile
from types import FrameType
from typing import Any
from weakref import ref

import torch

from ... import Origin
from .._kit import callers_of, evicting, self_at
from . import fx, generated
from .spelling import Write, write_at

ORIGIN = "op-tracer"  # keys in a node's metadata
PLACE = "op-tracer place"

_MOST_PLACES = 16384
_MOST_PATHS = 3
_CALLS_A_MODULE = torch.nn.Module._call_impl.__code__
RUNS_BACKWARD = torch.autograd.graph._engine_run_backward.__code__


class Place:
    """Modules are held weakly: one that keeps an activation would be in a cycle that C++ hides."""

    __slots__ = ("lines_of_graphs", "modules", "origin", "parent", "write")

    def __init__(self, origin: Origin, frame: FrameType | None = None, parent: Place | None = None) -> None:
        self.origin = origin
        self.parent = parent  # which the origin continues
        self.modules: list[ref[Any]] = []  # innermost first
        self.lines_of_graphs: dict[str, Origin] = {}  # what was traced into each running fx graph's line
        self.write: Write | None = None
        for caller in callers(frame):
            if caller.f_code is _CALLS_A_MODULE:
                self.modules.append(ref(caller.f_locals["self"]))
            elif fx.is_generated(caller):
                traced = fx.traced_into(caller)
                if traced is not None:
                    self.lines_of_graphs[caller.f_code.co_filename] = traced

    def continuing(self, parent: Place | None, base: Origin) -> Place:
        """For an op that is made during the backward pass which began at `base`."""
        place = Place(self.origin.relative_to(base), parent=parent)
        place.modules, place.lines_of_graphs, place.write = self.modules, self.lines_of_graphs, self.write
        return place

    def shown(self) -> Origin:
        origin = generated.in_the_programs_terms(self.origin, self.lines_of_graphs)
        if self.parent is None:
            return origin
        return origin.continuing(self.parent.shown())

    def running_modules(self) -> list[Any]:
        """Innermost first. None stands for one that is gone."""
        outer = self.parent.running_modules() if self.parent else []
        return [module() for module in self.modules] + outer

    def module_path(self) -> str | None:
        """As `named_modules` spells it, from the outermost running module.

        Those in between may be of an earlier call, since `place_for_hook` does not look at them.
        """
        modules = self.running_modules()
        if not modules or modules[0] is None or generated.is_compiled(self.origin):
            return None
        paths = list(_paths_to(modules[0], modules[-1], ()))
        if not paths:
            return None
        more = " or another" * (len(paths) > _MOST_PATHS)
        return f"{' or '.join(paths[:_MOST_PATHS])}{more} ({type(modules[0]).__name__})"


def shown(place: Place | None) -> Origin | None:
    return None if place is None else place.shown()


def listed_paths(places: Iterable[Place]) -> str:
    paths = list(dict.fromkeys(filter(None, (place.module_path() for place in places))))
    return ", ".join(paths[:_MOST_PATHS]) + " and others" * (len(paths) > _MOST_PATHS)


def callers(frame: FrameType | None) -> Iterator[FrameType]:
    """Stops at a backward pass: the code that began it is not the caller of the ops that it runs."""
    return takewhile(lambda caller: caller.f_code is not RUNS_BACKWARD, callers_of(frame))


def _paths_to(target: object, holder: Any, above: tuple[int, ...]) -> Iterator[str]:
    if holder is None or id(holder) in above:
        return
    for name, child in holder._modules.items():
        if child is target:
            yield name
        else:
            yield from (f"{name}.{path}" for path in _paths_to(target, child, (*above, id(holder))))


class _Site:
    """One stack. The layers of a model share it, and differ in the module that is `depth` frames up.

    Models may share it too, and differ in the one that is `model_depth` frames up.
    """

    __slots__ = ("depth", "evictions", "model_depth", "origin", "places", "write")

    def __init__(self, origin: Origin, frame: FrameType | None) -> None:
        self.origin = origin  # held, since its id is the key
        self.write = write_at(frame)
        self.places: dict[int, Place] = {}  # by the id of that module
        self.evictions: dict[int, ref[Any]] = {}
        self.depth = self.model_depth = 0
        for depth, caller in enumerate(callers(frame), start=2):
            if caller.f_code is _CALLS_A_MODULE:
                self.depth = self.depth or depth
                self.model_depth = depth


class _Known:
    count = 0
    threads: set[int] = set()  # noqa: RUF012


_sites: dict[int, _Site] = {}


def place_of(node: Any) -> Place | None:
    metadata = node.metadata
    if PLACE not in metadata and ORIGIN in metadata:
        return Place(metadata[ORIGIN])
    place: Place | None = metadata.get(PLACE)
    return place


def were_made_on_one_thread() -> bool:
    return len(_Known.threads) < 2


def note_thread() -> None:
    if were_made_on_one_thread():
        _Known.threads.add(threading.get_ident())


def place_for_hook(origin: Origin) -> Place:
    """The place of the op whose hook calls this. It runs for every node, so each stack is walked once."""
    site = _sites.get(id(origin))
    if site is None:
        site = _sites[id(origin)] = _Site(origin, sys._getframe(1).f_back)
        if torch._C._current_autograd_node() is None:  # a checkpoint makes a graph of its own on any thread
            note_thread()
    if not site.depth:
        return site.places.get(0) or _new_place(site, None)
    module, model = self_at(site.depth, _CALLS_A_MODULE), self_at(site.model_depth, _CALLS_A_MODULE)
    if module is None or model is None:  # a stack fetcher gave one origin to two stacks
        return Place(origin)
    place = site.places.get(id(module))
    if place and place.modules and place.modules[-1]() is model:  # two models may have a layer in common
        return place
    return _new_place(site, module)


def _new_place(site: _Site, module: object) -> Place:
    _Known.count += 1
    if _Known.count > _MOST_PLACES:
        _sites.clear()
        _Known.count = 0
    key = 0 if module is None else id(module)
    if module is not None:
        site.evictions[key] = evicting(module, site.places, key)  # a later module may get its id
    place = site.places[key] = Place(site.origin, sys._getframe(2).f_back)
    place.write = site.write
    return place


def forget() -> None:
    """A place keeps code alive. Dynamo prints an error if its code dies only as Python clears the modules."""
    _sites.clear()
    _Known.threads.clear()
    _Known.count = 0
