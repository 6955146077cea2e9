"""The text of a report."""

from __future__ import annotations

from .._capture.origin import Origin
from .settings import in_force

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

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
        advice = _WHY_UNTRACED if in_force().is_tracing else _HOW_TO_TRACE
        return "\n".join(["", f"{subject} has no recorded origin.", advice, *ending])

    verb = "was" if certain else "may have been"
    heading = f"\n{subject} {verb} built here:\nTraceback (most recent call last):\n"
    room = (NOTE_LIMIT - sum(len(line) + 1 for line in ending)) // len(origins) - len(heading)
    blocks = [heading + _fitted(origin.format(), room) for origin in origins]
    return ("".join(blocks) + "\n".join(ending)).rstrip("\n")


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
