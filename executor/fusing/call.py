"""The state of one call of a fused function."""

from __future__ import annotations

import sys
import threading
import traceback
from typing import Any
from weakref import WeakValueDictionary

from .batch import Batch, Failure


class Call:
    def __init__(self, checks: bool) -> None:
        self.checks = checks  # for NaN and infinity: then every array is watched, and no op waits
        self.views: WeakValueDictionary[int, Any] = WeakValueDictionary()  # its watched arrays, by id
        self.batch: Batch | None = None
        self.failure: Failure | None = None

    def finish_batch(self, used_up_to: int) -> None:
        batch, self.batch = self.batch, None
        if batch is not None:
            try:
                batch.run(used_up_to)
            finally:
                self.failure = batch.failure or self.failure

    def first_failure(self, error: Exception) -> Exception:
        """The error that eager code would have met, with its frames: earlier ops may have been waiting."""
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        if self.batch is not None and self.batch.frame in frames:
            try:
                self.batch.context.run(self.finish_batch, used_up_to=sys.maxsize)
            except Exception as earlier:
                error = earlier.with_traceback(error.__traceback__)
        if self.failure is not None and self.failure.error is error:
            self.failure.mend_traceback()
        return error


class _Thread(threading.local):
    call: Call | None = None


this_thread = _Thread()
