"""Resolved frames: plain data that outlives its code objects."""

from __future__ import annotations

import linecache
import os
from collections.abc import Mapping, Sequence
from traceback import FrameSummary
from typing import Any, NamedTuple

from .._capture.core import core
from .._capture.positions import position
from .._compat import source_in
from .source import source_lines


class Frame(NamedTuple):
    """Pickles and crash_report.c know these fields by their places."""

    filename: str
    lineno: int | None
    name: str
    end_lineno: int | None = None
    colno: int | None = None
    end_colno: int | None = None
    source: str | None = ""  # the lines from lineno to end_lineno; "" if missing, None if changed
    hidden: bool = False  # decided where it was resolved: another machine has other paths
    before: tuple[str, ...] = ()  # the lines that `context=` asks for
    after: tuple[str, ...] = ()


Frame.__module__ = "tracer._frames"  # so that every release reads the pickles of every other

type Resolved = Frame | str
type FrameLike = FrameSummary | Mapping[str, Any] | Sequence[Any]

_DICT_FIELDS: dict[str, type] = {
    "filename": str,
    "lineno": int,
    "name": str,
    "end_lineno": int,
    "colno": int,
    "end_colno": int,
    "source": str,
}


def resolve(entry: core.Call | Frame, hidden: bool, context: int) -> Frame:
    if isinstance(entry, Frame):
        return entry._replace(hidden=True) if hidden else entry
    code = entry.code
    first, last, column, last_column = position(code, entry.offset)
    frame = Frame(code.co_filename, first, code.co_name, last, column, last_column, hidden=hidden)
    if hidden:
        return frame
    return _with_source(frame, source_lines(code), context)


def _with_source(frame: Frame, lines: Sequence[str] | None, context: int) -> Frame:
    if lines is None:
        return frame._replace(source=None)
    if not frame.lineno:
        return frame
    start, stop = frame.lineno - 1, frame.end_lineno or frame.lineno
    return frame._replace(
        source="".join(lines[start:stop]),
        before=tuple(lines[max(0, start - context) : start]),
        after=tuple(lines[stop : stop + context]),
    )


def to_dict(entry: Resolved) -> dict[str, Any]:
    if isinstance(entry, str):
        return {"remark": entry}
    return {field: getattr(entry, field) for field in _DICT_FIELDS}


def entry_from(given: FrameLike) -> Resolved:
    if isinstance(given, FrameSummary):
        filename = os.fspath(given.filename)
        columns = given.colno, given.end_colno
        return _checked(
            Frame(filename, given.lineno, given.name, given.end_lineno, *columns, source_in(given))
        )
    if isinstance(given, Mapping):
        if isinstance(given.get("remark"), str) and given["remark"]:
            return str(given["remark"])
        return _checked(Frame(**{field: given[field] for field in _DICT_FIELDS if field in given}))
    if not isinstance(given, tuple | list) or len(given) not in (3, 4):
        raise TypeError("a frame is a FrameSummary, a (filename, lineno, name[, line]) tuple, or a dict")
    return _from_tuple(*given)


def _from_tuple(filename: str, lineno: int, name: str, line: str | None = None) -> Frame:
    frame = _checked(Frame(os.fspath(filename), lineno, name, lineno, source=line))
    if line is not None:
        return frame
    # No code object can vouch for this file later, so its text is taken now.
    linecache.checkcache(frame.filename)
    return frame._replace(source=linecache.getline(frame.filename, lineno or 0))


def _checked(frame: Frame) -> Frame:
    for field, kind in _DICT_FIELDS.items():
        value = getattr(frame, field)
        if not isinstance(value, kind) and (value is not None or field in ("filename", "name")):
            raise TypeError(f"the {field} of a frame must be {kind.__name__}, not {type(value).__name__}")
    return frame
