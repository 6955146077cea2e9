"""A finding again, from what was stored of it: its data, or only its note."""

from __future__ import annotations

from .._capture.origin import Origin
from .finding import Finding, by_note
from .frames import Frame, Resolved
from .note import CERTAIN, OMITTED, OTHERS, POSSIBLE, SHARED_CALLERS, SUBJECT, UNKNOWN
from .settings import in_force

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def from_data(data: dict[str, Any]) -> Finding:
    finding = Finding(in_force().view, data["label"])
    finding.origins = tuple(map(Origin.from_frames, data["origins"]))
    finding.labels = tuple(data.get("labels", ()))
    finding.omitted = data["omitted"]
    finding.certain = data["certain"]
    finding.details = data["details"]
    finding.related = {heading: Origin.from_frames(each) for heading, each in data.get("related", {}).items()}
    finding.others = tuple(map(from_data, data.get("others", ())))
    finding._note = data["note"]
    return finding


def is_a_note(text: object) -> bool:
    return type(text) is str and text.startswith("\n" + SUBJECT)


def from_note(note: str) -> Finding:
    """A note from another process gives files, lines and text, but no columns and no folded frames."""
    finding = by_note.get(note)
    if finding is None:
        newest, _, earlier = note.partition(f"\n{OTHERS}\n")
        finding = _parsed(newest)
        finding.others = tuple(map(_parsed, _one_for_each_op(earlier)))
        finding._note = note
        by_note[note] = finding
    return finding


def _one_for_each_op(text: str) -> list[str]:
    """Candidates are not told from ops: each stands alone, under its own heading."""
    return [SUBJECT + part for part in f"\n{text}".split(f"\n{SUBJECT}")[1:] if part.startswith(", ")]


def _parsed(text: str) -> Finding:
    finding = Finding(in_force().view, "")
    callers: list[Resolved] = []
    labels = []
    for line, body in _paragraphs(text):
        label, _, verdict = line.removeprefix(SUBJECT + ", ").rpartition(", ")
        if line == SHARED_CALLERS:
            callers = _entries(body)
        elif line.startswith(SUBJECT) and verdict in (CERTAIN, POSSIBLE, UNKNOWN):
            labels.append(label)
            finding.certain = verdict == CERTAIN
            if verdict != UNKNOWN:
                finding.origins += (Origin((*callers, *_entries(body))),)
        elif line.endswith(" here:"):
            finding.related[line] = Origin(tuple(_entries(body)))
        elif OMITTED in line and line.partition(" ")[0].isdecimal():
            finding.omitted = int(line.partition(" ")[0])
        elif ": " in line:
            name, _, value = line.partition(": ")
            finding.details[name] = value
    finding.label = labels[0] if labels else "an operation"
    if len(set(labels)) > 1:
        finding.labels = tuple(labels)
    return finding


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
