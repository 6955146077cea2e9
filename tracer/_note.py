"""The text of a report. The `traceback` module formats the frames."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from traceback import FrameSummary, StackSummary
from typing import Any

from ._frames import Entry, Frame, summary_of
from ._notebook import cell_name
from ._options import is_tracing
from ._origin import Origin

NOTE_LIMIT = 16_000  # characters
_LINE_LIMIT = 500
_MOST_DETAILS = 8
_MARGIN = "    "

_HOW_TO_TRACE = (
    "To see the line that built it, run `python -m tracer run script.py`, "
    "or build it inside `with tracer.trace():`."
)
_WHY_UNTRACED = (
    "It was built before `tracer.trace()` started (`python -m tracer run` starts first), "
    "or by code that is not marked with `@tracer.builds`."
)


def format_note(
    label: str, origins: Sequence[Origin], omitted: int, certain: bool, details: Mapping[str, Any]
) -> str:
    subject = f"The failing operation, {_one_line(label)},"
    ending = [_one_line(f"{name}: {value}") for name, value in details.items()][:_MOST_DETAILS]
    if omitted:
        ending.insert(0, f"{omitted} more not shown. To tell them apart, run the job in smaller parts.")
    if not origins:
        advice = _WHY_UNTRACED if is_tracing() else _HOW_TO_TRACE
        return "\n".join(["", f"{subject} has no recorded origin.", advice, *ending])

    verb = "was" if certain else "may have been"
    heading = f"\n{subject} {verb} built here:\nTraceback (most recent call last):\n"
    room = (NOTE_LIMIT - sum(len(line) + 1 for line in ending)) // len(origins) - len(heading)
    blocks = [heading + _fitted(format_origin(origin), room) for origin in origins]
    return ("".join(blocks) + "\n".join(ending)).rstrip("\n")


def format_origin(origin: Origin) -> str:
    entries = origin._entries()
    if not hasattr(origin, "_text") or origin._text[0] is not entries:
        origin._text = entries, "".join(_format_entries(entries))
    return origin._text[1]


def _format_entries(entries: Sequence[Entry]) -> Iterator[str]:
    for is_remark, group in groupby(entries, lambda entry: isinstance(entry, str)):
        if is_remark:
            yield from (f"  [{remark}]\n" for remark in group)
        else:
            yield from _Stack([frame for frame in group if not isinstance(frame, str)]).format()


class _Stack(StackSummary):
    def __init__(self, frames: Sequence[Frame]) -> None:
        super().__init__(map(summary_of, frames))
        self._frames = {id(summary): frame for summary, frame in zip(self, frames, strict=True)}

    def format_frame_summary(self, frame_summary: FrameSummary, **options: Any) -> str:
        frame = self._frames[id(frame_summary)]
        text = super().format_frame_summary(frame_summary, **options)
        if cell := cell_name(frame.filename):
            text = text.replace(f'File "{frame.filename}"', cell, 1)
        return _with_context(text, frame) if frame.source and (frame.before or frame.after) else text


def _with_context(text: str, frame: Frame) -> str:
    """Puts the neighbouring lines around a formatted frame, and gives it its indentation back."""
    heading, *body = text.removesuffix("\n").split("\n")
    own = (frame.source or "").removesuffix("\n").split("\n")
    removed = max(0, _indent(own[:1]) - _indent([line.removeprefix(_MARGIN) for line in body[:1]]))
    shared = min(removed, _indent([*frame.before, *own, *frame.after]))
    unprinted = [] if sys.version_info >= (3, 13) else own[1:]  # 3.12 prints only a frame's first line
    lines = [
        *(line[shared:].rstrip() for line in frame.before),
        *(own[0][shared:removed] + line.removeprefix(_MARGIN) for line in body),
        *(line[shared:].rstrip() for line in (*unprinted, *frame.after)),
    ]
    return heading + "\n" + "".join(f"{_MARGIN}{line}\n" for line in lines)


def _indent(lines: Sequence[str]) -> int:
    return min((len(line) - len(line.lstrip()) for line in lines if line.strip()), default=0)


def _fitted(text: str, room: int) -> str:
    """Cuts the middle out of a long traceback, since both its ends matter most."""
    if not text:
        return "  [every frame is hidden; `--full` shows them]\n"
    if len(text) <= room:
        return text
    lines = [_clipped(line) + "\n" for line in text.split("\n")[:-1]]
    if sum(map(len, lines)) <= room:
        return "".join(lines)
    starts = [index for index, line in enumerate(lines) if not line.startswith(_MARGIN)]
    frames = ["".join(lines[start:stop]) for start, stop in zip(starts, [*starts[1:], None], strict=True)]
    room -= 50  # for the line that marks the cut
    inner = _leading(frames[::-1], room * 2 // 3)[::-1] or [frames[-1][: room * 2 // 3].rstrip() + "\n"]
    outer = _leading(frames[: -len(inner)], room - sum(map(len, inner)))
    left_out = len(frames) - len(outer) - len(inner)
    return "".join([*outer, f"  [{left_out} frames are left out here]\n" if left_out else "", *inner])


def _leading(frames: Sequence[str], room: int) -> list[str]:
    kept = []
    for frame in frames:
        room -= len(frame)
        if room < 0:
            break
        kept.append(frame)
    return kept


def _clipped(line: str) -> str:
    return line if len(line) <= _LINE_LIMIT else line[: _LINE_LIMIT - 3] + "..."


def _one_line(text: str) -> str:
    return _clipped(" ".join(text.splitlines()))
