"""A workload, and the decorator that gives it a budget."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from ..common import Work

MARGIN = 0.01  # how far a ratio may be above its limit; most repeat to 0.005
WIDE_MARGIN = 0.03  # for those that vary by 0.02 from run to run


@dataclass(frozen=True)
class Workload:
    prepare: Callable[[], Work]
    op: str
    ops: int
    limit: float
    margin: float
    needs: tuple[str, ...]
    options: dict[str, Any]
    is_lasting: bool  # tracing it leaves a cost in the process, as an audit hook does


WORKLOADS: dict[str, Workload] = {}


def budget(
    limit: float,
    op: str,
    ops: int,
    *needs: str,
    margin: float = MARGIN,
    is_lasting: bool = False,
    **options: Any,
) -> Callable[[Callable[[], Work]], Callable[[], Work]]:
    """Traced with `options`, the work may take `limit` times the instructions. It does `op`, `ops` times."""

    def add(prepare: Callable[[], Work]) -> Callable[[], Work]:
        WORKLOADS[prepare.__name__] = Workload(prepare, op, ops, limit, margin, needs, options, is_lasting)
        return prepare

    return add


def in_a_loop(main: Callable[[], Coroutine[Any, Any, object]]) -> Work:
    """The loop is made once, so that its set-up is not counted."""
    loop = asyncio.new_event_loop()
    return lambda: loop.run_until_complete(main())
