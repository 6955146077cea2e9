"""The text of a report."""

from __future__ import annotations

from .tracebacks import format_entries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .finding import Finding
    from .frames import Resolved

    type Block = tuple[str, Sequence[Resolved]]  # a heading, and the frames below it

NOTE_LIMIT = 16_000  # characters
_LINE_LIMIT = 500
_MOST_DETAILS = 8
_MARGIN = "    "

# stored.py reads a note by these words.
SUBJECT = "The failing operation"
CERTAIN = "was built here:"
POSSIBLE = "may have been built here:"
UNKNOWN = "has no recorded origin."
SHARED_CALLERS = f"{SUBJECT} is one of several, all reached from here:"
OTHERS = "The same exception object had already failed other operations."
OMITTED = " more not shown."

_TRACEBACK = "Traceback (most recent call last):"
_HOW_TO_TELL = "To tell them apart, run the job in smaller parts."
_HOW_TO_TRACE = (
    "To see the line that built it, run `python -m tracer run script.py`, "
    "or build it inside `with tracer.trace():`."
)
_WHY_UNTRACED = (
    "It was built before `tracer.trace()` started (`python -m tracer run` starts first), "
    "or by code that is not marked with `@tracer.builds`."
)


def format_note(finding: Finding) -> str:
    parts = _origins_of(finding)
    parts += [_one_line(f"{name}: {value}") for name, value in finding.details.items()][:_MOST_DETAILS]
    for heading, origin in finding.related.items():
        parts.append((_one_line(heading), finding.view.folded(origin)))
    parts += _advice_on(finding)
    if finding.others:
        parts.append(OTHERS)
    for other in finding.others:
        parts += _origins_of(other)
    if finding.more_others:
        parts.append(f"{finding.more_others}{OMITTED} Raise a new exception for each, to give it one origin.")
    return "\n" + _joined(parts)


def _origins_of(finding: Finding) -> list[Block | str]:
    if not finding.origins and finding.is_aside:
        return [f"{SUBJECT} is {_one_line(finding.label)}."]
    if not finding.origins:
        why = _WHY_UNTRACED if finding.was_tracing else _HOW_TO_TRACE
        return [f"{SUBJECT}, {_one_line(finding.label)}, {UNKNOWN}", why]
    stacks = [finding.view.folded(origin) for origin in finding.origins]
    labels = finding.labels or [finding.label] * len(stacks)
    shared = _count_shared_callers(stacks)
    blocks: list[Block | str] = [(SHARED_CALLERS, stacks[0][:shared])] if shared else []
    verdict = CERTAIN if finding.certain else POSSIBLE
    for label, stack in zip(labels, stacks, strict=True):
        blocks.append((f"{SUBJECT}, {_one_line(label)}, {verdict}", stack[shared:]))
    return blocks


def _count_shared_callers(stacks: Sequence[Sequence[Resolved]]) -> int:
    """Each candidate keeps at least the frame that built it."""
    if len(stacks) < 2:
        return 0
    shared = 0
    for entries in zip(*stacks, strict=False):
        if len(set(entries)) > 1:
            break
        shared += 1
    for stack in stacks:
        frames = [index for index, entry in enumerate(stack) if not isinstance(entry, str)]
        shared = min(shared, max(frames, default=0))
    while shared and isinstance(stacks[0][shared - 1], str):
        shared -= 1  # a remark is about the frames after it
    return shared


def _advice_on(finding: Finding) -> list[str]:
    if finding.omitted:
        return [f"{finding.omitted}{OMITTED} {_one_line(finding.advice or _HOW_TO_TELL)}"]
    if finding.advice and not finding.certain:
        return [_one_line(finding.advice)]
    return [_HOW_TO_TELL] if len(finding.origins) > 1 else []


def _joined(parts: Sequence[Block | str]) -> str:
    """The tracebacks share the room that the other lines leave."""
    lines = [part if isinstance(part, str) else f"{part[0]}\n{_TRACEBACK}" for part in parts]
    blocks = [index for index, part in enumerate(parts) if not isinstance(part, str)]
    room = NOTE_LIMIT - sum(len(line) + 2 for line in lines)
    for index in blocks:
        text = _fitted(format_entries(parts[index][1]), max(room // len(blocks), 200))
        lines[index] += "\n" + text.removesuffix("\n")
    return "\n".join(lines)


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
