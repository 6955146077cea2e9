"""Resolved frames as the text of a traceback. The `traceback` module places the carets."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from traceback import FrameSummary, StackSummary
from typing import Any

from .._compat import TRACEBACKS_SHOW_EVERY_LINE
from .frames import Frame, Resolved

_CHANGED = "<the source has changed since it was loaded>"
_MARGIN = "    "


def summarise(entries: Iterable[Resolved]) -> StackSummary:
    return StackSummary(_summary_of(entry) for entry in entries if isinstance(entry, Frame))


def format_entries(entries: Iterable[Resolved]) -> str:
    parts: list[str] = []
    frames: list[Frame] = []
    for entry in entries:
        if isinstance(entry, Frame):
            frames.append(entry)
        else:
            parts += [*_Stack(frames).format(), f"  [{entry}]\n"]
            frames = []
    return "".join([*parts, *_Stack(frames).format()])


def _summary_of(frame: Frame) -> FrameSummary:
    place = frame.filename, frame.lineno, frame.name
    if not frame.source:
        return FrameSummary(
            *place, line=_CHANGED if frame.source is None else "", end_lineno=frame.end_lineno
        )
    # FrameSummary places its carets rightly only if it is given the text as it would have read it.
    lines = frame.source.removesuffix("\n").split("\n")
    text = lines[0] + "\n"
    if TRACEBACKS_SHOW_EVERY_LINE:
        text = "".join(line.rstrip() + "\n" for line in lines)
    summary = FrameSummary(*place, line=text, end_lineno=frame.end_lineno)
    if frame.lineno and frame.end_lineno and frame.end_lineno - frame.lineno + 1 == len(lines):
        summary.colno, summary.end_colno = frame.colno, frame.end_colno
    return summary


class _Stack(StackSummary):
    def __init__(self, frames: Sequence[Frame]) -> None:
        super().__init__(map(_summary_of, frames))
        self._frames = {id(summary): frame for summary, frame in zip(self, frames, strict=True)}

    def format_frame_summary(self, frame_summary: FrameSummary, **options: Any) -> str:
        frame = self._frames[id(frame_summary)]
        text = super().format_frame_summary(frame_summary, **options)
        cell = _cell_name(frame.filename)
        if cell:
            text = text.replace(f'File "{frame.filename}"', cell, 1)
        if frame.source and (frame.before or frame.after):
            return _with_context(text, frame)
        return text


def _cell_name(filename: str) -> str | None:
    """Such as "Cell In[3]", which is what IPython's own tracebacks show for a cell's file."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    name = getattr(getattr(shell, "compile", None), "format_code_name", lambda _: None)(filename)
    return " ".join(name) if name else None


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
