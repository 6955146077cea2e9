"""Finds the graph that Dask is running, in the calls that lead to its scheduler."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

from ... import Origin
from . import expressions, layers, lineages
from .lineages import Lineage
from .ops import Index, Op, recent, remember
from .stack import dask_callers, is_about_to_run, is_instance


class Graph:
    """It holds the program's data, so it must not outlive the call that runs it."""

    def __init__(self, roots: list[Any]) -> None:
        self.expressions = expressions.expressions_in(root for root in roots if is_instance(root, "Expr"))
        # Outermost last: a caller holds the graph as it was built, and its callees may hold it optimised.
        held = [*(operand for expression in self.expressions for operand in expression.operands), *roots]
        held += [each.dask for each in held if is_instance(each, "Delayed")]
        self.layered = list({id(each): each for each in held if is_instance(each, "HighLevelGraph")}.values())
        self.dicts = [each for each in held if type(each) is dict]

    def index(self, computed: tuple[Lineage, ...]) -> Index:
        index: Index = {}
        for graph in self.layered:
            index |= layers.index_of(graph)
        index |= expressions.index_of(self.expressions, computed)
        for join in self.expressions:
            if type(join).__name__ in ("HLGFinalizeCompute", "CompositeFinalizeCompute"):
                pieces = [index.get(name) or recent.get(name) for name in _results_in(join.dependencies())]
                index[join._name] = Op(join._name, (), list(filter(None, pieces)), is_join=True)
        return index

    def sample_tasks(self) -> list[Any]:
        """One of each layer, to find the futures that it needs."""
        every_layer = [layer for graph in self.layered for layer in graph.layers.values()]
        return list(map(layers.first_task, every_layer + self.dicts))


def _results_in(roots: Iterable[Any]) -> Iterator[str]:
    """The names of the ops that these expressions end in."""
    for root in roots:
        held = [each for each in root.operands if is_instance(each, "HighLevelGraph")]
        if not held:
            yield root._name
        for graph in held:
            needed = {name for needs in graph.dependencies.values() for name in needs}
            yield from (str(name) for name in graph.layers if name not in needed)


def graph_run_by(frame: FrameType) -> Graph:
    roots = []
    for caller in _calls_of_one_job(frame):
        variables = caller.f_locals
        roots += [variables.get("expr"), variables.get("dsk")]
    return Graph(roots)


def results_of(frame: FrameType) -> tuple[Lineage, ...]:
    """Of the DataFrames that are being computed."""
    return lineages.lineages_of(_collections_in(_calls_of_one_job(frame)[-1]) or ())


def _calls_of_one_job(frame: FrameType) -> list[FrameType]:
    """The optimiser of one job may run another."""
    calls = []
    for caller in dask_callers(frame):
        calls.append(caller)
        if _collections_in(caller) is not None:
            break
    return calls


def _collections_in(call: FrameType) -> list[Any] | None:
    collections = call.f_locals.get("collections")
    if type(collections) in (list, tuple):
        return list(collections or ())
    return None


def origin_of_collection(collection: Any) -> Origin | None:
    if is_instance(collection, "FrameBase"):
        return lineages.origin_of_frame(collection)
    if is_instance(collection, "DelayedLeaf"):
        return None  # a wrapped value or function is no op, and makes its layer anew for each use
    if not any(is_instance(collection, kind) for kind in ("DaskMethodsMixin", "DataArray", "Variable")):
        return None
    expression = getattr(collection, "__dict__", {}).get("_expr")
    if is_instance(expression, "SingletonExpr"):  # an array, with query planning on
        first, *others = expressions.op_of(expression, ()).origins or (None,)
        return None if others else first
    graph = collection.__dask_graph__()
    if not is_instance(graph, "HighLevelGraph") or not hasattr(collection, "__dask_layers__"):
        return None
    names = collection.__dask_layers__()
    if len(names) != 1:
        return None
    return layers.origin_of_layer(graph, names[0])


def materialised(frame: FrameType, _: object) -> None:
    if not is_about_to_run(frame):
        remember(Graph([frame.f_locals["self"]]).index(lineages.lineages_around(frame)))


def arguments_repacked(frame: FrameType, result: tuple[Any, Any]) -> None:
    """`delayed` flattens the graph of each collection that it finds in a list, a dict or a keyword."""
    assert frame.f_back is not None
    layers.repack(Graph(list(frame.f_back.f_locals["collections"])).layered, result[1])
