"""Shares pieces of work among threads. None outlives its call, so a fork finds no pool to mend."""

from __future__ import annotations

import _thread
import operator
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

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

    def take_turns() -> None:
        mine: list[Piece] = []

        def take() -> Any:  # not a generator, whose finalizer would swallow a Ctrl-C
            try:
                mine.append(waiting.popleft())
            except IndexError:
                return None
            return mine[-1]

        work(iter(take, None))
        finished.extend(mine)

    def assist() -> None:
        try:
            take_turns()
        except Exception:
            waiting.clear()

    # A `threading.Thread` can lose a Ctrl-C: freeing one runs a weak reference's callback, which swallows
    # errors, and an interrupted `start` can raise a RuntimeError in its place.
    process, running = os.getpid(), []
    try:
        for _ in range(threads - 1):
            lock = _thread.allocate_lock()
            lock.acquire()
            try:
                _thread.start_new_thread(_call_and_release, ([assist], lock))
            except RuntimeError:  # the system has no more threads, or Python is exiting
                break
            running.append(lock)
        take_turns()
    finally:
        waiting.clear()
        for lock in running:
            while os.getpid() == process and not lock.acquire(timeout=0.1):
                pass  # a signal handler may fork meanwhile, and the child has no thread to wait for
    return len(finished) == len(pieces)


def _call_and_release(job: list[Callable[[], None]], lock: _thread.LockType) -> None:
    """Lets go of the job first. NumPy will not resize or reuse an array that is still referred to."""
    try:
        job.pop()()
    finally:
        lock.release()
