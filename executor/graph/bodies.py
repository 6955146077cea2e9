"""Builds the body of a graph function by calling its Python function once, on parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import tracer

from .handle import nodes_of
from .nodes import Body, Node, Parameter, Scope, Wrap, current_scope, name_of
from .trees import Structure, flatten, unflatten

# With fewer bodies than this inside each other, a RecursionError is the fault of some other code.
RUNAWAY_DEPTH = 30


def build_body(
    function: Callable[..., Any], arguments: Structure, is_result: Callable[[Any], bool], wrap: Wrap
) -> tuple[Body, Structure]:
    """`arguments` is the structure of (args, kwargs). Also returns the structure of the results."""
    body = Body(name_of(function), current_scope.get().body)
    token = current_scope.set(Scope(body))
    try:
        args, kwargs = unflatten(arguments, map(wrap, _parameters(body)))
        body.base = tracer.capture()
        # Origins then continue the base, so that `relative_to` need not compare a deep stack for each.
        with tracer.running(body.base, f"the graph function {body.name}"):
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


def _parameters(body: Body) -> Iterator[Node]:
    while True:
        body.parameters.append(Node(Parameter(body.name)))
        yield body.parameters[-1]


def recursion_error(name: str) -> RecursionError:
    return RecursionError(
        f"the graph function {name} calls itself without end, or too deeply: a body is built before any "
        "array has a value, so recursion must stop on an argument that is no array; "
        "or use executor.while_loop"
    )
