"""The backward passes that are running, and which of them a node belongs to.

The engine runs the nodes of a GPU on a thread of its own. It hands that thread the caller's context
variables, so a pass is kept in one of those.
"""

from __future__ import annotations

from contextvars import ContextVar
from threading import get_ident
from types import FrameType
from typing import Any

import torch

from ... import BoundedTable, Origin, capture
from .graphs import Request
from .places import ORIGIN, Place, place_of

# Keys in a node's metadata, for the first pass that did this to what it saved.
FREED = "op-tracer freed"
MAYBE_FREED = "op-tracer maybe freed"

_MOST_DERIVED = 4096


class Compiled:
    """Passes of compiled autograd, which turn the marks off for all threads."""

    running = 0
    ended = 0


class Backward:
    def __init__(self, frame: FrameType) -> None:
        self.frame_id = id(frame)
        self.request = request = Request(frame)
        self.is_nested = torch._C._current_autograd_node() is not None
        self.base = capture()
        self.last_nodes: dict[int, Any] = {}  # the last to start on each thread
        self.has_finished = False
        self.compiled_before = Compiled.ended
        self.lacks_the_hook = False  # for new nodes
        self.given_the_hook: dict[int, Any] = {}  # the node that has it all the same, on each thread
        self.derived: BoundedTable[tuple[Place, Place | None], tuple[Place, Origin]] | None = None
        self.undo: list[Any] = []  # functions to call as it ends
        # The passes of a loop have one origin, so each stamps its nodes with a list of its own.
        self.stamp = [self.base]
        self.stamp_key = None
        if not request.keeps_graph:
            # The node of a tensor whose gradient is asked for starts, but need not run.
            self.stamp_key = FREED if request.wants_only_leaves() else MAYBE_FREED
        self._token = in_context.set(self)
        running.add(self)

    def finish(self) -> None:
        """What fails from now on is no node's doing."""
        self.has_finished = True

    def end(self) -> None:
        running.discard(self)
        in_context.reset(self._token)
        for undo in self.undo:
            undo()
        self.drop_the_graph()

    def drop_the_graph(self) -> None:
        """A task that a hook made has a copy of the context, and so keeps this object."""
        self.last_nodes, self.given_the_hook, self.undo = {}, {}, []
        self.request.outputs = self.request.inputs = ()

    def needs_the_hook_for(self, node: Any) -> bool:
        if not self.lacks_the_hook or self.given_the_hook.get(get_ident()) is node:
            return False
        self.given_the_hook[get_ident()] = node
        return True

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

    def who_freed(self, node: Any) -> dict[str, Origin]:
        """The earlier pass, as a related place. This one failed in the node, so its own stamp comes off."""
        metadata = node.metadata
        if metadata.get(self.stamp_key) is self.stamp:
            del metadata[self.stamp_key]
        for key, verb in ((FREED, "were"), (MAYBE_FREED, "may have been")):
            if key in metadata:
                return {f"Its saved tensors {verb} freed by the backward pass here:": metadata[key][0]}
        return {}


running: set[Backward] = set()
in_context: ContextVar[Backward | None] = ContextVar("op-tracer backward", default=None)


def current() -> Backward | None:
    """That of the running node. A thread that waits for a nested pass also runs nodes of other passes."""
    backward = in_context.get()
    if (backward is None or backward.is_nested) and torch._C._is_key_in_tls("context"):
        return torch._C._get_obj_in_tls("context").get(in_context, backward)  # type: ignore[no-any-return]
    return backward


def begun_by(frame: FrameType) -> Backward | None:
    backward = in_context.get()
    return backward if backward in running and backward.frame_id == id(frame) else None


def forget() -> None:
    for backward in list(running):
        backward.lacks_the_hook = False
        backward.drop_the_graph()
    running.clear()
    Compiled.running = 0
