"""Gives each autograd node its place, and knows which node a backward pass is running.

The engine does not say which node failed, so each node marks itself as it starts. The mark is a tensor
hook: those run before the program's own, and cost half as much as `register_prehook`.
"""

from __future__ import annotations

import sys
from collections import OrderedDict
from threading import get_ident
from types import FrameType
from typing import Any

import torch

from ... import attach, capture
from .._kit import frames_of
from . import checkpoints, hook_stack, layers, nan_check, nan_stops, optimisers, passes, places, views, writes
from .certainty import FailedPass
from .dynamo import hide_from_dynamo
from .graphs import HOW_TO_SETTLE, LEAF, SECOND_TIME, Request, node_of
from .hooks import contain, raise_fault
from .passes import Backward, Compiled
from .places import ORIGIN, PLACE, place_for_hook, place_of, shown

_CALLING_THREAD = 0  # in place of its id, which takes time to get

_is_active = False
_marker: Any = None  # a node takes its tensor hooks from a tensor, and all share this one's
_running_node = torch._C._current_autograd_node
_call_at_the_end = torch.autograd.Variable._execution_engine.queue_callback
_running_passes = passes.running
_pass_in_context = passes.in_context.get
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
    passes.forget()
    switch_check(False)
    unhook_thread()
    places.forget()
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
    if kind is LEAF or not _is_active:
        return
    try:
        origin = capture()
        if _running_passes and _running_node() is not None and (backward := passes.current()):
            place, origin = backward.derive(place_for_hook(origin), _running_node())
            if backward.request.creates_graph:
                places.note_thread()  # its nodes join those of the forward pass
        elif kind in _unmarked:
            node.metadata[ORIGIN] = origin
            return
        else:
            place = place_for_hook(origin)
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
    node = node_of(frame.f_locals["self"])
    if node is not None and views.is_unmarked(node):
        node._register_hook_dict(_marker)
        node.metadata[PLACE] = place_of(node)


def _node_starts(gradient: object) -> None:
    backward, node = _pass_in_context(), _running_node()
    thread = _CALLING_THREAD
    if backward is None or backward.is_nested:
        backward, thread = passes.current(), get_ident()
    if backward is None or node is None:  # compiled autograd calls hooks outside the engine
        return
    if not backward.last_nodes:
        _call_at_the_end(backward.finish)
    backward.last_nodes[thread] = node
    if backward.stamp_key is not None:
        node.metadata.setdefault(backward.stamp_key, backward.stamp)
    if _is_checking:
        nan_check.node_starts(node, backward)


def backward_started(frame: FrameType, _: None) -> None:
    raise_fault()
    if _running_passes:
        nodes_may_follow()
    backward = Backward(frame)
    compiler = sys.modules.get("torch._dynamo.compiled_autograd")
    if compiler is not None and getattr(compiler, "compiled_autograd_enabled", False):
        _step_aside(backward)
    elif _is_checking:
        nan_stops.watch_backward(backward)
    # The engine copies the hook for new nodes three times for each node that it runs, which is a quarter
    # of our cost. Most passes make no node, so they run without it until `nodes_may_follow`.
    if not (backward.request.creates_graph or backward.is_nested):
        backward.undo.append(hook_stack.resume)
        backward.lacks_the_hook = hook_stack.suspend()


def nodes_may_follow(*_: object) -> None:
    """Gives the running node the hook for new nodes. The engine takes it away again as that node ends."""
    node = _running_node() if _running_passes else None
    if node is not None and (backward := passes.current()) and backward.needs_the_hook_for(node):
        torch._C._autograd._push_node_creation_hook(_node_created)


def _step_aside(backward: Backward) -> None:
    """Compiled autograd would put the marks in its graph, and refuses to run under a dispatch mode."""
    hooks = _marker._backward_hooks
    hooks.clear()
    Compiled.running += 1

    def come_back() -> None:
        Compiled.running -= 1
        Compiled.ended += 1
        if _is_active and not Compiled.running:
            hooks[0] = _node_starts

    backward.undo.append(come_back)
    if nan_check.leave_thread():
        backward.undo.append(nan_check.join_thread)


def backward_ended(frame: FrameType, _: object) -> None:
    backward = passes.begun_by(frame)
    if backward is not None:
        backward.end()


def backward_failed(frame: FrameType, error: BaseException) -> None:
    backward = passes.begun_by(frame)
    if backward is None:
        return
    last_nodes = list(backward.last_nodes.values())
    backward.end()
    if backward.has_finished or not last_nodes:
        return
    if Compiled.running or backward.compiled_before != Compiled.ended:
        return  # its marks were off for a time
    failure = FailedPass(error, last_nodes, Request(frame))
    if failure.has_no_line_to_blame():
        return
    frames = frames_of(error)
    is_recomputing, checkpoint = checkpoints.recomputing(frames, failure.node)
    if not is_recomputing:
        _blame(error, failure, backward)
    elif checkpoint is not None and not any(each.f_code is places.RUNS_BACKWARD for each in frames[1:]):
        attach(error, checkpoints.failed_line(error, checkpoint), label="the recomputation of a checkpoint")


def _blame(error: BaseException, failure: FailedPass, backward: Backward) -> None:
    node, uncertainties, candidates = failure.node, failure.uncertainties(), failure.candidates()
    details = {"why not certain": uncertainties[0] if uncertainties else None}
    freed_by = backward.who_freed(node)
    related = freed_by if SECOND_TIME in failure.message and len(candidates) == 1 else {}
    if len(candidates) == 1:
        details["module"] = node.metadata[PLACE].module_path()
    change = writes.change_behind(node, failure.message)
    if change is not None:
        verb = "was then" if change.is_certain else "may then have been"
        related[f"The tensor {verb} changed in place here:"] = change.place.shown()
        details["changed in module"] = change.place.module_path()
        writer = layers.innermost(change.place)
        if layers.works_in_place(writer) and (made := layers.where_made(writer)) is not None:
            related["That layer, which has inplace=True, was made here:"] = made
    attach(
        error,
        [shown(place_of(candidate)) for candidate in candidates],
        label=node.name(),
        labels=[candidate.name() for candidate in candidates],
        details={name: value for name, value in details.items() if value},
        related=related,
        advice=HOW_TO_SETTLE if failure.may_be_late else None,
        certain=not uncertainties,
    )
