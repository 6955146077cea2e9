"""Equal DataFrame expressions are one object, even when several lines built them.

The collections, which are not shared, tell which of those lines a computed result came from.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from ... import Origin, WeakTable, capture
from .stack import dask_callers, is_instance

_LONGEST_CONTAINER = 1000


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Lineage:
    """Where a DataFrame was built, and the same for those that it was built from."""

    origin: Origin
    parents: tuple[Lineage, ...]


_lineages: WeakTable[Lineage] = WeakTable()


def frame_built(frame: FrameType, _: None) -> None:
    """Also when it was changed in place."""
    collection = frame.f_locals["self"]
    if not is_instance(collection._expr, "Expr"):
        return  # called as one calls pandas.DataFrame, which Dask refuses only later
    parents: tuple[Lineage, ...] = ()
    if collection._expr.dependencies():  # a source, such as a persisted frame, needs nothing from before
        *_inner, entry = dask_callers(frame)
        parents = lineages_of(arguments_of(entry))
    _lineages[collection] = Lineage(capture(), parents)


def origin_of_frame(collection: Any) -> Origin | None:
    lineage = _lineages.get(collection)
    if lineage is None:
        return None
    return lineage.origin


def lineages_around(frame: FrameType) -> tuple[Lineage, ...]:
    """Of the DataFrames that the calls into Dask are working on."""
    return lineages_of(value for caller in dask_callers(frame) for value in arguments_of(caller))


def among(origins: Iterable[Origin | None], results: Iterable[Lineage]) -> tuple[Origin, ...]:
    """The origins that are a step on the way to one of these results."""
    seen: set[Lineage] = set()
    pending = list(results)
    while pending:
        lineage = pending.pop()
        if lineage not in seen:
            seen.add(lineage)
            pending += lineage.parents
    if not seen:
        return ()
    used = {lineage.origin.format() for lineage in seen}
    return tuple(origin for origin in origins if origin and origin.format() in used)


def lineages_of(values: Iterable[Any]) -> tuple[Lineage, ...]:
    return tuple(dict.fromkeys(filter(None, map(_lineages.get, values))))


def arguments_of(frame: FrameType) -> Iterator[Any]:
    """What a call into Dask holds, also inside lists, dicts, groupings and accessors."""
    level = list(frame.f_locals.values())
    yield from level
    for _ in range(2):
        level = [inner for value in level for inner in _contents(value)]
        yield from level


def _contents(value: Any) -> Iterable[Any]:
    kind = type(value)
    if kind in (list, tuple, dict) and len(value) > _LONGEST_CONTAINER:
        return ()
    if kind in (list, tuple):
        return list(value)
    if kind is dict:
        return list(value.values())
    if str(kind.__module__).startswith("dask.dataframe") and not hasattr(kind, "__dask_keys__"):
        return list(getattr(value, "__dict__", {}).values())
    return ()
