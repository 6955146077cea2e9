"""The backward passes that are running on this thread."""

from __future__ import annotations

import threading
from typing import Any

from ... import BoundedTable, Origin, capture
from .places import ORIGIN, Place, place_of

_MOST_DERIVED = 4096


class Elsewhere:
    """Nodes that ran outside their pass: on the engine's own threads, as those on a GPU do, or compiled."""

    count = 0
    last: Place | None = None
    unmarked_passes = 0  # of compiled autograd, which turns the marks off for all threads
    passes_ended = 0  # of those


class Backward:
    __slots__ = (
        "base",
        "derived",
        "has_finished",
        "node",
        "nodes_elsewhere",
        "outer",
        "passes_ended",
        "undo",
    )

    def __init__(self, outer: Backward | None) -> None:
        self.outer = outer
        self.node: Any = None  # the last to start
        self.has_finished = False
        self.base = capture()
        self.nodes_elsewhere = Elsewhere.count
        self.passes_ended = Elsewhere.passes_ended
        self.derived: BoundedTable[tuple[Place, Place | None], tuple[Place, Origin]] | None = None
        self.undo: list[Any] = []  # functions to call as it ends

    def finish(self) -> None:
        """What fails from now on is no node's doing."""
        self.node = None
        self.has_finished = True

    def derive(self, here: Place, running: Any) -> tuple[Place, Origin]:
        """A node that a checkpoint or `create_graph` makes during backward continues the running one."""
        if self.derived is None:
            self.derived = BoundedTable(_MOST_DERIVED)
        parent = place_of(running)
        derived = self.derived.get((here, parent))
        if derived is None:
            place = here.continuing(parent, self.base)
            derived = place, place.origin.continuing(running.metadata.get(ORIGIN))
            self.derived[here, parent] = derived
        return derived


class _Thread(threading.local):
    backward: Backward | None = None


thread = _Thread()
