"""Resolved frames: plain data that outlives its code objects. Loaded at the first failure."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from traceback import FrameSummary, StackSummary
from typing import TYPE_CHECKING, Any, NamedTuple

from ._hiding import STAND_IN, Hiding
from ._origin import filename_of
from ._positions import position
from ._source import source_lines

if TYPE_CHECKING:
    from ._origin import Step

CHANGED = "<the source has changed since it was loaded>"


class Frame(NamedTuple):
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


type Entry = Frame | str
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


def resolve(steps: Sequence[Step], rules: Hiding) -> Iterator[Entry]:
    names = [filename_of(step) for step in steps]
    start = max((index for index, name in enumerate(names) if rules.starts_program(name)), default=-1)
    for index, (step, filename) in enumerate(zip(steps, names, strict=True)):
        if isinstance(step, str):
            if index > start:
                yield step
            continue
        hidden = index <= start or rules.hides(filename)
        if len(step) != 2:
            yield step._replace(hidden=True) if hidden else step
            continue
        code, offset = step
        hidden = hidden or code.co_name == STAND_IN
        first, last, column, last_column = position(code, offset)
        frame = Frame(filename, first, code.co_name, last, column, last_column, hidden=hidden)
        yield frame if hidden else _with_source(frame, source_lines(code), rules.context)


def shown(steps: Sequence[Step], rules: Hiding) -> tuple[Entry, ...]:
    entries = [entry for entry in resolve(steps, rules) if isinstance(entry, str) or not entry.hidden]
    frames = [index for index, entry in enumerate(entries) if not isinstance(entry, str)]
    return tuple(entries[: frames[-1] + 1] if frames else ())  # a remark is about the frames after it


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


def summarise(frames: Iterable[Frame]) -> StackSummary:
    return StackSummary(map(summary_of, frames))


def summary_of(frame: Frame) -> FrameSummary:
    lines = (frame.source or "").removesuffix("\n").split("\n")
    whole = frame.lineno and frame.end_lineno and frame.end_lineno - frame.lineno + 1 == len(lines)
    # FrameSummary places its carets rightly only if it is given the text as it would have read it.
    if not frame.source:
        text = CHANGED if frame.source is None else ""
    elif sys.version_info >= (3, 13):
        text = "".join(line.rstrip() + "\n" for line in lines)
    else:
        text = lines[0] + "\n"
    carets = whole and frame.source
    return FrameSummary(
        frame.filename,
        frame.lineno,
        frame.name,
        line=text,
        end_lineno=frame.end_lineno,
        colno=frame.colno if carets else None,
        end_colno=frame.end_colno if carets else None,
    )


def entry_to_dict(entry: Entry) -> dict[str, Any]:
    if isinstance(entry, str):
        return {"remark": entry}
    return {field: getattr(entry, field) for field in _DICT_FIELDS}


def entry_from(given: FrameLike) -> Entry:
    if isinstance(given, FrameSummary):
        return _checked(_from_summary(given))
    if isinstance(given, Mapping):
        if isinstance(given.get("remark"), str) and given["remark"]:
            return str(given["remark"])
        return _checked(Frame(**{field: given[field] for field in _DICT_FIELDS if field in given}))
    if not isinstance(given, tuple | list) or len(given) not in (3, 4):
        raise TypeError("a frame is a FrameSummary, a (filename, lineno, name[, line]) tuple, or a dict")
    filename, lineno, name = given[:3]
    line = given[3] if len(given) == 4 else None
    frame = _checked(Frame(os.fspath(filename), lineno, name, lineno, source=line))
    if line is not None:
        return frame
    # No code object can vouch for this file later, so its text is taken now.
    linecache.checkcache(frame.filename)
    return frame._replace(source=linecache.getline(frame.filename, lineno or 0))


def _from_summary(given: Any) -> Frame:
    text = given._original_lines if sys.version_info >= (3, 13) else given._original_line
    if sys.version_info < (3, 13) and text and given.end_lineno:
        text = text.removesuffix("\n") + "\n" * (given.end_lineno - given.lineno + 1)
    filename = os.fspath(given.filename)
    return Frame(
        filename, given.lineno, given.name, given.end_lineno, given.colno, given.end_colno, text or ""
    )


def _checked(frame: Frame) -> Frame:
    for field, kind in _DICT_FIELDS.items():
        value = getattr(frame, field)
        if not isinstance(value, kind) and (value is not None or field in ("filename", "name")):
            raise TypeError(f"the {field} of a frame must be {kind.__name__}, not {type(value).__name__}")
    return frame
