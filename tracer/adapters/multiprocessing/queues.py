"""An item that a `Queue` cannot pickle. Its feeder thread finds that out after `put` has returned."""

from __future__ import annotations

from collections import deque
from types import FrameType

from ... import Origin, Probe, WeakTable, attach, capture
from .._kit import frames_of

# Threads can return from `put` in another order than they added their items.
_SLACK = 64


class _Put:
    """Holds only the item's id: it may have no weak references, and must not live longer."""

    __slots__ = ("item_id", "origin")

    def __init__(self, item_id: int, origin: Origin) -> None:
        self.item_id = item_id
        self.origin = origin


class _Puts:
    def __init__(self) -> None:
        self.under_way: dict[int, _Put] = {}  # by the id of the frame
        self.done: deque[_Put] = deque()


_by_buffer: WeakTable[_Puts] = WeakTable()  # the feeder knows a queue's buffer, and not the queue


def _put_started(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    buffer = variables["self"]._buffer
    puts = _by_buffer.get(buffer)
    if puts is None:
        puts = _by_buffer[buffer] = _Puts()
    puts.under_way[id(frame)] = _Put(id(variables["obj"]), capture())


def _put_returned(frame: FrameType, _: None) -> None:
    buffer = frame.f_locals["self"]._buffer
    puts = _by_buffer.get(buffer)
    if puts is not None and id(frame) in puts.under_way:
        puts.done.append(puts.under_way[id(frame)])
        del puts.under_way[id(frame)]
        while len(puts.done) > len(buffer) + _SLACK:
            puts.done.popleft()


def _put_refused(frame: FrameType, _: BaseException) -> None:
    puts = _by_buffer.get(frame.f_locals["self"]._buffer)
    if puts is not None:
        puts.under_way.pop(id(frame), None)


def forget_puts() -> None:
    """An item that is put while tracing is off may have the id of an earlier one."""
    global _by_buffer
    _by_buffer = WeakTable()


def _feeder_failed(frame: FrameType, _: None) -> None:
    feeder = frame.f_back
    error, item = frame.f_locals["e"], frame.f_locals["obj"]
    if feeder is None or feeder.f_code.co_name != "_feed" or not _is_from_pickling(error):
        return
    buffer = feeder.f_locals["buffer"]
    if type(feeder.f_locals) is dict:
        feeder.f_locals.clear()  # before 3.13 it is a copy, which would keep the item alive
    puts = _by_buffer.get(buffer)
    if puts is None:
        return
    under_way = [put for put in puts.under_way.copy().values() if put.item_id == id(item)]
    done = [put for put in puts.done.copy() if put.item_id == id(item)]
    # Earlier puts with this id were of the same item, already sent, or of one that has gone.
    unsent = 1 + sum(waiting is item for waiting in buffer.copy())
    origins = list(dict.fromkeys(put.origin for put in [*done[-unsent:], *under_way]))
    if origins:
        advice = "To tell them apart, put a copy of the item."
        attach(error, origins, label="an item of a multiprocessing queue", advice=advice)


def _is_from_pickling(error: BaseException) -> bool:
    frames = frames_of(error)  # the first is the feeder's
    return len(frames) > 1 and frames[1].f_code.co_name == "dumps"


_MODULE = "multiprocessing.queues"

PROBES = [
    *(
        Probe(
            f"{_MODULE}:{name}.put",
            on_start=_put_started,
            on_return=_put_returned,
            on_raise=_put_refused,
            reads="self, obj",
        )
        for name in ("Queue", "JoinableQueue")
    ),
    Probe(f"{_MODULE}:Queue._on_queue_feeder_error", on_start=_feeder_failed, reads="e, obj"),
]
RELIES_ON = [
    f"{_MODULE}:Queue._buffer",
    f"{_MODULE}:Queue._feed(buffer)",
    "multiprocessing.reduction:ForkingPickler.dumps()",
]
