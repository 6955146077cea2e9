"""Gives each autograd node its place, and knows which node a backward pass is running.

The engine does not say which node failed, so each node marks itself as it starts. The mark is a tensor
hook: those run before the program's own, and cost half as much as `register_prehook`.
"""

from __future__ import annotations

import sys
import threading
from collections import OrderedDict
from traceback import walk_tb
from types import FrameType
from typing import Any

import torch

from ... import attach, capture
from . import checkpoints, nan_check, places, writes
from .certainty import doubts_about, has_no_line_to_blame, message_of
from .hooks import contain, hide_from_dynamo, raise_fault
from .passes import Backward, Elsewhere, thread
from .places import ORIGIN, PLACE, place_for_hook


class _Hooked(threading.local):
    is_on = False


_hooked = _Hooked()
_is_active = False
_marker: Any = None  # a node takes its tensor hooks from a tensor, and all share this one's
_leaf_type: type | None = None


def start() -> None:
    global _is_active, _marker, _leaf_type
    hide_from_dynamo(_node_created, _node_starts, Backward.finish)
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        _marker = torch.empty(0, device="cpu")
    _marker._backward_hooks = OrderedDict({0: _node_starts})
    _leaf_type = torch._C._functions.AccumulateGrad
    _is_active = True
    hook_thread()


def stop() -> None:
    """The hooks of other threads cannot be reached from here. They stay, idle, until those threads end."""
    global _is_active
    _is_active = False
    thread.backward = None
    nan_check.switch(False)
    unhook_thread()
    places.forget()
    writes.forget()


def hook_thread(*_: object) -> None:
    if not _hooked.is_on:
        torch.autograd.graph.node_creation_hook(_node_created).__enter__()
        _hooked.is_on = True
    nan_check.join_thread()


def unhook_thread(*_: object) -> None:
    if _hooked.is_on:
        torch.autograd.graph.node_creation_hook(_node_created).__exit__()
        _hooked.is_on = False
    nan_check.leave_thread()


def _node_created(node: Any) -> None:
    if type(node) is _leaf_type or not _is_active:
        return
    try:
        origin = capture()
        place = place_for_hook(origin)
        backward = thread.backward
        if backward is not None and backward.node is not None:
            place, origin = backward.derive(place)
        node._register_hook_dict(_marker)
        metadata = node.metadata
        metadata[ORIGIN] = origin
        metadata[PLACE] = place
        if place.write is not None:
            writes.note_write(node, place, place.write, sys._getframe(1))
    except Exception as error:
        contain(error)


def _node_starts(gradient: object) -> None:
    backward, node = thread.backward, torch._C._current_autograd_node()
    if node is None:
        return  # compiled autograd calls hooks outside the engine
    if backward is None:
        Elsewhere.count += 1
        Elsewhere.last = node.metadata.get(PLACE)
        return
    if backward.node is None:
        torch.autograd.Variable._execution_engine.queue_callback(backward.finish)
    backward.node = node


def backward_started(frame: FrameType, _: None) -> None:
    raise_fault()
    thread.backward = Backward(thread.backward)
    nan_check.watch_backward(thread.backward, frame)


def backward_ended(frame: FrameType, _: object) -> None:
    backward = thread.backward
    if backward is not None:
        thread.backward = backward.outer
        for undo in backward.undo:
            undo()


def backward_failed(frame: FrameType, error: BaseException) -> None:
    backward = thread.backward
    backward_ended(frame, None)
    if backward is None or backward.has_finished:
        return
    node = backward.node
    if backward.nodes_elsewhere != Elsewhere.count:
        suspects = [Elsewhere.last]
        if node is not None:
            suspects.append(node.metadata.get(PLACE))
        attach(error, [place and place.shown() for place in suspects], label="a backward node", certain=False)
        return
    if node is None or has_no_line_to_blame(node, error):
        return
    frames = [each for each, _ in walk_tb(error.__traceback__)]
    is_recomputing, checkpoint = checkpoints.recomputing(frames, node)
    if not is_recomputing:
        _blame(node, error, frame.f_locals["t_outputs"])
    elif checkpoint is not None:
        attach(error, checkpoints.failed_line(error, checkpoint), label="the recomputation of a checkpoint")


def _blame(node: Any, error: BaseException, outputs: Any) -> None:
    place = node.metadata[PLACE]
    doubts = doubts_about(node, error, outputs)
    details = {"module": place.module_path(), "why not certain": doubts[0] if doubts else None}
    related = {}
    change = writes.change_behind(node, message_of(error))
    if change is not None:
        verb = "was then" if change.is_certain else "may then have been"
        related[f"The tensor {verb} changed in place here:"] = change.place.shown()
        details["changed in module"] = change.place.module_path()
    details = {name: value for name, value in details.items() if value}
    attach(error, place.shown(), label=node.name(), details=details, related=related, certain=not doubts)
