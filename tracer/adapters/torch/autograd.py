"""Gives each autograd node its place, and knows which node a backward pass is running.

The engine does not say which node failed, so each node marks itself as it starts. The mark is a tensor
hook: those run before the program's own, and cost half as much as `register_prehook`.
"""

from __future__ import annotations

import sys
from collections import OrderedDict
from types import FrameType
from typing import Any

import torch

from ... import attach, capture
from .._kit import frames_of
from . import checkpoints, hook_stack, nan_check, nan_stops, optimisers, places, views, writes
from .certainty import FailedPass
from .hooks import contain, hide_from_dynamo, raise_fault
from .passes import Backward, Elsewhere, thread
from .places import ORIGIN, PLACE, place_for_hook, place_of, shown

_is_active = False
_marker: Any = None  # a node takes its tensor hooks from a tensor, and all share this one's
_leaf_type = torch._C._functions.AccumulateGrad
_running_node = torch._C._current_autograd_node
_unmarked = views.TYPES
_is_checking = False


def start() -> None:
    global _is_active, _marker
    hide_from_dynamo(_node_created, _node_starts, Backward.finish)
    if _marker is None:
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            _marker = torch.empty(0, device="cpu")
        _marker._backward_hooks = OrderedDict()
    _marker._backward_hooks[0] = _node_starts
    _is_active = True
    hook_thread()


def stop() -> None:
    """The hooks of other threads cannot be reached from here. They stay, idle, until those threads end."""
    global _is_active
    _is_active = False
    _marker._backward_hooks.clear()  # which takes the mark off every node that outlives the trace
    thread.backward = None
    Elsewhere.unmarked_passes = 0
    switch_check(False)
    unhook_thread()
    places.forget_threads()
    optimisers.forget()


def hook_thread(*_: object) -> None:
    hook_stack.add(_node_created)
    nan_check.join_thread()


def unhook_thread(*_: object) -> None:
    hook_stack.remove()
    nan_check.leave_thread()


def switch_check(is_on: bool) -> None:
    """The check names the module of every node, and costs more than any mark."""
    global _unmarked, _is_checking
    _unmarked = frozenset() if is_on else views.TYPES
    _is_checking = is_on
    nan_check.switch(is_on)


def _node_created(node: Any) -> None:
    kind = type(node)
    if kind is _leaf_type or not _is_active:
        return
    try:
        origin, backward = capture(), thread.backward
        if kind in _unmarked and backward is None:
            node.metadata[ORIGIN] = origin
            return
        place = place_for_hook(origin)
        if backward is not None and _running_node() is not None:
            place, origin = backward.derive(place, _running_node())
        node._register_hook_dict(_marker)
        metadata = node.metadata
        metadata[ORIGIN] = origin
        metadata[PLACE] = place
        if place.write is not None:
            writes.note_write(node, place, place.write, sys._getframe(1))
    except Exception as error:
        contain(error)


def tensor_hooked(frame: FrameType, _: None) -> None:
    """With a hook of the program, a view can fail like any node."""
    with torch._C.DisableTorchFunction():
        node = getattr(frame.f_locals["self"], "grad_fn", None)
    if node is not None and views.is_unmarked(node):
        node._register_hook_dict(_marker)
        node.metadata[PLACE] = place_of(node)


def _node_starts(gradient: object) -> None:
    backward, node = thread.backward, _running_node()
    if node is None:
        return  # compiled autograd calls hooks outside the engine
    if backward is None:
        Elsewhere.count += 1
        Elsewhere.last = node.metadata.get(PLACE)
        return
    if backward.node is None:
        torch.autograd.Variable._execution_engine.queue_callback(backward.finish)
    backward.node = node
    if _is_checking:
        nan_check.node_starts(node, backward)


def backward_started(frame: FrameType, _: None) -> None:
    raise_fault()
    backward = thread.backward = Backward(thread.backward)
    if getattr(sys.modules.get("torch._dynamo.compiled_autograd"), "compiled_autograd_enabled", False):
        _step_aside(backward)
    elif _is_checking:
        nan_stops.watch_backward(backward, frame)


def _step_aside(backward: Backward) -> None:
    """Compiled autograd would put the marks in its graph, and refuses to run under a dispatch mode."""
    hooks = _marker._backward_hooks
    hooks.clear()
    Elsewhere.unmarked_passes += 1

    def come_back() -> None:
        Elsewhere.unmarked_passes -= 1
        Elsewhere.passes_ended += 1
        if _is_active and not Elsewhere.unmarked_passes:
            hooks[0] = _node_starts

    backward.undo.append(come_back)
    if nan_check.leave_thread():
        backward.undo.append(nan_check.join_thread)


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
    if Elsewhere.unmarked_passes or backward.passes_ended != Elsewhere.passes_ended:
        return  # its marks were off for a time
    node = backward.node
    if backward.nodes_elsewhere != Elsewhere.count:
        candidates = [Elsewhere.last]
        if node is not None:
            candidates.append(node.metadata.get(PLACE))
        attach(error, [shown(place) for place in candidates], label="a backward node", certain=False)
        return
    if node is None:
        return
    variables = frame.f_locals
    failure = FailedPass(error, node, variables["t_outputs"], runs_every_node=not any(variables["args"][3:4]))
    if failure.has_no_line_to_blame():
        return
    frames = frames_of(error)
    is_recomputing, checkpoint = checkpoints.recomputing(frames, node)
    if not is_recomputing:
        _blame(error, failure)
    elif checkpoint is not None and not any(each.f_code is places.RUNS_BACKWARD for each in frames[1:]):
        attach(error, checkpoints.failed_line(error, checkpoint), label="the recomputation of a checkpoint")


def _blame(error: BaseException, failure: FailedPass) -> None:
    node, uncertainties, candidates = failure.node, failure.uncertainties(), failure.candidates()
    details = {"why not certain": uncertainties[0] if uncertainties else None}
    related = {}
    if len(candidates) == 1:
        details["module"] = node.metadata[PLACE].module_path()
    change = writes.change_behind(node, failure.message)
    if change is not None:
        verb = "was then" if change.is_certain else "may then have been"
        related[f"The tensor {verb} changed in place here:"] = change.place.shown()
        details["changed in module"] = change.place.module_path()
    attach(
        error,
        [shown(place) for place in map(place_of, candidates)],
        label=node.name(),
        labels=[candidate.name() for candidate in candidates],
        details={name: value for name, value in details.items() if value},
        related=related,
        certain=not uncertainties,
    )
