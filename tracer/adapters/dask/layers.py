"""Arrays, bags and delayed calls. Each op is a layer, which later graphs share as the same object."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from types import FrameType, FunctionType, MethodType
from typing import Any

import tracer

from ... import WeakTable
from .ops import Index, Op, is_about_to_run, is_instance, recent, remember

_true_origins: WeakTable[list[tracer.Origin | None]] = WeakTable()  # of layers made later than their op
_repacked: WeakTable[Index] = WeakTable()  # layers that are no op, with the ops whose tasks they hold
_lazy: WeakTable[bool] = WeakTable()
_seen_by_optimiser: WeakTable[bool] = WeakTable()


def index_of(graph: Any) -> Index:
    index: Index = {}
    held: dict[int, Index] = {}  # by id, since many layers may share one
    for name, layer in graph.layers.items():
        origins = _true_origins.get(layer)
        if (ops := _repacked.get(layer)) is not None:
            held[id(ops)] = ops
        elif (known := recent.get(name)) and known.is_frame:
            index[name] = known  # a DataFrame that was turned into a layer
        elif not holds_futures(layer):
            op = index[str(name)] = Op(str(name), origins or [tracer.origin_of(layer)])
            if layer in _lazy:
                op.is_lazy, op.functions = True, frozenset(_functions_in(first_task(layer)))
    whole = {name: op for ops in (*held.values(), index) for name, op in ops.items()}
    for name, needs in graph.dependencies.items():
        if name in index and not index[name].is_frame:
            index[name].upstream = [whole[need] for need in needs if need in whole]
    return whole


def first_task(layer: Any) -> Any:
    """None for a layer that has yet to make its tasks."""
    tasks = layer if isinstance(layer, dict) else vars(layer).get("mapping")
    return next(iter(tasks.values()), None) if isinstance(tasks, dict) else None


def holds_futures(layer: Any) -> bool:
    """Such a layer stands for persisted work, and has the name of the op that it came from."""
    return type(first_task(layer)).__name__ == "Future"


def _functions_in(task: Any, depth: int = 4) -> Iterator[tuple[str, int]]:
    if isinstance(task, FunctionType | MethodType) and hasattr(task, "__code__"):
        if not str(task.__module__).startswith(("dask.", "toolz.")):
            yield task.__code__.co_filename, task.__code__.co_firstlineno
    elif depth and (type(task) in (tuple, list, partial) or is_instance(task, "Task")):
        for part in (task if type(task) in (tuple, list) else (task.func, *task.args))[:8]:
            yield from _functions_in(part, depth - 1)


def attribute_became_layer(frame: FrameType, graph: Any) -> None:
    attribute = frame.f_locals["self"]
    _true_origins[graph.layers[attribute.key]] = [tracer.origin_of(attribute)]


def bag_built(frame: FrameType, _: None) -> None:
    bag = frame.f_locals["self"]
    if (layer := bag.dask.layers.get(bag.name)) is not None:
        _lazy[layer] = True


def graph_to_optimise(frame: FrameType, _: None) -> None:
    graph = frame.f_locals["dsk"]
    if is_instance(graph, "HighLevelGraph") and not is_about_to_run(frame):
        remember(index_of(graph))
        for layer in graph.layers.values():
            _seen_by_optimiser[layer] = True


def graph_optimised(frame: FrameType, graph: Any) -> None:
    if is_instance(graph, "HighLevelGraph") and not is_about_to_run(frame):
        # The line that optimises a graph did not build the ops in its new layers.
        for layer in graph.layers.values():
            if layer not in _seen_by_optimiser:
                _repacked[layer] = {}


def array_became_frame(frame: FrameType, _: object) -> None:
    """Dask flattens this graph before the optimiser sees it."""
    remember(index_of(frame.f_locals["graph"]))


def collections_optimised(frame: FrameType, _: object) -> None:
    given = frame.f_locals
    repack(list(_graphs_of(given["collections"])), given.get("postpersists", ()))


def turned_into_delayed(frame: FrameType, pieces: Any) -> None:
    pieces = [pieces] if is_instance(pieces, "Delayed") else getattr(pieces, "flat", pieces)
    repack(list(_graphs_of([frame.f_locals["self"]])), pieces[:1])  # they share one graph


def repack(graphs: list[Any], collections: Any) -> None:
    """Dask has moved the tasks of `graphs` into the new layers of `collections`."""
    old = {id(layer) for graph in graphs for layer in graph.layers.values()}
    ops = {name: op for graph in graphs for name, op in index_of(graph).items()}
    for graph in _graphs_of(collections):
        for layer in graph.layers.values():
            if id(layer) not in old:
                _repacked[layer] = ops


def _graphs_of(collections: Any) -> Iterator[Any]:
    for collection in collections:
        if not is_instance(collection, "FrameBase"):
            graph = collection.__dask_graph__()
            if is_instance(graph, "HighLevelGraph"):
                yield graph
