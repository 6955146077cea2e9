"""What is known of a Dask op. It holds none of the graph's data, so it may outlive the graph."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import Any

from ... import Origin

MOST_RECENT = 4096
_MOST_NAMESAKES = 8
_UNIQUE_PART = re.compile(r"[0-9a-f]{12}")  # of a token or a UUID


@dataclass(frozen=True, eq=False, slots=True)
class Lineage:
    """Where a DataFrame was built, and the same for those that it was built from."""

    origin: Origin
    parents: tuple[Lineage, ...]


@dataclass(eq=False, slots=True)
class Op:
    name: str
    origins: list[Origin | None]  # more than one if it was merged, or built on several lines
    upstream: list[Op] = field(default_factory=list)
    is_frame: bool = False  # a DataFrame expression, whose fusion has a name of its own
    is_lazy: bool = False  # a step of a bag: it runs only when a later step drains it
    functions: frozenset[tuple[str, int]] = frozenset()  # that a lazy step was given
    computed: tuple[Lineage, ...] = ()  # of the results being computed, if an equal op may be none of theirs

    def candidates(self) -> list[Origin | None]:
        seen: set[Lineage] = set()
        pending = list(self.computed)
        while pending:
            if (lineage := pending.pop()) not in seen:
                seen.add(lineage)
                pending += lineage.parents
        used = {lineage.origin.format() for lineage in seen}
        return [origin for origin in self.origins if origin and origin.format() in used] or self.origins


type Index = dict[str, Op]  # by the name in a task's key

# Ops of graphs that were optimised into other collections, as by DataFrame.values. Their tasks live
# on there under the same names, but no layer or expression does.
recent: Index = {}


def remember(index: Index) -> None:
    for name, op in index.items():
        if not _UNIQUE_PART.search(name):
            continue  # a name that the program chose means something else in another graph
        known = recent.pop(name, op)
        if known.origins != op.origins or known.computed != op.computed:
            # A task of this name may now come from either.
            origins = op.origins + [origin for origin in known.origins if origin not in op.origins]
            op = replace(op, origins=origins[: len(op.origins) + _MOST_NAMESAKES], computed=())
        recent[name] = op
    if len(recent) > MOST_RECENT:
        for name in list(recent)[: -MOST_RECENT * 3 // 4]:
            recent.pop(name, None)


def dask_callers(frame: FrameType | None) -> Iterator[FrameType]:
    """From `frame` outward, up to the program's own code."""
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module.partition(".")[0] in ("dask", "distributed"):
            yield frame
        elif module.partition(".")[0] not in ("functools", "contextlib", "toolz", "tlz"):
            return
        frame = frame.f_back


def is_about_to_run(frame: FrameType) -> bool:
    """Is a scheduler asking for this graph? Then a failure finds the graph itself."""
    schedulers = ("dask.local", "dask.multiprocessing", "distributed.scheduler")
    return any(caller.f_globals["__name__"] in schedulers for caller in dask_callers(frame))


def is_instance(value: Any, class_name: str) -> bool:
    """By name, so that no part of Dask is imported before the program imports it."""
    return any(base.__name__ == class_name for base in type(value).__mro__)
