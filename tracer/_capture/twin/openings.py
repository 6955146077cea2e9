"""Where each resource was opened, by its address.

A weak reference would not do: the collector clears it before the finaliser that warns, and a sqlite
connection takes none. So an entry outlives its resource. It cannot mislead, because the next resource at that
address replaces it, and whoever stops recording a kind of resource empties the table.
"""

from __future__ import annotations

import gc
import os
import sys
from _thread import get_ident
from io import FileIO
from itertools import chain, compress, repeat
from operator import is_
from types import FrameType
from typing import TYPE_CHECKING, Any

from ..._compat import COLLECTOR_HAS_GENERATIONS, FILES_ARE_RECORDED_BY_NAME, has_threads
from ..tables import BoundedTable, WeakTable
from . import audit, faults
from .sites import argument_of
from .walk import capture_at, capture_from

if TYPE_CHECKING:
    from ..hook import Hook
    from ..origin import Origin

_MOST_OPENINGS = 16384

# From an audit event, the origin. From a probe, also its heading and the id of the resource's class.
openings: dict[int, Origin | tuple[Origin, str | None, int]] = {}
# For a file whose object cannot be found: by name and access mode. None once two stacks have opened it.
openings_by_name: dict[tuple[object, int], Origin | None] = {}
_seen_files: WeakTable[bool] = WeakTable()
# By thread: how often each generation had been collected when it last opened a file.
_collections: BoundedTable[int, list[int]] = BoundedTable(256)
_records_audited = False


def record_opening(hook: Hook, frame: FrameType) -> None:
    resource = argument_of(frame, hook.opens, starting=True)
    openings.pop(id(resource), None)  # in case the capture fails
    keep_opening(resource, (capture_from(frame.f_back), hook.remark, id(type(resource))))


def record_audited_openings(is_wanted: bool) -> None:
    global _records_audited
    _records_audited = is_wanted
    if is_wanted:
        audit.watch_audit_event("socket.__new__", _given)
        audit.watch_audit_event("sqlite3.connect/handle", _given)
        audit.watch_audit_event("open", _file_opened)


def _given(arguments: tuple[Any, ...]) -> None:
    if _records_audited and arguments:
        _record_audited(arguments[:1])


def _file_opened(arguments: tuple[Any, ...]) -> None:
    """The event has only the path, but its FileIO is among the newest objects. `os.open` gives no mode."""
    if _records_audited and len(arguments) > 2 and arguments[1] is not None:
        name, _, flags = arguments[:3]
        is_named = FILES_ARE_RECORDED_BY_NAME and type(name) is str and type(flags) is int
        _record_audited((), (name, flags & (os.O_WRONLY | os.O_RDWR)) if is_named else None)


def _record_audited(resources: tuple[object, ...], name: tuple[str, int] | None = None) -> None:
    try:
        if not resources and COLLECTOR_HAS_GENERATIONS:
            resources = _new_files()
        for resource in resources:
            openings.pop(id(resource), None)
        origin = capture_at(sys._getframe(3))
        # With two, another thread is at the same point, and nothing tells whose is which.
        if len(resources) == 1:
            keep_opening(resources[0], origin)
        if name is not None and openings_by_name.setdefault(name, origin) is not origin:
            openings_by_name[name] = None
        _drop_oldest(openings_by_name)
    except (RecursionError, ValueError):  # too many frames, or no frame of Python at all
        openings.clear()
    except Exception as error:
        openings.clear()
        faults.on_fault(error)


def _new_files() -> tuple[FileIO, ...]:
    """This thread's new file, and any that other threads are opening at the same time.

    This hook is Python code, so a collection may have moved the file on to an older generation. A younger
    one may then be another thread's, so the search ends only where no collection can have passed it by.
    """
    new: dict[int, FileIO] = {}
    earlier = _collections.get(get_ident()) or []
    for generation in range(3):
        for file in _files_in(generation):
            if file.closed and file not in _seen_files and not hasattr(file, "name"):
                new[id(file)] = file
        counts = _collections[get_ident()] = [each["collections"] for each in gc.get_stats()]
        if new and (not has_threads() or counts[generation:] == earlier[generation:]):
            break
    files = tuple(new.values())
    if len(files) == 1:
        _seen_files[files[0]] = True
    return files


def _files_in(generation: int) -> list[FileIO]:
    """The files in one of the collector's generations.

    The list of its objects holds the tuples that other threads are filling, and would make them fail. So no
    Python code may run while it exists, and the three steps are iterators that one call drains. They compare
    types, since `isinstance` would ask each of the program's proxies for its `__class__`.
    """
    objects: list[Any] = []
    fill = map(objects.extend, map(gc.get_objects, [generation]))
    files = compress(objects, map(is_, map(type, objects), repeat(FileIO)))
    empty = map(list.clear, [objects])
    return list(filter(None, chain(fill, files, empty)))


def keep_opening(resource: object, entry: Origin | tuple[Origin, str | None, int]) -> None:
    openings[id(resource)] = entry
    _drop_oldest(openings)


def _drop_oldest(table: dict[Any, Any]) -> None:
    if len(table) > _MOST_OPENINGS:
        for old in list(table)[: len(table) // 4]:
            table.pop(old, None)
