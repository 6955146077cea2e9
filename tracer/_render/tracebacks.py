"""Resolved frames as the text of a traceback. The `traceback` module places the carets."""

from __future__ import annotations

import unicodedata  # noqa: F401  # now, since a signal or a fork could break an import in a failure
from collections.abc import Iterable, Sequence
from traceback import FrameSummary, StackSummary

from .. import _shadows
from .._capture.tables import BoundedTable
from .._compat import TRACEBACKS_SHOW_EVERY_LINE, frame_formatter
from .._faults import raise_if_interruption
from . import cells
from .frames import Frame, Resolved

_CHANGED = "<the source has changed since it was loaded>"
_MARGIN = "    "
_MOST_REPEATS = 3  # as in Python's own tracebacks

_texts: BoundedTable[Frame, str] = BoundedTable(4096)


def summarise(entries: Iterable[Resolved]) -> StackSummary:
    return StackSummary(_summary_of(entry) for entry in entries if isinstance(entry, Frame))


def format_entries(entries: Iterable[Resolved]) -> str:
    parts: list[str] = []
    last_place, count = None, 0
    for entry in entries:
        place = None if isinstance(entry, str) else (entry.filename, entry.lineno, entry.name)
        if place is None or place != last_place:
            parts += _repeats(count)
            last_place, count = place, 0
        count += 1
        if isinstance(entry, str):
            parts.append(f"  [{entry}]\n")
        elif count <= _MOST_REPEATS:
            parts.append(_text_of(entry))
    return "".join(parts + _repeats(count))


def _repeats(count: int) -> list[str]:
    more = count - _MOST_REPEATS
    if more <= 0:
        return []
    return [f"  [Previous line repeated {more} more time{'s' * (more > 1)}]\n"]


def _text_of(frame: Frame) -> str:
    text = _texts.get(frame)
    if text is None:
        text = _format(frame)
        if frame.source and (frame.before or frame.after):
            text = _with_context(text, frame)
        _texts[frame] = text
    cell = cells.name_of(frame.filename)
    return text.replace(f'File "{frame.filename}"', cell, 1) if cell else text


def _without_carets(frame: Frame) -> str:
    heading = f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}\n'
    line = _CHANGED if frame.source is None else frame.source.partition("\n")[0].strip()
    return f"{heading}{_MARGIN}{line}\n" if line else heading


def _format(frame: Frame) -> str:
    # To place carets, `traceback` imports these two, and would then run the program's file of that name.
    if not frame.source or not _shadows.names.isdisjoint(("ast", "unicodedata")):
        return _without_carets(frame)
    try:
        return _with_carets(_summary_of(frame))
    except Exception as error:
        raise_if_interruption(error)
        return _without_carets(frame)


class _Suppress:
    """`contextlib.suppress`, but for the exception of a signal's handler."""

    def __init__(self, kind: type[Exception]) -> None:
        self._kind = kind

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, self._kind):
            return False
        raise_if_interruption(error)
        return True


_with_carets = frame_formatter(_Suppress)


def _summary_of(frame: Frame) -> FrameSummary:
    place = frame.filename, frame.lineno, frame.name
    if not frame.source:
        line = _CHANGED if frame.source is None else ""
        return FrameSummary(*place, line=line, end_lineno=frame.end_lineno)
    # FrameSummary places its carets rightly only if it is given the text as it would have read it.
    lines = frame.source.removesuffix("\n").split("\n")
    text = lines[0] + "\n"
    if TRACEBACKS_SHOW_EVERY_LINE:
        text = "".join(line.rstrip() + "\n" for line in lines)
    summary = FrameSummary(*place, line=text, end_lineno=frame.end_lineno)
    if frame.lineno and frame.end_lineno and frame.end_lineno - frame.lineno + 1 == len(lines):
        summary.colno, summary.end_colno = frame.colno, frame.end_colno
    return summary


def _with_context(text: str, frame: Frame) -> str:
    """Puts the neighbouring lines around a formatted frame, and gives it its indentation back."""
    heading, *body = text.removesuffix("\n").split("\n")
    own = (frame.source or "").removesuffix("\n").split("\n")
    removed = max(0, _indent(own[:1]) - _indent([line.removeprefix(_MARGIN) for line in body[:1]]))
    shared = min(removed, _indent([*frame.before, *own, *frame.after]))
    unprinted = [] if TRACEBACKS_SHOW_EVERY_LINE else own[1:]
    lines = [
        *(line[shared:].rstrip() for line in frame.before),
        *(own[0][shared:removed] + line.removeprefix(_MARGIN) for line in body),
        *(line[shared:].rstrip() for line in (*unprinted, *frame.after)),
    ]
    return heading + "\n" + "".join(f"{_MARGIN}{line}\n" for line in lines)


def _indent(lines: Sequence[str]) -> int:
    return min((len(line) - len(line.lstrip()) for line in lines if line.strip()), default=0)
