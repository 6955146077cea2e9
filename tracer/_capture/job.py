"""Job: the item that a worker has last taken from a queue."""

from __future__ import annotations

from typing import Literal

from .core import core
from .origin import Origin

# What a ledger holds for an item: the line that put it, None if that was not seen, or False if its
# last taker gave it back, as to a pool of connections.
type Put = Origin | Literal[False] | None

HEADING = "The worker had last taken an item that was put here:"


class Job(core.Running):
    """One for each worker, on its outermost frame. What the worker builds continues `origin`.

    While the worker goes on taking from one queue by the same calls, the core updates it without `take`.
    """

    __slots__ = ("_earlier", "_result", "_waits_for_a_second_take", "queues_file")

    def __init__(self, is_main_code: bool) -> None:
        self.origin = self.within = None
        self.label = "a job from a queue"
        self.queues_file = ""  # the source file of the queue's methods
        self._remark = "in a worker that had last taken an item put here"
        # Main code that takes one item is no worker: all the rest of the program would continue that put.
        # So what it builds continues a put only once it has taken again.
        self._waits_for_a_second_take = is_main_code
        self._result: Origin | None = None
        self._earlier: tuple[object, Origin | None, int] = (None, None, 0)

    @property
    def last_put(self) -> Origin | None:
        return self.origin or self._result

    def take(self, ledger: object, put: Put, item_id: int) -> bool:
        """Returns whether the core may handle the next such take by itself."""
        origin = put or None
        if self._waits_for_a_second_take:
            self._waits_for_a_second_take, self._result = False, origin
            self._ledger, self._item_id = ledger, item_id
            return False
        is_another_queue = ledger is not self._ledger
        if is_another_queue:
            self._earlier = (self._ledger, self.origin, self._item_id)
        self._ledger, self._item_id, self._result = ledger, item_id, None
        if put is False and is_another_queue:
            return False  # it borrows a resource, and its job goes on
        self.origin = origin
        if origin is not None:
            # From now on it may serve anyone, so between jobs it does not continue its creator either.
            self._pooled = True
        return origin is not None or self._pooled

    def give_back(self) -> None:
        """The item went back into its queue. The worker is again at what it did before it took that."""
        self._ledger, self.origin, self._item_id = self._earlier
        self._earlier, self._result = (None, None, 0), None
        self._pooled = self._ledger is not None

    def end(self) -> None:
        self.origin, self._result, self._item_id = None, None, 0
