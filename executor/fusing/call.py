"""The state of one call of a fused function."""

from __future__ import annotations

import sys
import threading
import traceback
import weakref
from functools import partial
from types import FrameType
from typing import Any

from .batch import Batch, Failure


class Call:
    def __init__(self, checks: bool) -> None:
        self.checks = checks  # for NaN and infinity: then every array is watched, and no op waits
        self.views: dict[int, weakref.ref[Any]] = {}  # its watched arrays that are alive, by id
        self.batch: Batch | None = None
        self.failure: Failure | None = None

    def add_view(self, view: Any) -> None:
        # A callback written in Python, such as that of WeakValueDictionary, would swallow a Ctrl-C.
        self.views[id(view)] = weakref.ref(view, partial(self.views.pop, id(view)))

    def finish_batch(self, used_up_to: int) -> None:
        batch, self.batch = self.batch, None
        if batch is not None:
            try:
                batch.run(used_up_to)
            finally:
                self.failure = batch.failure or self.failure

    def catch_up_with(self, frame: FrameType) -> None:
        """Runs the ops that wait in this frame, so that they warn or fail before its present one."""
        if self.batch is not None and self.batch.is_continued_by(frame):
            self.finish_batch(used_up_to=frame.f_lasti - 1)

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
