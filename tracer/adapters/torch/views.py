"""Half of a transformer's nodes only reshape. They seldom fail, so they get an origin and no mark."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

from .places import ORIGIN, PLACE, were_made_on_one_thread

_NAMES = "View UnsafeView ReshapeAlias T Transpose Permute Squeeze Unsqueeze Select Slice Expand Alias Clone"
TYPES = frozenset(
    kind
    for name in _NAMES.split()
    for overload in range(3)
    if (kind := getattr(torch._C._functions, f"{name}Backward{overload}", None))
)


def is_unmarked(node: Any) -> bool:
    return type(node) in TYPES and ORIGIN in node.metadata and PLACE not in node.metadata


def run_since(last: Any, graph: Iterable[Any], runs_every_node: bool) -> list[Any]:
    """The views that may have run after the `last` marked node. The engine takes the newest node first."""
    nodes = sorted(graph, key=lambda node: -node._sequence_nr())
    if not were_made_on_one_thread():  # each thread numbers its own
        return [node for node in nodes if is_unmarked(node)]
    views = []
    for node in nodes:
        if node._sequence_nr() >= last._sequence_nr():
            continue
        if is_unmarked(node):
            views.append(node)
        elif runs_every_node and PLACE in node.metadata:
            break
    return views
