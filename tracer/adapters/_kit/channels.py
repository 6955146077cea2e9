"""Trio's memory channels and AnyIO's memory object streams, which are built alike.

`Puts` and `Takes` do not fit them: the two ends are different objects, and an item may wait with its
blocked sender, or go straight to a waiting receiver. So their ledger is kept here.
"""

from __future__ import annotations

from collections import deque
from types import FrameType

from ... import Probe, WeakTable, owner_of
from ..._capture.core import core
from ..._capture.job import Put
from ..._probes.queues.workers import give_to_worker, put_by


class _Ledger:
    """The lines that sent the items which are on their way. It knows an item by its address."""

    def __init__(self) -> None:
        self._puts: dict[int, deque[Put]] = {}
        self._count = 0
        self.takers: set[int | None] = set()

    def add(self, item: object, put: Put) -> None:
        self._puts.setdefault(id(item), deque()).append(put)
        self._count += 1

    def remove(self, item: object, items_left: int | None) -> Put:
        """`items_left` is the number that the channel still holds, if this item was the first of them."""
        puts = self._puts.get(id(item))
        if puts is None:
            return None
        self._count -= 1
        if items_left is not None and self._count < items_left:
            put = None  # some were sent unseen, and this may be one of those
            self._forget_lines(puts)
        elif self._count != items_left and any(other != puts[0] for other in puts):
            put = None  # one object is on its way from several lines, and they may arrive in any order
            self._forget_lines(puts)
        else:
            put = puts[0]
        puts.popleft()
        if not puts:
            del self._puts[id(item)]
        return put

    def _forget_lines(self, puts: deque[Put]) -> None:
        count = len(puts)
        puts.clear()
        puts.extend([None] * count)


class Channels:
    """The probes on one engine's channels. The arguments are its private names.

    `item` is the argument of `send`. `buffer` and `senders` are the attributes of the shared state that
    hold items. `waiter` is a variable that `send` and `receive` set only if they have to wait.
    """

    def __init__(self, *, item: str, buffer: str, senders: str, waiter: tuple[str, str]) -> None:
        self._item, self._buffer, self._senders = item, buffer, senders
        self._waiting_sender, self._waiting_receiver = waiter
        self._ledgers: WeakTable[_Ledger] = WeakTable()  # by the state that both ends share

    def probes(self, sender: str, receiver: str) -> list[Probe]:
        sent = ["self", self._item]
        return [
            Probe(
                f"{sender}.send_nowait", on_return=self._sent, on_raise=self._full, reads=sent, optional=True
            ),
            Probe(f"{sender}.send", on_raise=self._withdrawn, reads=self._waiting_sender, optional=True),
            Probe(f"{receiver}.receive_nowait", on_return=self._taken, reads="self", optional=True),
            Probe(f"{receiver}.receive", on_return=self._handed, reads=self._waiting_receiver, optional=True),
        ]

    def forget(self) -> None:
        """Items come and go unseen between two traces."""
        self._ledgers = WeakTable()

    def _sent(self, frame: FrameType, _: object) -> None:
        state, item = frame.f_locals["self"]._state, frame.f_locals[self._item]
        ledger = self._ledgers.get(state)
        caller = frame.f_back
        while caller is not None and caller.f_code.co_filename == frame.f_code.co_filename:
            caller = caller.f_back
        if caller is None or owner_of(caller.f_code.co_filename) != "program":
            # A framework's own use, as in Starlette's middleware, is not the caller of anything.
            if ledger is not None:
                ledger.add(item, None)
            return
        if ledger is None:
            ledger = self._ledgers[state] = _Ledger()
        ledger.add(item, put_by(caller, ledger, core.item_key(item)))

    def _full(self, frame: FrameType, error: BaseException) -> None:
        """`send` now waits with its item, behind those that were sent before."""
        caller = frame.f_back
        is_in_send = caller is not None and caller.f_code.co_filename == frame.f_code.co_filename
        if is_in_send and type(error).__name__ == "WouldBlock":
            self._sent(frame, None)

    def _withdrawn(self, frame: FrameType, _: BaseException) -> None:
        variables = frame.f_locals
        ledger = self._ledgers.get(variables["self"]._state)
        if ledger is not None and self._waiting_sender in variables:
            ledger.remove(variables[self._item], None)

    def _taken(self, frame: FrameType, item: object) -> None:
        state = frame.f_locals["self"]._state
        ledger = self._ledgers.get(state)
        if ledger is not None:
            items_left = len(getattr(state, self._buffer)) + len(getattr(state, self._senders))
            give_to_worker(frame, ledger, ledger.remove(item, items_left), core.item_key(item))

    def _handed(self, frame: FrameType, item: object) -> None:
        variables = frame.f_locals
        ledger = self._ledgers.get(variables["self"]._state)
        if ledger is not None and self._waiting_receiver in variables:
            give_to_worker(frame, ledger, ledger.remove(item, None), core.item_key(item))
