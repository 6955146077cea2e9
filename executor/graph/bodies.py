"""Builds the body of a graph function by calling its Python function once, on parameters."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import tracer

from .handle import nodes_of
from .nodes import Body, Data, Kernel, Node, Parameter, Scope, Wrap, current_scope, name_of
from .trees import Structure, flatten, unflatten

type _Contents = tuple[Structure, list[Any]]

# With fewer bodies than this inside each other, a RecursionError is the fault of some other code.
RUNAWAY_DEPTH = 30

_COPY = Kernel("copy", None, ("order",), key="method.copy", fresh=True)


def build_body(
    function: Callable[..., Any],
    arguments: Structure,
    is_result: Callable[[Any], bool],
    wrap: Wrap,
    *,
    owns_arguments: bool = False,
) -> tuple[Body, Structure]:
    """`arguments` is the structure of (args, kwargs). Also returns the structure of the results.

    With `owns_arguments` the function may change their containers, as a loop's body may change its state.
    """
    body = Body(name_of(function), current_scope.get().body)
    token = current_scope.set(Scope(body))
    try:
        args, kwargs = unflatten(arguments, map(wrap, _parameters(body)))
        given = _contents((args, kwargs))
        body.base = tracer.capture()
        # Origins then continue the base, so that `relative_to` need not compare a deep stack for each.
        with tracer.running(body.base, f"the graph function {body.name}"):
            returned = function(*args, **kwargs)
        if not owns_arguments:
            _refuse_changes(body.name, given, _contents((args, kwargs)))
        structure = flatten(returned, is_result, body.results)
        body.results = [_unshared(result, body) for result in nodes_of(body.results)]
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


def _contents(tree: Any) -> _Contents:
    leaves: list[Any] = []
    return flatten(tree, lambda leaf: True, leaves), leaves


def _refuse_changes(name: str, before: _Contents, after: _Contents) -> None:
    (old_structure, old_leaves), (new_structure, new_leaves) = before, after
    if old_structure != new_structure or not all(map(operator.is_, old_leaves, new_leaves)):
        raise TypeError(
            f"the graph function {name} changed a list or dict among its arguments. It gets copies of them, "
            "so its caller would never see the change; return a new one instead, as in "
            "`return {**params, 'w': w}` or `return [*items, item]`"
        )


def _unshared(result: Any, body: Body) -> Any:
    """A body's own ndarray is made only once, so each call must hand out a copy that is safe to write to."""
    value = result
    if type(result) is Node and type(result.op) is Data and result.owner is body:
        value = result.op.value
    if isinstance(value, np.ndarray):
        return Node(_COPY, (result, "K"))
    return result


def recursion_error(name: str) -> RecursionError:
    return RecursionError(
        f"the graph function {name} calls itself without end, or too deeply: a body is built before any "
        "array has a value, so recursion must stop on an argument that is no array; "
        "or use executor.while_loop"
    )
