"""What the executor needs of an Array. `Array` adds NumPy's surface, for which it needs the executor."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

import tracer

from .nodes import Node
from .trees import Structure, flatten


class Handle:
    """The program's hold on a node. Every handle is an Array."""

    __slots__ = ("__weakref__", "_node", "_plans")

    def __init__(self, node: Node) -> None:
        self._node = node
        self._plans: Any = None

    @property
    def __tracer_origin__(self) -> tracer.Origin | None:
        return tracer.origin_of(self._node)


def is_deferred(value: object) -> bool:
    return isinstance(value, Handle)


def is_array(value: object) -> bool:
    return isinstance(value, Handle | np.ndarray)


def nodes_of(values: Iterable[Any]) -> list[Any]:
    return [value._node if isinstance(value, Handle) else value for value in values]


def output_nodes(outputs: Any, taker: str) -> tuple[list[Node], Structure]:
    """The nodes of the Arrays that the function `taker` was given, and their containers."""
    handles: list[Handle] = []
    structure = flatten(outputs, is_deferred, handles)
    if not handles:
        raise TypeError(
            f"{taker} takes an Array, or a list, tuple or dict of them, not {type(outputs).__name__}"
        )
    return nodes_of(handles), structure
