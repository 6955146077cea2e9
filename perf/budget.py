"""A budget: a limit on the ratio between two things that are measured in turn, in one process."""

from __future__ import annotations

import gc
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tracer

type Side = Callable[[], float]  # takes one sample


@dataclass(frozen=True)
class Budget:
    """Compares the first of `sides()` with the best of the `rivals`; other sides are only shown.

    Without rivals, the limit is on the first side's own value.
    """

    name: str
    sides: Callable[[], dict[str, Side]]
    rivals: tuple[str, ...]
    at_most: float | None = None  # first side / rival
    times_as_fast: float | None = None  # rival / first side
    unit: str = "second"
    rounds: int = 15
    warm_ups: int = 1  # rounds that come first and are not counted
    needs: tuple[str, ...] = ()  # the packages without which it cannot be measured
    smaller: Budget | None = None  # takes its place in a smoke run, if one round is slow
    countable: bool = False  # each side is one `timed` call, so its instructions can be counted


def timed(work: Callable[[], object], count: int = 1) -> Side:
    """Seconds for each of `count` units of work. The result is freed after the clock stops."""

    def sample() -> float:
        gc.collect()
        os.getppid()  # marks the place for callgrind
        start = time.perf_counter()
        result = work()
        elapsed = time.perf_counter() - start
        os.getppid()
        del result
        return elapsed / count

    return sample


def traced(side: Side, **options: Any) -> Side:
    """The same under a trace with all adapters. Starting and stopping it are not timed."""

    def sample() -> float:
        with tracer.trace(**options):
            return side()

    return sample


def overhead(
    name: str, limit: float, prepare: Callable[[], Callable[[], object]], *needs: str, **options: Any
) -> Budget:
    """Traced against untraced, for the work that `prepare` returns. It `needs` these packages."""

    def sides() -> dict[str, Side]:
        work = timed(prepare())
        return {"traced": traced(work, **options), "untraced": work}

    return Budget(name, sides, ("untraced",), at_most=limit, rounds=41, needs=needs, countable=True)
