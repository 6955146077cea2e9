"""Layers that a program makes from a dict. It may have written their tasks, or copied them from a graph."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from ... import BoundedTable, Origin, WeakTable, owner_of
from .ops import MOST_NAMESAKES, MOST_RECENT, Index, Op, is_unique, name_in, recent


@dataclass(frozen=True, slots=True)
class _Original:
    op: Op
    checksum: int


_originals: BoundedTable[str, tuple[_Original, ...]] = BoundedTable(MOST_RECENT)  # by name, newest first
_seen: WeakTable[bool] = WeakTable()


def has_seen(graph: Any) -> bool:
    return graph in _seen


def record(graph: Any, index: Index) -> None:
    """The program has asked for the tasks of this graph as a dict."""
    _seen[graph] = True
    ops = _helpers_in(graph, index) | index
    for name, tasks in _by_name(graph.to_dict()).items():
        if name in ops:
            older = _originals.get(name) or ()
            _originals[name] = (_Original(ops[name], _checksum(tasks)), *older[:MOST_NAMESAKES])


def _helpers_in(graph: Any, index: Index) -> Index:
    """An op's helper tasks share its token. Any others in its layer came from a graph that was flattened."""
    helpers: Index = {}
    for own_name, layer in graph.layers.items():
        op, token = index.get(own_name), str(own_name).rpartition("-")[2]
        if op is None or not is_unique(token):
            continue
        for name in set(map(name_in, layer)).difference(index):
            if token not in name:
                continue
            known = helpers.get(name, op)
            helpers[name] = op if known is op else Op(name, (*known.origins, *op.origins))
    return helpers


def ops_in(own_name: str, layer: Mapping[Any, Any], maker: Origin | None) -> Index:
    """`maker` is the line that made the layer from its dict, if that line may have written the tasks."""
    index = {}
    for name, tasks in _by_name(layer).items():
        op, optimised = _copied(name, tasks, maker), recent.get(name)
        if op is not None:
            index[name] = op
        elif maker is None:
            continue
        elif optimised is not None:
            index[name] = Op(name, (*optimised.candidates(), maker))
        elif not is_unique(name) or _is_handwritten(tasks[0], maker):
            index[name] = Op(name, (maker,))
        elif name == own_name:
            index[name] = Op(name, (maker, None))
    if not layer:
        index[own_name] = Op(own_name, (maker,))
    return index


def _copied(name: str, tasks: list[Any], maker: Origin | None) -> Op | None:
    originals = _originals.get(name)
    if originals is None:
        return None
    checksum = _checksum(tasks)
    for original in originals:
        if original.checksum == checksum and is_unique(name):
            return original.op
    return Op(name, (*(origin for each in originals for origin in each.op.candidates()), maker))


def _checksum(tasks: list[Any]) -> int:
    """Tells the very same tasks from others, and keeps none of their data alive."""
    return hash(frozenset(map(id, tasks)))


def _by_name(layer: Mapping[Any, Any]) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {}
    for key, task in layer.items():
        groups.setdefault(name_in(key), []).append(task)
    return groups


def _is_handwritten(task: Any, maker: Origin) -> bool:
    """Dask too puts functions at the head of a tuple: its own, and those of libraries such as SciPy."""
    if type(task) is not tuple or not task or type(task[0]) is not FunctionType:
        return False
    file = task[0].__code__.co_filename
    if owner_of(file) == "program":
        return True
    is_dasks = str(task[0].__module__).startswith("dask.")
    return not is_dasks and any(file == each for each, _ in maker.calls())  # as in xarray's map_blocks
