"""Note: what is said about one failure, as origins, and its text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from .._capture.origin import Origin
from . import cells
from .advice import StartedBy, on_a_missing_origin
from .frames import Resolved
from .tracebacks import format_entries
from .view import View

type Block = tuple[str, Sequence[Resolved]]  # a heading, and the frames below it

MOST_CANDIDATES = 5  # that get a traceback
NOTE_LIMIT = 16_000  # characters
_MOST_IN_SHORT = 20
_LINE_LIMIT = 500
_MOST_DETAILS = 8
_MARGIN = "    "

# stored.py reads a note by these words.
SUBJECT = "The failing operation"
CERTAIN = "was built here:"
POSSIBLE = "may have been built here:"
UNKNOWN = "has no recorded origin."
SHARED_CALLERS = f"{SUBJECT} is one of several, all reached from here:"
IN_SHORT = "The other candidates, in short:"
OTHERS = "The same exception object had already failed other operations."
OMITTED = " more not shown."

_TRACEBACK = "Traceback (most recent call last):"
_HOW_TO_TELL = "To tell them apart, run the job in smaller parts."


class Candidate(NamedTuple):
    origin: Origin
    label: str


@dataclass(frozen=True, eq=False)
class Note:
    """It makes its text only when asked, and all the failures of one op can share it."""

    view: View
    label: str
    candidates: tuple[Candidate, ...] = ()  # one, if it is certain
    unknown: int = 0  # further candidates, whose origins were not recorded
    certain: bool = False
    details: dict[str, Any] = field(default_factory=dict)
    advice: str | None = None
    related: dict[str, Origin] = field(default_factory=dict)  # by heading
    others: tuple[Note, ...] = ()  # on the earlier ops that this exception object failed, newest first
    more_others: int = 0
    expects_an_origin: bool = True  # if it has none, it says how to get one
    started_by: StartedBy | None = None  # of the trace that the op failed under
    stored_text: str | None = None  # of a note that another process made

    @cached_property
    def origins(self) -> tuple[Origin, ...]:
        """Those of the candidates that get a traceback."""
        return tuple(candidate.origin for candidate in self.candidates[:MOST_CANDIDATES])

    @cached_property
    def text(self) -> str:
        return self.stored_text or _format(self)

    def places(self) -> tuple[object, ...]:
        """Equal for notes that show the same tracebacks."""
        related = [(heading, self.view.places(origin)) for heading, origin in self.related.items()]
        return (*map(self.view.places, self.origins), *related, *(other.places() for other in self.others))

    def seen_through(self, view: View) -> Note:
        return replace(self, view=view, others=tuple(other.seen_through(view) for other in self.others))

    def in_short(self, reference: str) -> str:
        """For a note whose tracebacks the reader has seen. `reference` says where, such as "as before"."""
        place = self.view.place(self.origins[0]) if self.certain else None
        where = "" if place is None else f" built at {place},"
        return "\n".join([f"\n{SUBJECT} is {_one_line(self.label)},{where} {reference}.", *_details_of(self)])

    def to_dict(self) -> dict[str, Any]:
        labels = [candidate.label for candidate in self.candidates[:MOST_CANDIDATES]]
        data = {
            "label": self.label,
            "certain": self.certain,
            "origins": [self.view.dicts(origin) for origin in self.origins],
            "omitted": len(self.candidates) - len(self.origins) + self.unknown,
            "details": plain(self.details),
            "note": self.text,
        }
        if any(label != self.label for label in labels):
            data["labels"] = labels
        if self.related:
            data["related"] = {heading: self.view.dicts(origin) for heading, origin in self.related.items()}
        if self.others:
            data["others"] = [other.to_dict() for other in self.others]
        return data


def plain(value: object) -> Any:
    """A copy that JSON can hold."""
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if type(value) is float and abs(value) < float("inf"):  # JSON has no NaN or infinity
        return value
    if value is None or type(value) in (bool, int, str):
        return value
    return str(value)


def _format(note: Note) -> str:
    parts = _candidates_of(note)
    parts += _candidates_in_short(note)
    parts += _details_of(note)
    for heading, origin in note.related.items():
        parts.append((_one_line(heading), note.view.folded(origin)))
    parts += _advice_on(note)
    if note.others:
        parts.append(OTHERS)
    for other in note.others:
        parts += _candidates_of(other)
    if note.more_others:
        parts.append(f"{note.more_others}{OMITTED} Raise a new exception for each, to give it one origin.")
    return "\n" + _joined(parts, note.started_by or StartedBy.CODE)


def _candidates_of(note: Note) -> list[Block | str]:
    if not note.candidates and not note.expects_an_origin:
        return [f"{SUBJECT} is {_one_line(note.label)}."]
    if not note.candidates:
        why = on_a_missing_origin(note.started_by)
        return [f"{SUBJECT}, {_one_line(note.label)}, {UNKNOWN}", why]
    stacks = [note.view.folded(origin) for origin in note.origins]
    shared = _count_shared_callers(stacks)
    blocks: list[Block | str] = []
    if shared:
        blocks.append((SHARED_CALLERS, stacks[0][:shared]))
    ending = CERTAIN if note.certain else POSSIBLE
    for candidate, stack in zip(note.candidates, stacks, strict=False):
        blocks.append((f"{SUBJECT}, {_one_line(candidate.label)}, {ending}", stack[shared:]))
    return blocks


def _candidates_in_short(note: Note) -> list[str]:
    lines = []
    for origin, label in note.candidates[MOST_CANDIDATES : MOST_CANDIDATES + _MOST_IN_SHORT]:
        frames = [entry for entry in note.view.folded(origin) if not isinstance(entry, str)]
        place = cells.as_text(frames[-1].filename, frames[-1].lineno) if frames else "no frame to show"
        lines.append("  " + _one_line(f"{place}: {label}")[:200])
    return [IN_SHORT, *lines] if lines else []


def _details_of(note: Note) -> list[str]:
    return [_one_line(f"{name}: {value}") for name, value in note.details.items()][:_MOST_DETAILS]


def _advice_on(note: Note) -> list[str]:
    not_shown = len(note.candidates[MOST_CANDIDATES + _MOST_IN_SHORT :]) + note.unknown
    if not_shown:
        return [f"{not_shown}{OMITTED} {_one_line(note.advice or _HOW_TO_TELL)}"]
    if note.advice and not note.certain:
        return [_one_line(note.advice)]
    return [_HOW_TO_TELL] if len(note.candidates) > 1 else []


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


def _joined(parts: Sequence[Block | str], started_by: StartedBy) -> str:
    """The tracebacks share the room that the other lines leave."""
    lines = [part if isinstance(part, str) else f"{part[0]}\n{_TRACEBACK}" for part in parts]
    blocks = [index for index, part in enumerate(parts) if not isinstance(part, str)]
    room = NOTE_LIMIT - sum(len(line) + 2 for line in lines)
    for index in blocks:
        text = _fitted(format_entries(parts[index][1]), max(room // len(blocks), 200))
        text = text or f"  [every frame is hidden; {started_by.spell('full')} shows them]\n"
        lines[index] += "\n" + text.removesuffix("\n")
    return "\n".join(lines)


def _fitted(text: str, room: int) -> str:
    """Cuts the middle out of a long traceback, since both its ends matter most."""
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
