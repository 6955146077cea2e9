"""Gives each autograd node its origin, and knows which node a backward pass is running.

The engine does not say which node failed, so each node marks itself as it starts. The mark is a tensor
hook: those run before the program's own, and cost half as much as `register_prehook`.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from types import FrameType
from typing import Any, NamedTuple

import torch

from ... import BoundedTable, Origin, attach, capture, options
from .certainty import ORIGIN, doubts_about, has_no_line_to_blame
from .interruptions import is_the_programs
from .non_finite import check_gradients

_MOST_DERIVED = 4096


class _Derived(NamedTuple):
    origin: Origin
    sources: tuple[Origin, Origin]  # held, since their ids are the key


class _Backward:
    __slots__ = ("base", "derived", "has_finished", "node", "nodes_elsewhere", "outer")

    def __init__(self, outer: _Backward | None) -> None:
        self.outer = outer
        self.node: Any = None  # the last to start
        self.has_finished = False
        self.base = capture()
        self.nodes_elsewhere = _Elsewhere.count
        self.derived: BoundedTable[tuple[int, int], _Derived] = BoundedTable(_MOST_DERIVED)

    def finish(self) -> None:
        """What fails from now on is no node's doing."""
        self.node = None
        self.has_finished = True


class _Thread(threading.local):
    backward: _Backward | None = None
    is_hooked = False


class _Elsewhere:
    """Nodes that ran on the engine's own threads, as those on a GPU do."""

    count = 0
    last: Origin | None = None


_thread = _Thread()
_is_active = False
_fault: Exception | None = None  # of a hook, until a probe can raise it
_marker: Any = None  # a node takes its tensor hooks from a tensor, and all share this one's
_leaf_type: type | None = None


def start() -> None:
    global _is_active, _marker, _leaf_type
    _marker = torch.empty(0, device="cpu")
    _marker._backward_hooks = OrderedDict({0: _node_starts})
    _leaf_type = torch._C._functions.AccumulateGrad
    _is_active = True
    hook_thread()


def stop() -> None:
    """The hooks of other threads cannot be reached from here. They stay, idle, until those threads end."""
    global _is_active
    _is_active = False
    _thread.backward = None
    unhook_thread()


def hook_thread(*_: object) -> None:
    if not _thread.is_hooked:
        torch.autograd.graph.node_creation_hook(_node_created).__enter__()
        _thread.is_hooked = True


def unhook_thread(*_: object) -> None:
    if _thread.is_hooked:
        torch.autograd.graph.node_creation_hook(_node_created).__exit__()
        _thread.is_hooked = False


def _node_created(node: Any) -> None:
    global _fault
    if not _is_active or type(node) is _leaf_type:
        return
    try:
        backward = _thread.backward
        if backward is None or backward.node is None:
            origin = capture()
        else:
            origin = _derived_origin(backward)
        node._register_hook_dict(_marker)
        node.metadata[ORIGIN] = origin
        if options().check_nan_inf:
            check_gradients(node, origin)
    except Exception as error:  # PyTorch would raise it from the program's op
        if is_the_programs(error):
            raise
        if not isinstance(error, RecursionError):  # the program is at its limit, which is no fault
            _fault = error.with_traceback(None)


def _derived_origin(backward: _Backward) -> Origin:
    """A node that is made during backward, by a checkpoint or `create_graph`, continues the running one."""
    here, parent = capture(), backward.node.metadata.get(ORIGIN)
    key = id(here), id(parent)
    derived = backward.derived.get(key)
    if derived is None:
        derived = _Derived(here.relative_to(backward.base).continuing(parent), sources=(here, parent))
        backward.derived[key] = derived
    return derived.origin


def _node_starts(gradient: object) -> None:
    backward, node = _thread.backward, torch._C._current_autograd_node()
    if node is None:
        return  # compiled autograd calls hooks outside the engine
    if backward is None:
        _Elsewhere.count += 1
        _Elsewhere.last = node.metadata.get(ORIGIN)
        return
    if backward.node is None:
        torch.autograd.Variable._execution_engine.queue_callback(backward.finish)
    backward.node = node


def backward_started(frame: FrameType, _: None) -> None:
    global _fault
    if _fault is not None:
        fault, _fault = _fault, None
        raise fault  # from a probe, where the tracer contains it and turns the adapter off
    _thread.backward = _Backward(_thread.backward)


def backward_ended(frame: FrameType, _: object) -> None:
    if _thread.backward is not None:
        _thread.backward = _thread.backward.outer


def backward_failed(frame: FrameType, error: BaseException) -> None:
    backward = _thread.backward
    backward_ended(frame, None)
    if backward is None or backward.has_finished:
        return
    node = backward.node
    if backward.nodes_elsewhere != _Elsewhere.count:
        origins = [_Elsewhere.last]
        if node is not None:
            origins.append(node.metadata.get(ORIGIN))
        attach(error, origins, label="a backward node", certain=False)
        return
    if node is None or has_no_line_to_blame(node, error):
        return
    doubts = doubts_about(node, error, frame.f_locals["t_outputs"])
    details = {}
    if doubts:
        details["why not certain"] = doubts[0]
    attach(error, node.metadata[ORIGIN], label=node.name(), details=details, certain=not doubts)
