"""`gevent.spawn`. Its greenlets are compiled, so gevent's own hook tells when one starts."""

from __future__ import annotations

import threading  # noqa: F401  (first, or `_kit.jobs` would wake that adapter while it is half loaded)
from types import FrameType

from gevent import Greenlet, getcurrent

from .. import Adapter, Origin, Probe, WeakTable, capture, origin_of, owner_of, set_origin
from ._kit.jobs import blame, first_of_the_program

_REMARK = Origin.from_frames([{"remark": "in a greenlet spawned here"}])
_continued: WeakTable[Origin] = WeakTable()


def _spawned(greenlet: object) -> None:
    set_origin(greenlet, capture())


def _spawner() -> Origin | None:
    current = getcurrent()
    known = _continued.get(current)
    if known is None:
        origin = origin_of(current)
        if origin is None or owner_of(origin) != "program":
            return None
        known = _continued[current] = _REMARK.continuing(origin)
    return known


def _error_reported(frame: FrameType, _: None) -> None:
    greenlet, error = frame.f_locals["context"], frame.f_locals["value"]
    if isinstance(greenlet, Greenlet) and isinstance(error, BaseException):
        name = first_of_the_program(error)
        blame(error, greenlet, f"the greenlet {name}" if name else "a greenlet")


ADAPTER = Adapter(
    "gevent",
    [Probe("gevent.hub:Hub.handle_error", on_start=_error_reported, reads="context, value")],
    packages="gevent",
    oldest="24.2",
    control_flow=["GreenletExit"],
    own_work=["gevent.baseserver", "gevent.hub", "gevent.threadpool"],
    start=lambda: Greenlet.add_spawn_callback(_spawned),
    stop=lambda: Greenlet.remove_spawn_callback(_spawned),
    continues=_spawner,
)
