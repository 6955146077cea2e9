"""Before 2.14, PyTorch has no hook for new nodes. But it numbers them, so each belongs to a module's call.

A call marks the nodes of its results with the number at which it began. The nodes that lead on from those,
down to that number, were made during the call.
"""

from __future__ import annotations

from collections.abc import Iterable
from types import FrameType
from typing import Any, NamedTuple

import torch

from ... import capture
from .._kit import raise_if_interruption
from .containers import tensors_inside
from .modes import no_torch_function
from .places import Place, place_for_hook

_CALL = "op-tracer call"  # the key in a node's metadata


class Call(NamedTuple):
    first_number: int
    place: Place
    is_one_op: bool  # it is a call of one of PyTorch's own layers, so the program has no line inside it


_first_numbers: dict[int, int] = {}  # by the id of each running call's frame
next_number = torch._C._autograd._get_sequence_nr


def call_started(frame: FrameType, _: None) -> None:
    _first_numbers[id(frame)] = next_number()


def call_returned(frame: FrameType, result: object) -> None:
    first_number = _first_numbers.pop(id(frame), None)
    if first_number is None or first_number == next_number():
        return
    variables = frame.f_locals
    call = Call(first_number, place_for_hook(capture()), _is_one_op(variables))
    for node in _nodes_of(result):
        if node._sequence_nr() >= first_number:
            node.metadata.setdefault(_CALL, []).append(call)  # innermost first


def call_failed(frame: FrameType, _: BaseException) -> None:
    _first_numbers.pop(id(frame), None)


def forget() -> None:
    _first_numbers.clear()


def _is_one_op(variables: Any) -> bool:
    home = getattr(variables["forward_call"], "__module__", None) or ""
    has_hooks = "inner" in variables  # the function that runs them
    return home.startswith("torch.nn.") and not has_hooks and not variables["self"]._modules


def _nodes_of(result: object) -> list[Any]:
    """A later write into a view replaces its node, but leaves that of its base in the graph."""
    try:
        with no_torch_function():
            tensors = [each for tensor in tensors_inside(result) for each in (tensor, tensor._base)]
            return [each.grad_fn for each in tensors if each is not None and each.grad_fn is not None]
    except RuntimeError as error:  # a view whose base was changed in a way that autograd forbids
        raise_if_interruption(error)
        return []


def call_that_returned(node: Any) -> Place | None:
    calls: list[Call] = node.metadata.get(_CALL, [])
    return calls[0].place if calls else None


def calls_by_node(graph: Iterable[Any]) -> dict[Any, Call]:
    """The innermost call that each node is known to have been made in."""
    marks = [(node, call) for node in graph for call in node.metadata.get(_CALL, ())]
    marks.sort(key=lambda mark: mark[0]._sequence_nr() - mark[1].first_number)
    calls: dict[Any, Call] = {}
    for last, call in marks:
        pending, seen = [last], {last}
        for node in pending:
            calls.setdefault(node, call)
            for earlier, _ in node.next_functions:
                if earlier is None or earlier in seen:
                    continue
                if call.first_number <= earlier._sequence_nr() < node._sequence_nr():
                    seen.add(earlier)
                    pending.append(earlier)
    return calls
