"""Arrays, bags and delayed calls. Each op is a layer, which later graphs share as the same object.

Not every layer is an op: Dask and programs also move the tasks of earlier ops into new layers.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from functools import partial
from types import FrameType
from typing import Any

from ... import Origin, WeakTable, capture, origin_of, set_origin
from . import copies
from .ops import Index, Op, recent, remember
from .shipped import digest_of, name_of_function, names_inside
from .stack import calls_in_dask, is_about_to_run, is_instance, module_of

_JOIN = "finalize-hlgfinalizecompute-"
_REWRITERS = {"cull", "optimize", "optimize_blockwise", "fuse_roots", "hlg"}
_CONSTRUCTORS = {"__init__", "__new__", "from_collections", "_from_collection", "merge", "_rebuild"}


class _Kind(Enum):
    OP = auto()
    REWRITTEN = auto()  # by Dask, from other layers
    HANDMADE = auto()  # from a dict, whose tasks may have been written there or copied
    WRAPPER = auto()  # around the tasks of a collection that has no layers


_kinds: WeakTable[_Kind] = WeakTable()  # by origin
_repacked: WeakTable[Index] = WeakTable()  # layers that are no op, with the ops whose tasks they hold
_lazy: WeakTable[bool] = WeakTable()
_places_that_wrap: set[tuple[str, int] | None] = set()


def index_of(graph: Any) -> Index:
    own: Index = {}
    held: dict[int, Index] = {}  # by id, since many layers may share one
    for name, layer in graph.layers.items():
        ops = _repacked.get(layer)
        if ops is None and _JOIN in str(name):
            own[name] = Op(name, (), is_join=True)
        elif ops is None and not holds_futures(layer):
            kind = _kind_of(graph, name)
            if kind is _Kind.OP:
                own[str(name)] = _op_of(str(name), layer)
            elif kind is _Kind.HANDMADE:
                ops = copies.ops_in(str(name), tasks_of(layer), origin_of(layer))
            elif kind is _Kind.WRAPPER:
                ops = copies.ops_in(str(name), tasks_of(layer), None)
        if ops:
            held[id(ops)] = ops
    whole = {name: op for ops in (*held.values(), own) for name, op in ops.items()}
    for name, needs in graph.dependencies.items():
        if name in own:
            inputs = (whole.get(need) or recent.get(need) for need in needs)
            own[name].upstream = list(filter(None, inputs))
            for need in needs:
                if need not in whole and need in graph.layers:
                    own[name].upstream += _bags_read_by(own[name], _repacked.get(graph.layers[need]) or {})
    return whole


def _bags_read_by(reader: Op, repacked: Index) -> list[Op]:
    """The partitions of a bag that was turned into delayed calls may still be iterators."""
    inner = {before for op in repacked.values() for before in op.upstream}
    ends = [op for op in repacked.values() if op.is_lazy and op not in inner]
    return [op for op in ends if reader.is_lazy or op.functions.isdisjoint(("reify", "list"))]


def _op_of(name: str, layer: Any) -> Op:
    op = Op(name, (origin_of(layer),))
    op.is_lazy = layer in _lazy
    if op.is_lazy or "-aggregate-" in name:  # as a bag's reductions are named
        task = first_task(layer) or vars(layer).get("task")
        last = next(reversed(tasks_of(layer).values()), None)  # a layer may work in stages
        op.functions = frozenset([*_functions_in(task), *_functions_in(last)])
        if name.startswith("pluck-") and type(task) is tuple and "pluck" in op.functions:
            op.plucks = digest_of(task[1][1])
    return op


def _kind_of(graph: Any, name: str) -> _Kind:
    origin = origin_of(graph.layers[name])
    if origin is None:
        return _Kind.OP
    kind = _kinds.get(origin)
    if kind is None:
        kind = _kinds[origin] = _kind_of_calls(calls_in_dask(origin))
    if kind is not _Kind.REWRITTEN and _places_that_wrap and not graph.dependencies.get(name):
        if tasks_of(graph.layers[name]) and origin.location() in _places_that_wrap:
            return _Kind.WRAPPER
    return kind


def _kind_of_calls(functions: list[str]) -> _Kind:
    if _REWRITERS.intersection(functions):
        return _Kind.REWRITTEN
    if "from_collection" in functions:
        return _Kind.WRAPPER
    if _CONSTRUCTORS.issuperset(functions):
        return _Kind.HANDMADE
    return _Kind.OP


def origin_of_layer(graph: Any, name: str) -> Origin | None:
    layer = graph.layers.get(name)
    if layer is None or layer in _repacked or _kind_of(graph, name) in (_Kind.REWRITTEN, _Kind.WRAPPER):
        return None
    return origin_of(layer)


def is_op(graph: Any, name: str) -> bool:
    """Is the layer of this name one op, which made all of its tasks?"""
    return graph.layers[name] not in _repacked and _kind_of(graph, name) is _Kind.OP


def is_lazy(layer: Any) -> bool:
    return layer in _lazy


def tasks_of(layer: Any) -> dict[Any, Any]:
    """Empty for a layer that has yet to make its tasks."""
    if not isinstance(layer, dict):
        layer = vars(layer).get("mapping")
    if isinstance(layer, dict):
        return layer
    return {}


def first_task(layer: Any) -> Any:
    return next(iter(tasks_of(layer).values()), None)


def holds_futures(layer: Any) -> bool:
    """Such a layer stands for persisted work, and has the name of the op that it came from."""
    return type(first_task(layer)).__name__ == "Future"


def _functions_in(task: Any, depth: int = 4) -> Iterator[str]:
    parts: Any = ()
    if type(task) in (tuple, list):
        parts = task
    elif type(task) is partial or is_instance(task, "Task"):
        parts = (task.func, *task.args)
    elif callable(task) and not is_instance(task, "GraphNode"):
        yield name_of_function(task)
        yield from names_inside(task)
    if depth:
        for part in parts[:8]:
            yield from _functions_in(part, depth - 1)


def attribute_became_layer(frame: FrameType, graph: Any) -> None:
    attribute = frame.f_locals["self"]
    set_origin(graph.layers[attribute.key], origin_of(attribute))


def layer_cloned(frame: FrameType, result: tuple[Any, bool]) -> None:
    layer, clone = frame.f_locals["self"], result[0]
    set_origin(clone, origin_of(layer))
    if layer in _repacked:
        _repacked[clone] = {}  # its tasks have new names


def bag_built(frame: FrameType, _: None) -> None:
    bag = frame.f_locals["self"]
    layer = bag.dask.layers.get(bag.name)
    if layer is not None:
        _lazy[layer] = True


def tasks_wrapped(frame: FrameType, _: object) -> None:
    """The line at hand is about to put a layer around tasks that it did not build."""
    _places_that_wrap.add(capture().location())


def graph_to_optimise(frame: FrameType, _: None) -> None:
    graph = frame.f_locals["dsk"]
    if is_instance(graph, "HighLevelGraph") and not is_about_to_run(frame):
        remember(index_of(graph))


def graph_to_cull(frame: FrameType, _: None) -> None:
    if not _is_called_by_dask(frame):
        remember(index_of(frame.f_locals["self"]))


def graph_became_dict(frame: FrameType, _: object) -> None:
    graph = frame.f_locals["self"]
    if not copies.has_seen(graph) and not _is_called_by_dask(frame):
        copies.record(graph, index_of(graph))


def _is_called_by_dask(method: FrameType) -> bool:
    caller = method.f_back
    while caller is not None and module_of(caller) in ("dask.highlevelgraph", "collections.abc"):
        caller = caller.f_back
    return caller is not None and module_of(caller).startswith(("dask.", "distributed."))


def array_became_frame(frame: FrameType, _: object) -> None:
    """Dask flattens this graph before the optimiser sees it."""
    remember(index_of(frame.f_locals["graph"]))


def collections_optimised(frame: FrameType, _: object) -> None:
    given = frame.f_locals
    repack(list(_graphs_of(given["collections"])), given.get("postpersists", ()))


def turned_into_delayed(frame: FrameType, pieces: Any) -> None:
    if is_instance(pieces, "Delayed"):
        pieces = [pieces]
    pieces = getattr(pieces, "flat", pieces)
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
