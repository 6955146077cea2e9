"""What is known of a Dask op. It holds none of the graph's data, so it may outlive the graph."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import ref

from ... import BoundedTable, Origin
from .lineages import Lineage, among

MOST_RECENT = 4096
MOST_NAMESAKES = 8
_UNIQUE_PART = re.compile(r"[0-9a-f]{12}")  # of a token or a UUID
_BLOCKWISE_SUFFIX = re.compile(r"(_(\.\d+|[A-Z]\d*)?)+$")

type Origins = tuple[Origin | None, ...]  # None stands for a line that is not known


@dataclass(eq=False, slots=True)
class Op:
    name: str
    origins: Origins  # more than one if it was merged, or built on several lines
    upstream: list[Op] = field(default_factory=list)
    is_join: bool = False  # of the pieces of a result: Dask adds it, and no line builds it

    # Steps of bags
    is_lazy: bool = False  # it runs only when a later step drains it
    functions: frozenset[str] = frozenset()  # that it was given
    plucks: str | None = None  # a digest of the key that it takes from each item

    # DataFrame expressions
    is_frame: bool = False
    built_as: str | None = None  # its name before the optimiser rewrote it
    built: ref[Any] | None = None  # and that expression itself, while the program has it
    is_renumbered: bool = False  # the optimiser has merged or dropped partitions of its plan
    by_column: dict[str, Origins] = field(default_factory=dict)  # of assignments that were merged
    filters: Origins = ()  # that the optimiser moved into this reader
    computed: tuple[Lineage, ...] = ()  # of the results being computed, if an equal op may be none of theirs
    results: tuple[ref[Lineage], ...] = ()  # the same for any op, while the program has those results

    def candidates(self, column: str | None = None) -> Origins:
        origins = self.origins
        if column is not None:
            origins = self.by_column.get(column, origins)
        return among(origins, self.computed) or origins


type Index = dict[str, Op]  # by the name in a task's key

# Ops of graphs that were optimised into other collections, as by DataFrame.values. Their tasks live
# on there under the same names, but no layer or expression does.
recent: BoundedTable[str, Op] = BoundedTable(MOST_RECENT)


def remember(index: Index) -> None:
    for name, op in index.items():
        if not is_unique(name):
            continue
        known = recent.get(name) or op
        if known.origins != op.origins or known.computed != op.computed:
            # A task of this name may now come from either.
            others = [origin for origin in known.origins if origin not in op.origins]
            if len(others) > MOST_NAMESAKES:
                others[MOST_NAMESAKES:] = [None]
            op = replace(op, origins=(*op.origins, *others), computed=(), by_column={})
        recent[name] = op


def is_unique(name: str) -> bool:
    """A name that the program chose means something else in another graph."""
    return _UNIQUE_PART.search(name) is not None


def name_in(key: Any) -> str:
    if isinstance(key, tuple) and key:
        return str(key[0])
    return str(key)


def without_indices(name: str) -> str:
    """Inside a fused array task, the name of each op ends in the indices of its axes."""
    return _BLOCKWISE_SUFFIX.sub("", name)
