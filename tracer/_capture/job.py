"""Job: the item that a worker has last taken from a queue."""

from __future__ import annotations

import sys
from typing import Any, Literal

from .core import core
from .origin import Entry, Origin

# What a ledger holds for an item: the line that put it, None if that was not seen, or False if its
# last taker gave it back, as to a pool of connections.
type Put = Origin | Literal[False] | None

REMARK = "in a worker that had last taken an item put here"
_HEADING = "The worker had last taken an item that was put here:"
# For where "last" would not always be true: what looks like the loan of a connection may be a job that was
# put back, and an engine may have taken a later item for the worker.
_WEAKER_REMARK = "in a worker that had earlier taken an item put here"
_WEAKER_HEADING = "The worker had earlier taken an item that was put here:"
HEADINGS = (_HEADING, _WEAKER_HEADING)

AN_ENGINE = 0  # among a ledger's takers, as after `create_task(queue.get())`; no code has this id

_LINKS_OF_A_CHILD = 2  # a put by a task that a worker started continues that worker, and then its creator
_MOST_JUDGED = 64


def functions_in(entries: tuple[Entry, ...]) -> list[int]:
    """The id of each frame's code. A code object itself is slow to hash."""
    return [id(entry.code) for entry in entries if isinstance(entry, core.Call)]


class Job(core.Running):
    """One for each worker, on its outermost frame. What the worker builds continues `origin`.

    While the worker goes on taking from one queue by the same calls, the core updates it by itself.
    """

    __slots__ = ("_earlier", "_judged", "_result", "queues_file")

    def __init__(self) -> None:
        self.origin = self.within = None
        self.label = "a job from a queue"
        self.queues_file = ""  # the source file of the queue's methods
        self._remark = REMARK
        self._result: Origin | None = None  # a put that an error shows, but that nothing continues
        self._earlier: tuple[object, Origin | None, int] = (None, None, 0)  # the job before a loan
        self._judged: dict[int, tuple[Origin, Origin]] = {}  # by the id of a put: it, and what is continued

    @property
    def last_put(self) -> Origin | None:
        return self.origin or self._result

    @property
    def heading(self) -> str:
        return _HEADING if self._remark is REMARK else _WEAKER_HEADING

    def take_first(self, ledger: object, put: Put, item_id: int, continues: bool) -> None:
        """Its last item, if any, came from another queue. This one may turn out to be only borrowed."""
        self._earlier = (self._ledger, self.origin, self._item_id)
        self._ledger, self._item_id, self._result = ledger, item_id, None
        if put is False:
            self._remark = _WEAKER_REMARK  # it borrows a resource, and its job goes on
        elif continues:
            self._continue(put)
        else:
            self._continue(None)
            self._result = put

    def take_again(self, put: Put, item_id: int) -> bool:
        """Returns whether the core may handle the next such take by itself."""
        self._earlier = (self._ledger, None, 0)
        self._item_id, self._result = item_id, None
        self._continue(self.without_takers(put) if put else None)
        return self._pooled

    def without_takers(self, put: Origin) -> Origin:
        """Cuts off the callers of a put by a task that a taker of this queue has started.

        Such a task may return the token of another request, whose lines are no callers of this worker.
        """
        if put._links < _LINKS_OF_A_CHILD:
            return put
        judged = self._judged.get(id(put))
        if judged is None:
            ledger: Any = self._ledger
            is_direct = not ledger.takers.isdisjoint(functions_in(put._own_entries()))
            is_kept = is_direct or ledger.takers.isdisjoint(functions_in(put._entries()))
            if len(self._judged) >= _MOST_JUDGED:
                self._judged.clear()
            judged = self._judged[id(put)] = (put, put if is_kept else put._on_its_own())
        return judged[1]

    def allow_for_unseen_takes(self) -> None:
        """Uses the weaker remark if an engine takes from this queue too, perhaps for this worker."""
        ledger: Any = self._ledger
        if ledger is not None and AN_ENGINE in ledger.takers:
            self._remark = _WEAKER_REMARK

    def _continue(self, put: Origin | None) -> None:
        self.origin, self._remark = put, REMARK
        self.allow_for_unseen_takes()
        if put is not None:
            # From now on it may serve anyone, so between jobs it does not continue its creator either.
            self._pooled = True

    def give_back(self, put: Origin) -> Put:
        """The item goes back into its queue, and the worker to what it did before. Gives the ledger's entry.

        After an error the item may be a job to retry, unless it was known to be a resource.
        """
        was_a_job = self.last_put is not None and self.last_put is not self._earlier[1]
        self._ledger, self.origin, self._item_id = self._earlier
        self._earlier, self._result = (self._ledger, None, 0), None
        self._pooled = self._ledger is not None
        if self.origin is not None:
            self._remark = _WEAKER_REMARK
        return put if was_a_job and sys.exception() is not None else False

    def end(self) -> None:
        self.origin, self._result, self._item_id = None, None, 0
