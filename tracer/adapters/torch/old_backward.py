"""A failed backward pass before PyTorch 2.14. No node marks itself, so the failed one is found afterwards."""

from __future__ import annotations

from collections import deque
from types import FrameType
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction

from ... import Origin, attach, capture
from .._kit import frames_of, raise_if_interruption
from . import layers, module_calls, places
from .graphs import CHANGED_IN_PLACE, SECOND_TIME, Request, may_be_late, message_of, saved_names
from .modes import no_torch_function
from .module_calls import Call, calls_by_node, next_number
from .too_old import say_why_there_is_no_line, why_no_line

_MOST_BLOCKS = 4096
_NEVER = 1 << 64

# The numbers of the nodes that were made under `saved_tensors_hooks`, as a checkpoint's are.
_hooked: deque[range] = deque(maxlen=_MOST_BLOCKS)
_open_blocks: dict[int, int] = {}  # the first number, by the id of the context manager


class _LastFreeing:
    """The last pass that did not retain its graph."""

    origin: Origin | None = None
    number = _NEVER  # it can only have freed nodes below this


def stop() -> None:
    """A later trace has missed the passes in between, so it must not call this one the last."""
    _LastFreeing.origin, _LastFreeing.number = None, _NEVER
    module_calls.forget()
    places.forget()


def hooks_entered(frame: FrameType, _: object) -> None:
    _open_blocks.setdefault(id(frame.f_locals["self"]), next_number())


def hooks_left(frame: FrameType, _: object) -> None:
    _hooked.append(range(_open_blocks.pop(id(frame.f_locals["self"]), 0), next_number()))


def backward_ended(frame: FrameType, _: object) -> None:
    if not Request(frame).keeps_graph and torch._C._current_autograd_node() is None:
        _LastFreeing.origin, _LastFreeing.number = capture(), next_number()


def backward_failed(frame: FrameType, error: BaseException) -> None:
    if not isinstance(error, Exception) or may_be_late(error):
        return say_why_there_is_no_line(frame, error)
    request = Request(frame)
    graph = request.graph()
    nodes, is_complete = _failed_nodes(error, graph, request)
    known = calls_by_node(graph) if nodes else {}
    calls = [known.get(node) for node in nodes]
    related = {}
    if SECOND_TIME in message_of(error) and _LastFreeing.origin is not None:
        related["The last backward pass that freed a graph was here:"] = _LastFreeing.origin
    if len(calls) == 1 and calls[0] is not None and is_complete:
        if CHANGED_IN_PLACE in message_of(error):
            related |= _layer_that_overwrote(nodes[0], known)
        _name(error, nodes[0].name(), calls[0], related)
    elif any(calls):
        _list(error, nodes, calls, related)
    else:
        label = nodes[0].name() if len(nodes) == 1 and is_complete else "in a backward pass"
        attach(error, None, label=label, details=why_no_line(), related=related, printed=True)
    return None


def _layer_that_overwrote(saver: Any, calls: dict[Any, Call]) -> dict[str, Origin]:
    """Of all writes, only that of a layer with `inplace=True` has a known line."""
    for node, call in calls.items():
        layer = layers.innermost(call.place)
        if call.is_one_op and layers.works_in_place(layer) and node.next_functions[0][0] is saver:
            made = layers.where_made(layer)
            if made is not None and call is not calls[saver]:
                return {"Its result went into a layer with inplace=True, made here:": made}
    return {}


def _name(error: BaseException, label: str, call: Call, related: dict[str, Origin]) -> None:
    path = call.place.module_path()
    details = {"module": path} if path else {}
    if call.is_one_op:
        attach(error, call.place.shown(), label=label, details=details, related=related)
    else:
        related = {"It was built inside the module's call here:": call.place.shown(), **related}
        attach(error, None, label=label, details=details | why_no_line(), related=related)


def _list(
    error: BaseException, nodes: list[Any], calls: list[Call | None], related: dict[str, Origin]
) -> None:
    paths = places.listed_paths(call.place for call in calls if call)
    attach(
        error,
        [call and call.place.shown() for call in calls],
        label="a backward node",
        labels=[node.name() for node in nodes],
        details={"possible modules": paths} if paths else None,
        related=related,
        advice="PyTorch 2.14 or later shows which node failed.",
        certain=False,
    )


def _failed_nodes(error: Exception, graph: list[Any], request: Request) -> tuple[list[Any], bool]:
    """The candidates in the order in which the engine runs them, and whether there can be no other."""
    called = frames_of(error)[1:2]
    if called:
        function = called[0].f_locals.get("self")
        return [function] if issubclass(type(function), BackwardCFunction) else [], True
    message = message_of(error).partition("\n")[0]
    nodes = sorted(graph, key=lambda node: -node._sequence_nr())
    if CHANGED_IN_PLACE in message:
        nodes = [node for node in nodes if _raises(node, message)]
        # A node that was skipped may hold such a tensor too. Otherwise the first of them stopped the pass.
        return nodes if request.inputs else nodes[:1], True
    if SECOND_TIME in message:
        # The nodes that this pass has freed look the same, but those made since the last pass are not it.
        nodes = [node for node in nodes if node._sequence_nr() < _LastFreeing.number]
        return [node for node in nodes if _raises(node, message)], False
    return [node for node in nodes if f"Function {node.name()} " in message], True


def _raises(node: Any, message: str) -> bool:
    """Whether reading what it saved gives this error."""
    if _may_have_hooks(node._sequence_nr()):
        return False  # reading would run the program's code, and such a tensor's version is never checked
    for name in saved_names(node):
        try:
            with no_torch_function():
                getattr(node, f"_saved_{name}", None)
        except RuntimeError as error:
            raise_if_interruption(error)
            if message_of(error).partition("\n")[0] == message:
                return True
    return False


def _may_have_hooks(number: int) -> bool:
    blocks = list(_hooked)
    if len(blocks) == _MOST_BLOCKS and number < blocks[0].start:
        return True
    return any(number in block for block in blocks) or number >= min(_open_blocks.values(), default=_NEVER)
