"""The line that computed a tensor, for as long as the tensor has its history."""

from __future__ import annotations

from types import FrameType

from ... import Origin, attach
from . import module_calls
from .graphs import node_of
from .places import place_of, shown


def find_origin(value: object) -> Origin | None:
    node = node_of(value)
    return None if node is None else shown(place_of(node))


def copy_refused(frame: FrameType, error: BaseException) -> None:
    """`deepcopy` takes only leaves. The usual cause is an activation that a module has kept."""
    node = node_of(frame.f_locals["self"])
    if node is None or type(error) is not RuntimeError:
        return
    place, heading = place_of(node), "The tensor that cannot be copied was computed here:"
    if place is None:
        place, heading = module_calls.call_that_returned(node), "The tensor came from the module's call here:"
    if place is not None:
        path = place.module_path()
        attach(
            error,
            None,
            label=f"a copy of a tensor that has a history ({node.name()})",
            details={"module": path} if path else None,
            related={heading: place.shown()},
        )
