"""What the adapters for resources need of the core."""

from __future__ import annotations

from types import FrameType

from ..._capture.core import core
from ..._compat import FINALISER_ERRORS_NAME_THEIR_OBJECT, WAITS_FOR_THREADS
from ..._outputs import at_exit, unclosed
from ..._probes.pending import thread_starts
from ..._probes.printers import unraisable
from . import frames_of

__all__ = [
    "FINALISER_ERRORS_NAME_THEIR_OBJECT",
    "WAITS_FOR_THREADS",
    "at_exit",
    "label_for_closed",
    "record_audited_openings",
    "record_opening",
    "text_for_finaliser",
    "thread_starts",
    "unclosed",
    "unraisable",
]


def record_audited_openings(is_wanted: bool) -> None:
    """Those of files, sockets and sqlite connections."""
    core.record_audited_openings(is_wanted)
    if not is_wanted:
        core.openings.clear()  # from now on, new resources take these addresses unseen
        core.openings_by_name.clear()


def record_opening(resource: object, heading: str) -> None:
    """As `Place.opened_at` does, but from a handler, which may pick among objects."""
    core.keep_opening(resource, (core.capture(), heading, id(type(resource))))


def label_for_closed(noun: str, frame: FrameType, error: BaseException, lost: str) -> str | None:
    """For an error that leaves this method of a closed client. None if closing has nothing to do with it.

    The method itself refuses a new request. One that was under way fails further down, with an error of
    the class named `lost`.
    """
    if type(error) is RuntimeError and frames_of(error)[-1:] == [frame]:
        return f"the use of a closed {noun}"
    if any(kind.__name__ == lost for kind in type(error).__mro__):
        return f"a request that was under way as its {noun} was closed"
    return None


def text_for_finaliser(frame: FrameType) -> str | None:
    """Where the object was opened whose `__del__` has called this frame."""
    opening = unclosed.opening_of(unclosed.being_finalised(frame))
    return None if opening is None else opening.text()
