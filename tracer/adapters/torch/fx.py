"""`torch.fx`: a failing node shows the line that was traced into it."""

from __future__ import annotations

import re
import threading
from types import FrameType
from typing import Any

import torch

from ... import Origin, WeakTable, attach, capture

# These make nodes from something else than the running program, so its stack is not their origin.
_REBUILDERS = (
    "torch._dynamo",
    "torch._inductor",
    "torch._functorch",
    "torch._export",
    "torch.export",
    "torch.fx.passes.split_module",
)
_PASSES_ON = "torch._dynamo.eval_frame"  # once imported, it wraps ordinary symbolic tracing too
_ASSIGNMENT = re.compile(r"\s*(\w+)\s*[:=]")

_origins: WeakTable[Origin | None] = WeakTable()
_found = threading.local()


def node_created(frame: FrameType, node: Any) -> None:
    caller: FrameType | None = frame
    while caller is not None:
        module, function = caller.f_globals.get("__name__") or "", caller.f_code.co_qualname
        if (
            module.startswith(_REBUILDERS) and module != _PASSES_ON
        ) or function == "_deserialize_graph_module":
            return
        # A graph that is transformed, or traced again, passes on the origin of the node that is running.
        if function == "Interpreter.run_node":
            _origins[node] = _origins.get(caller.f_locals["n"])
            return
        if caller.f_code.co_filename.startswith("<eval_with_key>"):
            _origins[node] = _origins.get(_node_at(caller.f_locals.get("self"), caller.f_lineno))
            return
        caller = caller.f_back
    _origins[node] = capture()


def node_copied(frame: FrameType, copy: Any) -> None:
    _origins[copy] = _origins.get(frame.f_locals["node"])


def interpreted_node_failed(frame: FrameType, error: BaseException) -> None:
    _blame(error, frame.f_locals["n"])


def module_failed(frame: FrameType, error: BaseException) -> None:
    module, entry = frame.f_locals["self"], error.__traceback__
    if not isinstance(module, torch.fx.GraphModule):
        return
    generated = getattr(type(module).forward, "__code__", None)
    while entry is not None and entry.tb_frame.f_code is not generated:
        entry = entry.tb_next
    if entry is not None:
        _found.failure = id(error), _node_at(module, entry.tb_lineno)


def graph_module_failed(frame: FrameType, error: BaseException) -> None:
    """By now the traceback is erased. An earlier note would be in what GraphModule prints itself."""
    error_id, node = vars(_found).pop("failure", (None, None))
    if error_id == id(error):
        _blame(error, node)


def _node_at(module: Any, lineno: int) -> Any:
    """By the name that the line assigns, which stays right if the graph was edited and not recompiled."""
    lines = vars(module).get("_code", "").split("\n") if isinstance(module, torch.fx.GraphModule) else []
    found = _ASSIGNMENT.match("".join(lines[lineno - 1 : lineno]))
    return found and next((node for node in module.graph.nodes if node.name == found[1]), None)


def _blame(error: BaseException, node: Any) -> None:
    if origin := _origins.get(node):
        attach(error, origin, label=f"the fx node {node.name}")
