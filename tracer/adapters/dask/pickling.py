"""A graph that cannot be pickled. The pickler does not say where it was, so each op is pickled alone."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from .._kit import frames_of, raise_if_interruption
from . import layers
from .blame import label_of, ops_of, report
from .graphs import Graph, graph_run_by, results_of
from .ops import Index, Op, name_in
from .shipped import is_fused
from .stack import is_instance, module_of


class _Nowhere:
    def write(self, data: object) -> None:
        pass


def blame_unpicklable(frame: FrameType, error: BaseException) -> None:
    refusals = {_signature(each) for each in _chain(error) if _is_from_pickler(each)}
    if not refusals:
        return
    graph = graph_run_by(frame)
    index = graph.index(results_of(frame))
    candidates = [op for op, contents in _contents_by_op(graph, index) if _refusal_of(contents) in refusals]
    if any(origin for op in candidates for origin in op.origins):
        report(error, candidates, label_of(candidates[0]), {})


def _chain(error: BaseException) -> list[BaseException]:
    """`distributed` raises an error of its own from the pickler's, or from one met in logging that."""
    cause = error.__cause__
    if cause is None:
        return [error]
    return [error, cause, *filter(None, [cause.__context__])]


def _is_from_pickler(error: BaseException) -> bool:
    return any(module_of(frame).startswith("cloudpickle") for frame in frames_of(error))


def _signature(error: BaseException) -> tuple[type, tuple[str, ...]]:
    return type(error), tuple(text for text in error.args if type(text) is str)


def _contents_by_op(graph: Graph, index: Index) -> Iterator[tuple[Op, Any]]:
    for layered in graph.layered:
        for name, layer in layered.layers.items():
            if layers.holds_futures(layer):
                continue
            if layers.is_op(layered, name):
                yield index[str(name)], layer
                continue
            for key, task in _one_task_of_each_name(layer).items():
                for op in ops_of(key, [index]) or [Op(name_in(key), (None,))]:
                    yield op, task
    for expression in graph.expressions:
        if expression._name in index and type(expression).__name__ != "Fused":
            inputs = set(map(id, expression.dependencies()))
            own = [each for each in expression.operands if id(each) not in inputs]
            yield index[expression._name], [each for each in own if not is_instance(each, "Delayed")]


def _one_task_of_each_name(layer: Any) -> dict[Any, Any]:
    samples = {}
    pending = list({name_in(key): (key, task) for key, task in layer.items()}.values())
    for key, task in pending:
        if is_instance(task, "Task") and is_fused(task):
            pending += task.args[0].items()
        else:
            samples[key] = task
    return samples


def _refusal_of(contents: Any) -> tuple[type, tuple[str, ...]] | None:
    try:
        sys.modules["cloudpickle"].dump(contents, _Nowhere())
    except Exception as error:
        raise_if_interruption(error)
        return _signature(error)
    return None
