"""Branches and loops on values that are known only at run time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tracer

from ._array import Array, result_arrays
from .graph.bodies import build_body
from .graph.handle import is_array, nodes_of
from .graph.nodes import Control, Node
from .graph.trees import Branch, Structure, flatten, outline, unflatten


def cond(test: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *args: Any) -> Any:
    """`if_true(*args) if test else if_false(*args)`, deferred. Only the branch that is taken runs."""
    arrays: list[Any] = []
    arguments = flatten((args, {}), is_array, arrays)
    true_body, results = build_body(if_true, arguments, _is_value, Array)
    false_body, false_results = build_body(if_false, arguments, _is_value, Array)
    node = Node(Control("cond", (true_body, false_body)), tuple(nodes_of([test, *arrays])))
    false_body.results = _fitted(
        node, false_body.results, false_results, results, "if_false", "if_true returns"
    )
    return result_arrays(node, results)


def while_loop(test: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    """`while test(state): state = body(state)`, deferred. Gives the last state."""
    values: list[Any] = []
    structure = flatten(state, _is_value, values)
    arguments = flatten(((state,), {}), _is_value, [])
    test_body, verdict = build_body(test, arguments, _is_value, Array)
    loop_body, results = build_body(body, arguments, _is_value, Array, owns_arguments=True)
    node = Node(Control("while_loop", (test_body, loop_body)), tuple(nodes_of(values)))
    _fitted(node, test_body.results, verdict, None, "the test", "it must return one")
    loop_body.results = _fitted(node, loop_body.results, results, structure, "the body", "the state is")
    return result_arrays(node, structure)


def _is_value(leaf: object) -> bool:
    return leaf is not None


def _fitted(
    node: Node, values: list[Any], given: Structure, wanted: Structure, who: str, but: str
) -> list[Any]:
    """The values in the order of `wanted`, whose dicts may list their keys in another order."""
    ordered: list[Any] = []
    if flatten(_reordered(unflatten(given, iter(values)), wanted), _is_value, ordered) == wanted:
        return ordered
    error = TypeError(f"{who} of {node.op.name} returns {outline(given)}, but {but} {outline(wanted)}")
    tracer.attach(error, tracer.origin_of(node), label=node.op.name)
    raise error


def _reordered(tree: Any, like: Structure) -> Any:
    kind = type(tree)
    if not isinstance(like, Branch) or kind != like.kind or len(tree) != len(like.children):
        return tree
    places: Sequence[Any] = range(len(tree))
    if like.keys is not None:
        places = [key.value for key in like.keys]
        if tree.keys() != set(places):
            return tree
    children = [_reordered(tree[place], child) for place, child in zip(places, like.children, strict=True)]
    return unflatten(Branch(like.kind, like.keys, (None,) * len(children)), iter(children))
