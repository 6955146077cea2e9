"""Finds the graph that Dask is running, in the calls that lead to its scheduler."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from . import expressions, layers
from .ops import Index, dask_callers, is_about_to_run, is_instance, remember


@dataclass
class Graph:
    index: Index = field(default_factory=dict)
    # One of each layer, to find the futures that it needs.
    sample_tasks: list[Any] = field(default_factory=list)


def graph_run_by(frame: FrameType) -> Graph:
    roots, collections = [], []
    for caller in dask_callers(frame):
        variables = caller.f_locals
        roots += [variables.get("expr"), variables.get("dsk")]
        if type(variables.get("collections")) in (list, tuple):
            collections += variables["collections"]
            break
    return _graph_of(roots, collections)


def materialised(frame: FrameType, _: object) -> None:
    if not is_about_to_run(frame):
        remember(_graph_of([frame.f_locals["self"]], expressions.collections_around(frame)).index)


def _graph_of(roots: list[Any], collections: list[Any]) -> Graph:
    graph = Graph()
    found = expressions.expressions_in(root for root in roots if is_instance(root, "Expr"))
    # Outermost last: a caller holds the graph as it was built, and its callees may hold it optimised.
    for held in (*(operand for expression in found for operand in expression.operands), *roots):
        _add_layers(graph, held)
    graph.index |= expressions.index_of(found, collections)
    return graph


def arguments_repacked(frame: FrameType, result: tuple[Any, Any]) -> None:
    """`delayed` flattens the graph of each collection that it finds in a list, a dict or a keyword."""
    assert frame.f_back is not None
    found = expressions.expressions_in(frame.f_back.f_locals["collections"])
    held = [operand for expression in found for operand in expression.operands]
    layers.repack([graph for graph in held if is_instance(graph, "HighLevelGraph")], result[1])


def _add_layers(graph: Graph, held: Any) -> None:
    if is_instance(held, "Delayed"):
        held = held.dask
    if is_instance(held, "HighLevelGraph"):
        graph.index |= layers.index_of(held)
        graph.sample_tasks += map(layers.first_task, held.layers.values())
    elif type(held) is dict:
        graph.sample_tasks.append(layers.first_task(held))
