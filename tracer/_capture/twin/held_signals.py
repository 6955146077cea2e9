"""Puts signals off for one call. A signal that another thread receives still gets through."""

from __future__ import annotations

from ..._compat import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def call_with_signals_held[Given, Result](
    numbers: bytes, function: Callable[[Given], Result], argument: Given
) -> Result:
    if not hasattr(signal, "pthread_sigmask"):
        return function(argument)
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        return function(argument)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
