"""Files, sockets, sqlite connections and subprocesses, and the threads that keep Python from exiting.

The first three are compiled, so only their audit events show them. An audit hook cannot be removed, and it
slows every `id()` in the process. So it waits until a filter lets a ResourceWarning through.
"""

from __future__ import annotations

from types import FrameType

from .. import Adapter, Place, Probe, capture
from ._kit.resources import (
    FINALISER_ERRORS_NAME_THEIR_OBJECT,
    WAITS_FOR_THREADS,
    record_audited_openings,
    record_opening,
    thread_starts,
    unclosed,
    unraisable,
)

_IS_NOT_IGNORE = ("action", "ignore".__ne__)

# Classes whose own finalisers warn, by the heading of their line.
_OPENED_AT = {
    "The subprocess was started here:": ["subprocess:Popen.__init__"],
    "The file was opened here:": [
        "gzip:GzipFile.__init__",
        "tempfile:SpooledTemporaryFile.__init__",
        "tempfile:_TemporaryFileCloser.__init__",
    ],
    "The database connection was opened here:": [
        "aiosqlite.core:Connection.__init__",
        "asyncpg.connection:Connection.__init__",
        "psycopg._connection_base:BaseConnection.__init__",
    ],
}

_may_warn = False  # once true, it stays so until the trace stops


def _follow_filters(*_: object) -> None:
    global _may_warn
    if unclosed.filters_that_may_warn():
        _may_warn = True
        record_audited_openings(True)
        unraisable.watch()


def _stop() -> None:
    global _may_warn
    _may_warn = False
    record_audited_openings(False)


def _registered(frame: FrameType, _: None) -> None:
    """A TemporaryDirectory registers a finaliser, and is itself gone by the time it warns."""
    record_opening(frame.f_locals["self"], "The finaliser was registered here:")


def _warned(frame: FrameType, _: None) -> None:
    unclosed.remember_opening_behind(frame.f_locals["msg"])


def _socket_described(frame: FrameType, text: str) -> None:
    """Even for a socket that has no line, since an earlier one may have had the same repr."""
    unclosed.sockets_by_repr[text] = unclosed.opening_of(frame.f_locals["self"])


def _thread_started(frame: FrameType, _: None) -> None:
    thread = frame.f_locals["self"]
    if thread not in thread_starts:  # a second start fails
        thread_starts[thread] = capture()


def _exit_begun(frame: FrameType, _: None) -> None:
    """Ctrl-C from now on is an ignored exception."""
    if frame.f_globals["active_count"]() > 1:
        unraisable.watch()


_SOCKET_DESCRIBED = Probe("socket:socket.__repr__", on_return=_socket_described, reads="self")

ADAPTER = Adapter(
    "resources",
    [
        Probe("warnings:simplefilter", on_return=_follow_filters, when=_IS_NOT_IGNORE),
        Probe("warnings:filterwarnings", on_return=_follow_filters, when=_IS_NOT_IGNORE),
        Probe("warnings:resetwarnings", on_return=_follow_filters),
        Probe("warnings:_showwarnmsg", on_start=_warned, reads="msg", optional=True),
        Probe("weakref:finalize.__init__", on_start=_registered, when=("self", lambda _: _may_warn)),
        Probe("threading:Thread.start", on_start=_thread_started, reads="self"),
        Probe(f"threading:{WAITS_FOR_THREADS}", on_start=_exit_begun),
        *([] if FINALISER_ERRORS_NAME_THEIR_OBJECT else [_SOCKET_DESCRIBED]),
        *(
            Place(heading).opened_at(target, optional=True)
            for heading, targets in _OPENED_AT.items()
            for target in targets
        ),
    ],
    start=_follow_filters,
    stop=_stop,
)
