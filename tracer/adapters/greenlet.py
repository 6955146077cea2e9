"""A greenlet's frames do not lead to its caller's, as under SQLAlchemy's async API. Its parent has those."""

from __future__ import annotations

from types import FrameType

from greenlet import getcurrent

from .. import Adapter

# Their greenlets are children of a hub, which called nothing.
_SCHEDULERS = ("gevent", "eventlet")


def _frame_of_the_parent() -> FrameType | None:
    current = getcurrent()
    if current.parent is None:
        return None
    if any(
        kind.__module__.startswith(_SCHEDULERS) for kind in (*type(current).__mro__, type(current.parent))
    ):
        return None
    frame: FrameType | None = current.parent.gr_frame
    return frame


# Before 3.0.2 the frames of a suspended greenlet lead into a stack that has been copied away.
ADAPTER = Adapter("greenlet", [], packages="greenlet", oldest="3.0.2", continues=_frame_of_the_parent)
