"""What the adapters for resources need of the core."""

from __future__ import annotations

from types import FrameType

from ..._capture.core import core
from ..._compat import WAITS_FOR_THREADS
from ..._outputs import at_exit, unclosed
from ..._probes.printers import unraisable

__all__ = [
    "WAITS_FOR_THREADS",
    "at_exit",
    "record_audited_openings",
    "record_opening",
    "text_for_finaliser",
    "unclosed",
    "unraisable",
]


def record_audited_openings(is_wanted: bool) -> None:
    """Those of files, sockets and sqlite connections."""
    core.record_audited_openings(is_wanted)
    if not is_wanted:
        core.openings.clear()  # from now on, new resources take these addresses unseen


def record_opening(resource: object, heading: str) -> None:
    """As `Place.opened_at` does, but from a handler, which may pick among objects."""
    core.keep_opening(resource, (core.capture(), heading, id(type(resource))))


def text_for_finaliser(frame: FrameType) -> str | None:
    """Where the object was opened whose `__del__` has called this frame."""
    opening = unclosed.opening_of(unclosed.being_finalised(frame))
    return None if opening is None else opening.text()
