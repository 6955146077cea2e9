"""Writes to a pipe or a terminal, whose reader may be slow, stuck or gone, without harm to the program."""

from __future__ import annotations

import signal
from _io import FileIO

from .. import _clock

PATIENCE = 1.0  # seconds to wait for a reader to take one line
_PAUSE = 0.002

_is_stuck = False  # the last wait was in vain, so there is no other until the reader has taken something


def send(pipe: FileIO, line: bytes) -> bool:
    """False if the reader did not take all of it in time. `pipe` must not block."""
    global _is_stuck
    deadline = _clock.monotonic() + PATIENCE
    rest = memoryview(line)
    while True:
        written = _write_without_sigpipe(pipe, rest)
        if written:
            rest, _is_stuck = rest[written:], False
        if not rest:
            return True
        if _is_stuck or _clock.monotonic() >= deadline:
            _is_stuck = True
            return False
        _clock.sleep(_PAUSE)


def _write_without_sigpipe(pipe: FileIO, data: memoryview) -> int | None:
    """Python ignores SIGPIPE, but many command-line programs restore its default, which is to die."""
    if not hasattr(signal, "pthread_sigmask"):
        return pipe.write(data)
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    was_pending = signal.SIGPIPE in signal.sigpending()  # then it is the program's own
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
        return pipe.write(data)
    except BrokenPipeError:
        if not was_pending and signal.SIGPIPE in signal.sigpending():
            signal.sigwait([signal.SIGPIPE])
        raise
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
