"""Shares pieces of work among threads. None outlives its call, so a fork finds no pool to mend."""

from __future__ import annotations

import operator
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from threading import Thread

_MOST_BY_DEFAULT = 8  # memory is the limit beyond that

_chosen: int | None = None


def set_threads(count: int | None, /) -> int | None:
    """Sets the most threads that one fused group may use, and returns the earlier setting.

    `None` is the default: `OMP_NUM_THREADS`, or else this process's cores, up to 8.
    """
    global _chosen
    if count is not None:
        count = operator.index(count)
        if count < 1:
            raise ValueError(f"the number of threads is at least 1, not {count}")
    earlier, _chosen = _chosen, count
    return earlier


def most_threads() -> int:
    if _chosen is not None:
        return _chosen
    limit = os.environ.get("OMP_NUM_THREADS", "")  # which joblib and Dask set for their workers
    if limit.isdecimal() and int(limit):
        return int(limit)
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), _MOST_BY_DEFAULT)
    return min(os.cpu_count() or 1, _MOST_BY_DEFAULT)


def share[Piece](work: Callable[[Iterator[Piece]], None], pieces: Sequence[Piece], threads: int) -> bool:
    """Calls `work` here and in more threads, each with the pieces that it gets to first.

    False if a piece was not finished: another thread failed, or a fork left it behind. What `work` raises
    in this thread comes out, once the others have stopped.
    """
    waiting = deque(pieces)
    finished: list[Piece] = []

    def turns() -> Iterator[Piece]:
        while True:
            try:
                piece = waiting.popleft()
            except IndexError:
                return
            yield piece
            finished.append(piece)

    def assist() -> None:
        try:
            work(turns())
        except Exception:
            waiting.clear()

    assistants = []
    try:
        for _ in range(threads - 1):
            assistant = Thread(target=assist, name="executor", daemon=True)
            try:
                assistant.start()
            except RuntimeError:  # the system has no more threads, or Python is exiting
                break
            assistants.append(assistant)
        work(turns())
    finally:
        waiting.clear()
        for assistant in assistants:
            assistant.join()
    return len(finished) == len(pieces)
