"""reader(): an op that gives the next item of an iterable each time it runs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ._array import Array
from .graph.nodes import Kernel, Node

_END = object()


class EndOfData(Exception):
    """A reader has no more items. It ends a loop and is no failure, so it gets no note."""

    __module__ = "executor"
    __tracer_control_flow__ = True


def reader(iterable: Iterable[Any]) -> Array:
    """Each run takes one item, which all uses of this Array share. Index it if items are tuples or dicts."""
    items = iter(iterable)

    def read() -> Any:
        item = next(items, _END)
        if item is _END:
            raise EndOfData
        return item

    return Array(Node(Kernel("reader", read)))
