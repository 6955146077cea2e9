"""Resolved frames: plain data that outlives its code objects."""

from __future__ import annotations

from collections.abc import Mapping
from os import fspath
from typing import Any, NamedTuple

from .._capture.core import core
from .._capture.positions import position
from .._compat import source_in
from . import cells
from .source import loaded_lines, source_lines, unchecked_lines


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


Frame.__module__ = "tracer._frames"  # the name in pickles, which must not move

type Resolved = Frame | str


class SentFrame(Frame):
    """A frame from a message. Anyone may have written that, so its file name alone never opens a file."""

    digest = ""  # of the sender's copy of the file

    def with_source(self) -> Frame:
        line = self.lineno or 0
        source = "".join(loaded_lines(self.filename, self.digest)[max(0, line - 1) : line])
        return Frame(self.filename, line, self.name, line, source=source)


_DICT_FIELDS: dict[str, type] = {
    "filename": str,
    "lineno": int,
    "name": str,
    "end_lineno": int,
    "colno": int,
    "end_colno": int,
    "source": str,
}


def without_source(call: core.Call, hidden: bool) -> Frame:
    first, last, column, last_column = position(call.code, call.offset)
    return Frame(call.code.co_filename, first, call.code.co_name, last, column, last_column, hidden=hidden)


def with_source(call: core.Call, context: int) -> Frame:
    frame = without_source(call, hidden=False)
    excerpt = cells.excerpt_of(call.code)
    lines = source_lines(call.code) if excerpt is None else excerpt.lines
    if lines is None:
        return frame._replace(source=None)
    if not frame.lineno:
        return frame
    start, stop = frame.lineno - 1, frame.end_lineno or frame.lineno
    frame = frame._replace(
        source="".join(lines[start:stop]),
        before=tuple(lines[max(0, start - context) : start]),
        after=tuple(lines[stop : stop + context]),
    )
    if excerpt is None:
        return frame
    return frame._replace(
        filename=excerpt.cell, lineno=start + 1 + excerpt.offset, end_lineno=stop + excerpt.offset
    )


def to_dict(entry: Resolved) -> dict[str, Any]:
    if isinstance(entry, str):
        return {"remark": entry}
    return dict(zip(_DICT_FIELDS, entry, strict=False))


def entry_from(given: Any) -> Resolved:
    if any(kind.__name__ == "FrameSummary" for kind in type(given).__mro__):
        place = fspath(given.filename), given.lineno, given.name, given.end_lineno
        return _checked(Frame(*place, given.colno, given.end_colno, source_in(given)))
    if isinstance(given, Mapping):
        if isinstance(given.get("remark"), str) and given["remark"]:
            return str(given["remark"])
        return _checked(Frame(**{field: given[field] for field in _DICT_FIELDS if field in given}))
    if not isinstance(given, tuple | list) or len(given) not in (3, 4):
        raise TypeError("a frame is a FrameSummary, a (filename, lineno, name[, line]) tuple, or a dict")
    return _from_tuple(*given)


def _from_tuple(filename: str, lineno: int, name: str, line: str | None = None) -> Frame:
    frame = _checked(Frame(fspath(filename), lineno, name, lineno, source=line))
    if line is not None:
        return frame
    # No code object can vouch for this file later, so its text is taken now.
    text = "".join(unchecked_lines(frame.filename)[max(0, lineno - 1) : lineno]) if lineno else ""
    return frame._replace(source=text)


def _checked(frame: Frame) -> Frame:
    for field, kind in _DICT_FIELDS.items():
        value = getattr(frame, field)
        if not isinstance(value, kind) and (value is not None or field in ("filename", "name")):
            raise TypeError(f"the {field} of a frame must be {kind.__name__}, not {type(value).__name__}")
    return frame
