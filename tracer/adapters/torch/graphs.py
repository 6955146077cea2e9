"""Reads an autograd graph, what a backward pass was asked to do, and the errors that it raises."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

import torch

from .._kit import raise_if_interruption
from .modes import no_torch_function

CHANGED_IN_PLACE = "modified by an inplace operation"
SECOND_TIME = "through the graph a second time"
LEAF = torch._C._functions.AccumulateGrad  # the type of a leaf's node
SAVED = "_raw_saved_"
HOW_TO_SETTLE = "To see the op that caused a CUDA error, run again with CUDA_LAUNCH_BLOCKING=1."

_ARGUMENTS = ("grad_tensors", "keep_graph", "create_graph", "inputs")
_FROM_A_DEVICE = ("CUDA error", "cuDNN error")


class Request:
    """The arguments of `_engine_run_backward`."""

    __slots__ = ("accumulates", "creates_graph", "inputs", "keeps_graph", "outputs")

    def __init__(self, frame: FrameType) -> None:
        variables = frame.f_locals
        self.outputs = variables["t_outputs"]
        arguments, keywords = variables["args"], variables["kwargs"]
        if len(arguments) < 4:  # PyTorch itself always gives these by position
            arguments = *arguments, *map(keywords.get, _ARGUMENTS[len(arguments) :])
        self.keeps_graph = arguments[1]
        self.creates_graph = arguments[2]
        self.inputs = arguments[3] or ()  # without any, every node runs
        self.accumulates = keywords.get("accumulate_grad")

    def wants_only_leaves(self) -> bool:
        if not self.inputs:
            return True
        with no_torch_function():
            return all(isinstance(each, torch.Tensor) and each.is_leaf for each in self.inputs)

    def graph(self) -> list[Any]:
        with no_torch_function():
            # An output that is no tensor is a GradientEdge.
            roots = [each.grad_fn if isinstance(each, torch.Tensor) else each.node for each in self.outputs]
        return list(reachable_from(roots))


def reachable_from(roots: Iterable[Any]) -> Iterator[Any]:
    pending, seen = list(roots), set()
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            pending += [following for following, _ in node.next_functions]
            yield node


def node_of(value: Any) -> Any:
    if not issubclass(type(value), torch.Tensor):
        return None
    with no_torch_function():
        try:
            return value.grad_fn
        except RuntimeError as error:  # a view whose base was changed in a way that autograd forbids
            raise_if_interruption(error)
            return None


def saved_names(node: Any) -> list[str]:
    """The names under which this kind of node saves tensors."""
    return [name.removeprefix(SAVED) for name in dir(type(node)) if name.startswith(SAVED)]


def message_of(error: BaseException) -> str:
    return " ".join(text for text in error.args if type(text) is str)  # __str__ is the program's


def may_be_late(error: BaseException) -> bool:
    """A GPU runs its kernels after their calls have returned, so a later op reports their errors."""
    message = message_of(error)
    is_from_a_device = type(error).__name__ == "AcceleratorError" or any(
        words in message for words in _FROM_A_DEVICE
    )
    return is_from_a_device and os.environ.get("CUDA_LAUNCH_BLOCKING") != "1"
