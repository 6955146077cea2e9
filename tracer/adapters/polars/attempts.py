"""Calls into Polars that may fail: within a time limit, without warnings, and losing no signal."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import polars as pl

from .._kit import ignoring_warnings, raise_if_interruption
from .messages import Error

SECONDS = 2.0
SECONDS_WITH_RERUN = 60.0

# A fake clock may step at each read. freezegun replaces `time.monotonic`, also among our globals.
if sys.platform == "win32":
    _monotonic = partial(time.monotonic)
else:
    _monotonic = partial(time.clock_gettime, time.CLOCK_MONOTONIC)

# Polars warns in the name of its caller. On its own threads it has none, and such a warning has to pass:
# it may be about a query that the program is running meanwhile.
_OWN_MODULES = re.compile(rf"{re.escape(__name__.rpartition('.')[0])}\.")
# A finaliser's ResourceWarning or RuntimeWarning is also in the name of whichever module is running.
_WARNINGS_OF_POLARS = (DeprecationWarning, UserWarning, pl.exceptions.PolarsWarning)


class OutOfTime(Exception):
    pass


class Attempts:
    def __init__(self, *, rerun: bool) -> None:
        self._deadline = _monotonic() + SECONDS
        if rerun:
            self._deadline = _monotonic() + SECONDS_WITH_RERUN

    def check_time(self) -> None:
        if _monotonic() >= self._deadline:
            raise OutOfTime

    def failure_of(self, action: Callable[[], object]) -> Error | None:
        self.check_time()
        try:
            action()
        except OutOfTime:
            raise
        except (Exception, pl.exceptions.PanicException) as failure:
            raise_if_interruption(failure)
            return Error(type(failure), str(failure))
        return None

    def result_of(self, action: Callable[[], Any]) -> Any:
        """None if it fails."""
        results = []
        self.failure_of(lambda: results.append(action()))
        return next(iter(results), None)


def no_warnings() -> AbstractContextManager[None]:
    """Silences what Polars says to the adapter's own calls."""
    return ignoring_warnings(_OWN_MODULES, *_WARNINGS_OF_POLARS)
