"""Builds the body of a graph function by calling its Python function once, on parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any

import numpy as np

import tracer

from ._array import Array
from ._build import operand
from ._graph import Body, Interface, Node, Parameter, Result, Scope, current_scope
from ._trees import Structure, flatten, unflatten

# With fewer bodies than this inside each other, a RecursionError is the fault of some other code.
RUNAWAY_DEPTH = 30


def is_array(value: object) -> bool:
    return isinstance(value, Array | np.ndarray)


def name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def build_body(
    function: Callable[..., Any], arguments: Structure, is_result: Callable[[Any], bool]
) -> tuple[Body, Structure]:
    """`arguments` is the structure of (args, kwargs). Also returns the structure of the results."""
    body = Body(name_of(function), current_scope.get().body)
    token = current_scope.set(Scope(body))
    try:
        args, kwargs = unflatten(arguments, _parameters(body))
        body.base = tracer.capture()
        returned = function(*args, **kwargs)
        structure = flatten(returned, is_result, body.results)
        body.results = nodes_of(body.results)
    except RecursionError as error:
        if body.depth == RUNAWAY_DEPTH:
            raise recursion_error(body.name) from error
        raise
    finally:
        current_scope.reset(token)
    return body, structure


def build_callee(interface: Interface, callee: Callable[..., Any]) -> Body:
    """An interface call was built before its callee was known, so all results are packed into one."""
    body, structure = build_body(callee, interface.structure, is_array)
    token = current_scope.set(Scope(body))
    try:
        results = (Array(result) if type(result) is Node else result for result in body.results)
        body.results = [operand(unflatten(structure, results))]
    finally:
        current_scope.reset(token)
    return body


def _parameters(body: Body) -> Iterator[Array]:
    while True:
        body.parameters.append(Node(Parameter(body.name)))
        yield Array(body.parameters[-1])


def nodes_of(values: Iterable[Any]) -> list[Any]:
    return [value._node if isinstance(value, Array) else value for value in values]


def results_of(node: Node, structure: Structure) -> Any:
    return unflatten(structure, (Array(Node(Result(index), (node,))) for index in count()))


def recursion_error(name: str) -> RecursionError:
    return RecursionError(
        f"the graph function {name} calls itself without end, or too deeply: a body is built before any "
        "array has a value, so recursion must stop on an argument that is no array; "
        "or use executor.while_loop"
    )
