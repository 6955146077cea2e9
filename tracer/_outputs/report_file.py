"""Writes the report file. An origin gets a few lines, and the last of them counts its later failures.

That count is rewritten in place at each failure. One that waited in memory would be lost to `os._exit`, as
in every forked worker, and to SIGTERM, SIGKILL or a crash.
"""

from __future__ import annotations

import json
import os
from io import FileIO
from os import fstat, getpid, stat
from os import open as open_descriptor

from .. import _clock, _faults
from .._capture.tables import BoundedTable
from .._compat import RLock
from .._render.note import Note
from . import pipes

MOST_LINES = 10  # for each origin and class of exception, from one process
MOST_ORIGINS = 4096  # one that is forgotten gets its lines again

_NEVER_WAIT = getattr(os, "O_NONBLOCK", 0)  # Windows has none


class _Tally:
    """The count in a line that this process wrote. `head` is what stands before it in that line."""

    def __init__(self, path: str, offset: int, head: bytes) -> None:
        self._path = path
        self._offset = offset
        self._head = head
        self._left_out = 0

    def add_one(self) -> bool:
        """False if the line is out of reach, as when the file was rotated."""
        try:
            with FileIO(self._path, "r+", opener=_open) as file:
                file.seek(self._offset)
                if file.read(len(self._head)) != self._head:
                    return False
                self._left_out += 1
                written = 0
                while written != self._left_out:  # an op may fail in a signal's handler meanwhile
                    written = self._left_out
                    file.seek(self._offset + len(self._head))
                    file.write(_count_text(written, _clock.now()))
        except OSError as error:
            _faults.raise_if_interruption(error)
            return False
        return True


class _Share:
    """What one origin has of the file."""

    def __init__(self) -> None:
        self._lines = 0
        self._tally: _Tally | None = None

    def count(self) -> bool:
        """False if the failure needs a line."""
        if self._tally is not None and not self._tally.add_one():
            self._tally = None
        return self._tally is not None

    def append(self, path: str, fields: bytes) -> None:
        now = _clock.now()
        head = f'{{"time": {now}, "pid": {getpid()}, '.encode()
        with FileIO(path, "a", opener=_open) as file:
            if not file.seekable():
                if not pipes.send(file, head + fields):
                    _warn(path, "its reader does not keep up")
                return
            has_tally = self._lines + 1 >= MOST_LINES
            if has_tally:
                head += b'"left_out": '
                fields = _count_text(0, now) + fields
            # One unbuffered write in append mode, so that the lines of several processes do not mix.
            line = head + fields
            if file.write(line) != len(line):
                _warn(path, "a line was cut short")
                return
            self._lines += 1
            if has_tally:
                self._tally = _Tally(path, file.tell() - len(line), head)


_lock = RLock()  # never held while a report is formatted, which reads files
_shares: BoundedTable[int, _Share] = BoundedTable(MOST_ORIGINS)


def write(path: str, exception: BaseException, note: Note) -> None:
    kind = type(exception).__qualname__
    key = _key(path, kind, note)
    with _lock:
        share = _shares.get(key)
        if share is None:
            share = _shares[key] = _Share()
        if share.count():
            return
    fields = json.dumps({"exception": kind} | note.to_dict()).removeprefix("{") + "\n"
    try:
        with _lock:
            if not share.count():  # another thread may have written the last line by now
                share.append(path, fields.encode())
    except OSError as error:
        _faults.raise_if_interruption(error)
        _warn(path, error.strerror)


def _open(path: str, flags: int) -> int:
    """For its owner only, since it holds source lines. A pipe without a reader fails, and does not wait."""
    return open_descriptor(path, flags | _NEVER_WAIT, 0o600)


def _warn(path: str, reason: str | None) -> None:
    try:
        if os.path.samestat(stat(path), fstat(2)):
            return  # the warning would go into the same pipe, and wait there or raise SIGPIPE
    except OSError as error:
        _faults.raise_if_interruption(error)
    _faults.warn_once(f"cannot write the report file {path}: {reason}")


def _key(path: str, kind: str, note: Note) -> int:
    """A hash, so that a deep stack takes no more room. Labels may hold shapes or keys that never repeat."""
    places = tuple(map(note.view.places, note.origins or note.related.values()))
    return hash((path, kind, note.certain, places or note.label))


def _count_text(left_out: int, last_time: float) -> bytes:
    """Always of one length."""
    return f'{left_out:15d}, "last_time": {last_time:19.6f}, '.encode()


def _after_fork() -> None:
    """The parent goes on counting in its own lines, and one of its threads may hold the lock."""
    global _lock, _shares
    _lock = RLock()
    _shares = BoundedTable(MOST_ORIGINS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
