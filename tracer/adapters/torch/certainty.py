"""Whether the last node that marked itself is the one that failed: one without a mark may have run since."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import torch

ORIGIN = "op-tracer"  # the key in a node's metadata

_SAVED_TENSOR_ERRORS = ("modified by an inplace operation", "through the graph a second time")


def doubts_about(node: Any, error: BaseException, outputs: Iterable[Any]) -> list[str] | None:
    """The reasons for doubt, or None if the failure is not this node's or it has no line to show."""
    if node.name().startswith("CompiledFunction"):
        return None  # it stands for many lines
    message = " ".join(text for text in error.args if type(text) is str)  # __str__ is the program's code
    called = error.__traceback__ and error.__traceback__.tb_next  # the hook or the Function that raised
    leaves = [following for following, _ in node.next_functions if _is_leaf(following)]
    hooks = [getattr(hook, "__code__", None) for leaf in leaves for hook in _hooks_of(leaf)]
    if called and called.tb_frame.f_code in hooks:
        return None  # a leaf has no forward op

    doubts = []
    if "CUDA" in message or type(error).__name__ == "AcceleratorError":
        doubts.append("a device may report an error after the op that caused it")
    if called and None in hooks:
        doubts.append("a hook of one of its leaves may have raised")
    if not called and not any(text in message for text in (*_SAVED_TENSOR_ERRORS, node.name())):
        if hooks:
            doubts.append("a hook of one of its leaves may have returned something unfit")
        if any(leaf.variable.grad is not None for leaf in leaves):
            doubts.append("adding its result to the .grad of a leaf may have failed")
    if any(ORIGIN not in other.metadata and not _is_leaf(other) for other in _graph_of(outputs)):
        doubts.append("a part of this graph was built without tracing")
    return doubts


def _is_leaf(node: object) -> bool:
    return type(node).__name__ == "AccumulateGrad"


def _hooks_of(leaf: Any) -> list[object]:
    """Those of the tensor, and those of its node, whose tables only a handle leads to."""
    tensor = leaf.variable
    hooks = [*(tensor._backward_hooks or {}).values(), *(tensor._post_accumulate_grad_hooks or {}).values()]
    for register in (leaf.register_prehook, leaf.register_hook):
        with register(lambda *_: None) as handle:
            table = handle.hooks_dict_ref()
        hooks += table.values()
    return hooks


def _graph_of(outputs: Iterable[Any]) -> Iterator[Any]:
    pending = [output.grad_fn if isinstance(output, torch.Tensor) else output.node for output in outputs]
    seen = set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += [following for following, _ in node.next_functions]
            yield node
