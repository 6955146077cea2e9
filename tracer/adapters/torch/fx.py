"""`torch.fx`: a failing node shows the line that was traced into it."""

from __future__ import annotations

import re
import threading
from types import FrameType
from typing import Any

import torch

from ... import Origin, WeakTable, attach, capture, origin_of, set_origin
from .._kit import callers_of, entries_of

# These make nodes from something else than the running program, so its stack is not their origin.
REBUILDERS = (
    "torch._dynamo",
    "torch._inductor",
    "torch._functorch",
    "torch._export",
    "torch.export",
    "torch.fx.passes.split_module",
)
WRAPS_TRACING = "torch._dynamo.eval_frame"  # once imported, it wraps ordinary symbolic tracing too
_ASSIGNMENT = re.compile(r"\s*(\w+)\s*[:=]")


class _FailedNode(threading.local):
    """GraphModule erases the traceback, so the node is found before that and reported after it."""

    error_id: int | None = None
    node: Any = None


_failure = _FailedNode()
_was_traced: WeakTable[bool] = WeakTable()  # by node; any other may be a pass's stand-in for an op


def node_created(frame: FrameType, node: Any) -> None:
    was_traced = False
    for caller in callers_of(frame.f_back):
        if _rebuilds(caller):
            return
        # A graph that is transformed, or traced again, passes on the origin of the node that is running.
        if caller.f_code is torch.fx.Interpreter.run_node.__code__:
            return _inherit(node, caller.f_locals["n"])
        if is_generated(caller):
            return _inherit(node, _node_at(caller.f_locals["self"], caller.f_lineno))
        was_traced = was_traced or _traces_into(caller, node.graph)
    set_origin(node, capture())
    _was_traced[node] = was_traced


def node_copied(frame: FrameType, copy: Any) -> None:
    source = frame.f_locals["node"]
    _inherit(copy, source)
    if copy.graph is not source.graph and copy.graph.owning_module is not None:
        _was_traced[copy] = False  # a pass splices it into a finished module, as `replace_pattern` does


def _rebuilds(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    if module.startswith(REBUILDERS):
        return module != WRAPS_TRACING
    return frame.f_code.co_name == "_deserialize_graph_module"


def is_generated(frame: FrameType) -> bool:
    """Is this the `forward` that a GraphModule wrote for itself?"""
    if frame.f_code.co_name != "forward" or "__file__" in frame.f_globals:
        return False
    return isinstance(frame.f_locals.get("self"), torch.fx.GraphModule)


def traced_into(frame: FrameType) -> Origin | None:
    """The origin of the line that a generated `forward` is running, if that is certain."""
    node = _node_at(frame.f_locals["self"], frame.f_lineno)
    return origin_of(node) if _was_traced.get(node) else None


def _traces_into(frame: FrameType, graph: Any) -> bool:
    if frame.f_code.co_qualname != "Tracer.trace":
        return False
    return getattr(frame.f_locals.get("self"), "graph", None) is graph


def _inherit(node: Any, source: Any) -> None:
    set_origin(node, origin_of(source))
    _was_traced[node] = bool(_was_traced.get(source))


def interpreted_node_failed(frame: FrameType, error: BaseException) -> None:
    _blame(error, frame.f_locals["n"])


def module_failed(frame: FrameType, error: BaseException) -> None:
    module = frame.f_locals["self"]
    if not isinstance(module, torch.fx.GraphModule):
        return
    generated = getattr(type(module).forward, "__code__", None)
    for entry in entries_of(error):
        if entry.tb_frame.f_code is generated:
            _failure.error_id = id(error)
            _failure.node = _node_at(module, entry.tb_lineno)
            return


def graph_module_failed(frame: FrameType, error: BaseException) -> None:
    """By now the traceback is erased. An earlier note would be in what GraphModule prints itself."""
    error_id, node = _failure.error_id, _failure.node
    _failure.error_id = _failure.node = None
    if error_id == id(error):
        _blame(error, node)


def _node_at(module: Any, lineno: int) -> Any:
    """By the name that the line assigns, which stays right if the graph was edited and not recompiled."""
    lines = vars(module).get("_code", "").split("\n")  # `code` would compile a lazy module
    assignment = _ASSIGNMENT.match("".join(lines[lineno - 1 : lineno]))
    if assignment is None:
        return None
    return next((node for node in module.graph.nodes if node.name == assignment[1]), None)


def _blame(error: BaseException, node: Any) -> None:
    origin = origin_of(node)
    if origin is None:
        return
    label = f"the fx node {node.name}"
    if _was_traced.get(node):
        attach(error, origin, label=label)
    else:
        details = {"why not certain": "the node was not traced, so it may stand for an op of another line"}
        attach(error, origin, label=label, details=details, certain=False)
