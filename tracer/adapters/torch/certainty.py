"""Whether the last node that marked itself is the one that failed: one without a mark may have run since."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from types import CodeType, FrameType
from typing import Any

import torch

from .nan_check import came_from_a_kernel
from .places import PLACE

_SAVED_TENSOR_ERRORS = ("modified by an inplace operation", "through the graph a second time")
_REDUCER_ERRORS = ("Expected to mark a variable ready", "Your training graph has changed")


def has_no_line_to_blame(node: Any, error: BaseException) -> bool:
    if PLACE not in node.metadata:
        return True
    called = _called_by_the_engine(error)
    if called is None:
        return message_of(error).startswith(_REDUCER_ERRORS)  # DDP's own hook on a leaf
    if called.f_globals.get("__package__") == __package__:
        return True  # the NaN check, or a signal handler in one of the adapter's hooks
    # A leaf has no forward op.
    return _was_given_a_bucket(called) or called.f_code in _code_of_leaf_hooks(node)


def message_of(error: BaseException) -> str:
    return " ".join(text for text in error.args if type(text) is str)  # __str__ is the program's code


def doubts_about(node: Any, error: BaseException, outputs: Iterable[Any]) -> list[str]:
    message = message_of(error)
    was_raised_in_python = _called_by_the_engine(error) is not None
    names_the_node = any(text in message for text in (*_SAVED_TENSOR_ERRORS, node.name()))
    hooks = _code_of_leaf_hooks(node)

    doubts = []
    if "CUDA" in message or type(error).__name__ == "AcceleratorError":
        doubts.append("a device may report an error after the op that caused it")
    if was_raised_in_python and None in hooks:
        doubts.append("a hook of one of its leaves may have raised")
    if not was_raised_in_python and not names_the_node:
        if hooks:
            doubts.append("a hook of one of its leaves may have returned something unfit")
        if any(leaf.variable.grad is not None for leaf in _leaves_of(node)):
            doubts.append("adding its result to the .grad of a leaf may have failed")
    if any(PLACE not in other.metadata and not _is_leaf(other) for other in _graph_of(outputs)):
        doubts.append("a part of this graph was built without tracing")
    return doubts


def _was_given_a_bucket(frame: FrameType) -> bool:
    """Then it is a communication hook, which DDP calls from C++ once a leaf has its gradient."""
    values = list(frame.f_locals.values())
    values += [item for value in values if type(value) is tuple for item in value]
    return any(type(value).__name__ == "GradBucket" for value in values)


def _called_by_the_engine(error: BaseException) -> FrameType | None:
    """The frame of the hook or the Function that raised, or None for an error from C++."""
    entry = error.__traceback__
    if entry is None or entry.tb_next is None or came_from_a_kernel(entry.tb_next):
        return None
    return entry.tb_next.tb_frame


def _is_leaf(node: object) -> bool:
    return type(node) is torch._C._functions.AccumulateGrad


def _leaves_of(node: Any) -> list[Any]:
    return [following for following, _ in node.next_functions if _is_leaf(following)]


def _code_of_leaf_hooks(node: Any) -> list[CodeType | None]:
    """None stands for a hook that is no plain function."""
    return [getattr(hook, "__code__", None) for leaf in _leaves_of(node) for hook in _hooks_of(leaf)]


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
    pending = []
    for output in outputs:
        if isinstance(output, torch.Tensor):
            pending.append(output.grad_fn)
        else:
            pending.append(output.node)  # a GradientEdge
    seen = set()
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            pending += [following for following, _ in node.next_functions]
            yield node
