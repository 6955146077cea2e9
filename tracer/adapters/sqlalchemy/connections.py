"""Who holds the connections of a pool.

A pool keeps a record for each of its connections, and lends it inside a proxy, which it calls a fairy. Only
checkouts are watched: the record itself knows whether that proxy still has it.
"""

from __future__ import annotations

from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple
from weakref import ref

from ... import Origin, capture
from .._kit.clock import monotonic
from .reporting import show, without_generated
from .statements import frames_below, is_call

CHECKED_OUT = "The connection was checked out here:"
_MOST_LINES = 5

type Record = Any  # a _ConnectionRecord

# The last checkout of each record: its origin, its time and its proxy.
_checkouts: dict[ref[Record], tuple[Origin, float, ref[Any]]] = {}


class Held(NamedTuple):
    seconds: float
    origin: Origin
    pool: Any


def forget() -> None:
    _checkouts.clear()


def checked_out(_: FrameType, proxy: Any) -> None:
    _checkouts[ref(proxy._connection_record, _checkouts.pop)] = capture(), monotonic(), ref(proxy)


def last_checkout(record: Record) -> Origin | None:
    checkout = None if record is None else _checkouts.get(ref(record))
    return None if checkout is None else checkout[0]


def _held() -> list[Held]:
    """The oldest first."""
    checkouts, now, held = _checkouts.copy(), monotonic(), []
    for reference, (origin, time, proxy) in checkouts.items():
        record = reference()
        # Comparing the references keeps no proxy alive. It also leaves out a record that another thread has
        # just taken, and whose entry is still that of its last holder.
        if record is not None and record.fairy_ref == proxy:
            held.append(Held(now - time, origin, record._ConnectionRecord__pool))
    return sorted(held, key=lambda each: -each.seconds)


def pending() -> Iterator[tuple[str, Origin, None]]:
    for each in _held():
        yield f"a database connection for {each.seconds:.1f} s", without_generated(each.origin), None


def pool_failed(frame: FrameType, error: BaseException) -> None:
    # A driver's own timeout comes from further down, as it connects.
    if type(error).__name__ != "TimeoutError" or frames_below(error):
        return
    pool = frame.f_locals["self"]
    by_line: dict[object, list[Held]] = {}
    for each in _held():
        line = without_generated(each.origin).location() if each.pool is pool else None
        if line is not None:
            by_line.setdefault(line, []).append(each)
    groups = sorted(by_line.values(), key=lambda group: -len(group))[:_MOST_LINES]
    related = {}
    for number, group in enumerate(groups, 1):
        place = f"Holder {number} of {len(by_line)}: " if len(by_line) > 1 else ""
        related[place + _heading(group)] = group[0].origin
    others = pool.checkedout() - sum(map(len, groups))
    details = {"other connections in use": others} if others > 0 else {}
    show(error, "the wait for a connection of the pool", related, details)


def _heading(group: list[Held]) -> str:
    if len(group) == 1:
        return f"1 connection, held for {group[0].seconds:.1f} s, was checked out here:"
    return f"{len(group)} connections, the oldest held for {group[0].seconds:.1f} s, were checked out here:"


def reset_failed(frame: FrameType, error: BaseException) -> None:
    """The collector gives a sync connection back in silence, unless its rollback fails. That is logged."""
    caller = frame.f_back
    if caller and is_call(caller, "sqlalchemy.pool.base", "_finalize_fairy"):
        if caller.f_locals["is_gc_cleanup"]:
            origin = last_checkout(caller.f_locals["connection_record"])
            show(error, "the reset of a connection that was never returned", {CHECKED_OUT: origin})
