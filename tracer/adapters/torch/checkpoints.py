"""A checkpoint runs its block again during backward, under whichever node first needs a saved tensor."""

from __future__ import annotations

from collections.abc import Iterable
from traceback import extract_tb
from types import FrameType
from typing import Any

from ... import Origin, WeakTable, capture
from .places import PLACE, Place

MODULE = "torch.utils.checkpoint"

_places: WeakTable[Place] = WeakTable()  # by the record that PyTorch keeps of a non-reentrant checkpoint


def checkpoint_made(frame: FrameType, _: None) -> None:
    _places[frame.f_locals["self"]] = Place(capture(), frame)


def recomputing(frames: Iterable[FrameType], node: Any) -> tuple[bool, Place | None]:
    """Whether these frames, outermost first, run a block again; and where it was called, if that is known."""
    for frame in frames:
        if frame.f_globals.get("__name__") != MODULE:
            continue
        if frame.f_code.co_name == "unpack_hook" and "frame" in frame.f_code.co_freevars:
            return True, _places.get(frame.f_locals["frame"])
        if frame.f_code.co_qualname == "CheckpointFunction.backward":
            return True, node.metadata.get(PLACE)
    return False, None


def failed_line(error: BaseException, checkpoint: Place) -> Origin:
    """The checkpoint's call, and then the block's frames down to the one that raised."""
    assert error.__traceback__ is not None
    return Origin.from_frames(extract_tb(error.__traceback__.tb_next)).continuing(checkpoint.shown())
