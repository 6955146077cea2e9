"""Calls into Polars that may fail: within a time limit, without warnings, and losing no signal."""

from __future__ import annotations

import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import polars as pl

from .._kit import raise_if_interruption
from .messages import Error

SECONDS = 2.0
SECONDS_WITH_RERUN = 60.0

# A fake clock may step at each read. freezegun replaces `time.monotonic`, also among our globals.
if sys.platform == "win32":
    _monotonic = partial(time.monotonic)
else:
    _monotonic = partial(time.clock_gettime, time.CLOCK_MONOTONIC)

# Polars warns in the name of its caller, or of `sys` when on one of its own threads.
_WARNED_MODULES = re.compile(rf"{re.escape(__name__.rpartition('.')[0])}\.|(sys|<sys>)$")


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


@contextmanager
def no_warnings(*, in_any_module: bool) -> Iterator[None]:
    """`catch_warnings` would make Python show again the warnings that it has shown once."""
    rule: Any = ("ignore", None, Warning, _WARNED_MODULES, 0)
    if in_any_module:
        rule = ("ignore", None, Warning, None, 0)
    # With context-aware warnings this thread may have a list of its own, which Polars' threads do not use.
    lists: list[Any] = [warnings.filters, getattr(warnings, "_get_filters", list)()]
    try:
        for filters in lists:
            filters.insert(0, rule)
        yield
    finally:
        for filters in lists:
            if rule in filters:  # or else the program has reset its filters meanwhile
                filters.remove(rule)
