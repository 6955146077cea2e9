"""The real time, read so that a program's fake clock does not notice.

A fake clock may step at each read, as freezegun's `auto_tick_seconds` and a mock's `side_effect` do. So a
read by the tracer would change what the program reads next.
"""

from __future__ import annotations

import sys
import time
from functools import partial

from ._compat import namespace_of


class _Real:
    """Bound at import, and kept in a class, since freezegun also replaces the copies in modules' globals."""

    sleep = staticmethod(time.sleep)
    if sys.platform == "win32":
        wall = staticmethod(time.time)
        steady = staticmethod(time.monotonic)
    else:
        # freezegun leaves this function alone, so it is real even if the clock is frozen during our import.
        wall = staticmethod(partial(time.clock_gettime, time.CLOCK_REALTIME))
        steady = staticmethod(partial(time.clock_gettime, time.CLOCK_MONOTONIC))


def now() -> float:
    """Seconds since the epoch."""
    # time-machine changes the C functions themselves, and offers this way past it.
    hatch = namespace_of(sys.modules.get("time_machine")).get("escape_hatch")
    if hatch is not None and hatch.is_travelling():
        return float(hatch.time.time())
    return _Real.wall()


def monotonic() -> float:
    return _Real.steady()


def sleep(seconds: float) -> None:
    _Real.sleep(seconds)
