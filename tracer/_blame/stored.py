"""A note again, from what was stored of it: its data, or only its text."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from .._capture.origin import Origin
from .._render.frames import Frame, Resolved
from .._render.note import (
    CERTAIN,
    IN_SHORT,
    OMITTED,
    OTHERS,
    POSSIBLE,
    SHARED_CALLERS,
    SUBJECT,
    UNKNOWN,
    Candidate,
    Note,
)
from .._render.settings import in_force


def from_data(data: dict[str, Any]) -> Note:
    origins = [Origin.from_frames(frames) for frames in data["origins"]]
    labels = data.get("labels") or [data["label"]] * len(origins)
    return Note(
        in_force().view,
        data["label"],
        tuple(map(Candidate, origins, labels)),
        unknown=data["omitted"],
        certain=data["certain"],
        details=data["details"],
        related={heading: Origin.from_frames(frames) for heading, frames in data.get("related", {}).items()},
        others=tuple(map(from_data, data.get("others", ()))),
        stored_text=data["note"],
    )


def is_a_note(text: object) -> bool:
    return type(text) is str and text.startswith("\n" + SUBJECT)


def from_text(text: str) -> Note:
    """It gives files, lines and source, but no columns and no folded frames."""
    newest, _, earlier = text.partition(f"\n{OTHERS}\n")
    others = tuple(map(_parsed, _one_for_each_op(earlier)))
    return replace(_parsed(newest), others=others, stored_text=text)


def _one_for_each_op(text: str) -> list[str]:
    """Candidates are not told from ops: each stands alone, under its own heading."""
    return [SUBJECT + part for part in f"\n{text}".split(f"\n{SUBJECT}")[1:] if part.startswith(", ")]


def _parsed(text: str) -> Note:
    callers: list[Resolved] = []
    candidates: list[Candidate] = []
    labels: list[str] = []
    related: dict[str, Origin] = {}
    details: dict[str, Any] = {}
    unknown, is_certain = 0, False
    for line, body in _paragraphs(text):
        label, _, ending = line.removeprefix(SUBJECT + ", ").rpartition(", ")
        if line == SHARED_CALLERS:
            callers = _entries(body)
        elif line == IN_SHORT:
            unknown += len(body)
        elif line.startswith(SUBJECT) and ending in (CERTAIN, POSSIBLE, UNKNOWN):
            labels.append(label)
            is_certain = ending == CERTAIN
            if ending != UNKNOWN:
                candidates.append(Candidate(Origin((*callers, *_entries(body))), label))
        elif line.startswith(f"{SUBJECT} is "):
            labels.append(line.removeprefix(f"{SUBJECT} is ").removesuffix("."))
        elif line.endswith(" here:"):
            related[line] = Origin(tuple(_entries(body)))
        elif OMITTED in line and line.partition(" ")[0].isdecimal():
            unknown += int(line.partition(" ")[0])
        elif ": " in line:
            name, _, value = line.partition(": ")
            details[name] = value
    label = labels[0] if labels else "an operation"
    return Note(in_force().view, label, tuple(candidates), unknown, is_certain, details, related=related)


def _paragraphs(note: str) -> list[tuple[str, list[str]]]:
    """Each line at the margin, with the indented lines below it."""
    paragraphs: list[tuple[str, list[str]]] = []
    for line in note.lstrip("\n").split("\n"):
        if line.startswith("  "):
            paragraphs[-1][1].append(line)
        elif not line.startswith("Traceback ("):
            paragraphs.append((line, []))
    return paragraphs


def _entries(lines: list[str]) -> list[Resolved]:
    entries: list[Resolved] = []
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if line.startswith("    "):
            continue
        place, _, name = line.strip().rpartition(", in ")
        file, _, number = place.rpartition(", line ")
        if line.startswith("  ["):
            entries.append(line.strip().removeprefix("[").removesuffix("]"))
        elif number.isdecimal():
            filename = file.removeprefix('File "').removesuffix('"')
            source = following.strip() if following.startswith("    ") else ""
            entries.append(Frame(filename, int(number), name, int(number), source=source))
    return entries
