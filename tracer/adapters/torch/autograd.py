"""Gives each autograd node its origin, and knows which node a backward pass is running.

The engine does not say which node failed, so each node marks itself as it starts. The mark is a tensor
hook: those run before the program's own, and cost half as much as `register_prehook`.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from types import FrameType
from typing import Any

import torch

from ... import Origin, attach, capture, options
from .certainty import ORIGIN, doubts_about
from .non_finite import check_gradients

_current_node = torch._C._current_autograd_node
_AccumulateGrad = torch._C._functions.AccumulateGrad


class _Backward:
    __slots__ = ("base", "derived", "elsewhere", "node", "outer")

    def __init__(self, outer: _Backward | None) -> None:
        self.outer = outer
        self.node: Any = None  # the last to start
        self.base = capture()
        self.elsewhere = _Elsewhere.count
        self.derived: dict[tuple[int, int], tuple[Origin, Origin]] = {}

    def finish(self) -> None:
        self.node = False  # what fails from now on is no node's doing


class _Thread(threading.local):
    backward: _Backward | None = None
    hooked = False


class _Elsewhere:
    """Nodes that ran on the engine's own threads, as those on a GPU do."""

    count = 0
    last: Origin | None = None


_thread = _Thread()
_active = False
_faults: list[Exception] = []


def _node_starts(gradient: object) -> None:
    backward, node = _thread.backward, _current_node()
    if node is None:
        return  # compiled autograd calls hooks outside the engine
    if backward is None:
        _Elsewhere.count += 1
        _Elsewhere.last = node.metadata.get(ORIGIN)
        return
    if backward.node is None:
        torch.autograd.Variable._execution_engine.queue_callback(backward.finish)
    backward.node = node


# A node takes its tensor hooks from a tensor. All share this one's.
_marker = torch.empty(0, device="cpu")
_marker._backward_hooks = OrderedDict({0: _node_starts})


def _node_created(node: Any) -> None:
    if not _active or type(node) is _AccumulateGrad:
        return
    try:
        backward = _thread.backward
        origin = _derived_origin(backward) if backward and backward.node else capture()
        node._register_hook_dict(_marker)
        node.metadata[ORIGIN] = origin
        if options().check_nan_inf:
            check_gradients(node, origin)
    except Exception as error:  # PyTorch would raise it from the program's op
        _faults.append(error.with_traceback(None))
        del _faults[1:]


def _derived_origin(backward: _Backward) -> Origin:
    """A node that is made during backward, by a checkpoint or `create_graph`, continues the running one."""
    here, parent = capture(), backward.node.metadata[ORIGIN]
    key = id(here), id(parent)
    if key not in backward.derived:
        backward.derived[key] = here, here.relative_to(backward.base).continuing(parent)
    return backward.derived[key][1]


def start() -> None:
    global _active
    _active = True
    hook_thread()


def stop() -> None:
    """The hooks of other threads cannot be reached from here. They stay, idle, until those threads end."""
    global _active
    _active = False
    _thread.backward = None
    unhook_thread()


def hook_thread(*_: object) -> None:
    if not _thread.hooked:
        torch.autograd.graph.node_creation_hook(_node_created).__enter__()
        _thread.hooked = True


def unhook_thread(*_: object) -> None:
    if _thread.hooked:
        torch.autograd.graph.node_creation_hook(_node_created).__exit__()
        _thread.hooked = False


def backward_started(frame: FrameType, _: None) -> None:
    if _faults:
        raise _faults.pop()  # from a probe, where the tracer contains it and turns the adapter off
    _thread.backward = _Backward(_thread.backward)


def backward_ended(frame: FrameType, _: object) -> None:
    _thread.backward = _thread.backward and _thread.backward.outer


def backward_failed(frame: FrameType, error: BaseException) -> None:
    backward = _thread.backward
    backward_ended(frame, None)
    if backward is None or backward.node is False:
        return
    node = backward.node
    if backward.elsewhere != _Elsewhere.count:
        origins = [_Elsewhere.last, *([node.metadata[ORIGIN]] if node else [])]
        attach(error, origins, label="a backward node", certain=False)
    elif node and (doubts := doubts_about(node, error, frame.f_locals["t_outputs"])) is not None:
        details = {"why not certain": doubts[0]} if doubts else None
        attach(error, node.metadata[ORIGIN], label=node.name(), details=details, certain=not doubts)
