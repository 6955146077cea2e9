"""From suspects to a report. It names classes and attributes, never a value."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ... import Origin, attach
from .causes import IN_PLACE, Suspect

_ADVICE = "To tell them apart, call session.flush() after each."
_ADVICE_IN_PLACE = "A dict or a list may have been changed in place since, which the ORM does not see."
_MOST_NAMED = 5
# SQLAlchemy 2.0 names no file for what it generates, so that is known by the engine's function beside it.
_CALLED_BY_GENERATED = {("state.py", "_initialize_instance"), ("state_changes.py", "_go")}


def report(
    error: BaseException, statement: str | None, suspects: list[Suspect], attributes: Iterable[str] = ()
) -> None:
    """One line is certain only if it is behind every suspect."""
    if all(suspect.origin is None for suspect in suspects):
        return
    origins, labels = zip(*_by_line(suspects, f"the {statement or 'change'}"), strict=True)
    details = {"statement": statement, "attribute": ", ".join(sorted(set(attributes))[:_MOST_NAMED])}
    attach(
        error,
        origins,
        label=f"the {statement}" if statement else labels[0],
        labels=labels,
        details={name: text for name, text in details.items() if text},
        advice=_ADVICE_IN_PLACE if IN_PLACE in suspects else _ADVICE,
    )


def _by_line(suspects: list[Suspect], common_label: str) -> list[Suspect]:
    """A loop, or a list of objects on one line, is one place to look."""
    # A batch has thousands of suspects, but few origins.
    distinct = {(id(suspect.origin), suspect.label): suspect for suspect in suspects}
    groups: dict[object, list[tuple[Origin, str]]] = {}
    unknown = []
    for origin, label in distinct.values():
        if origin is None:
            unknown.append(Suspect(None, label))
        else:
            origin = _without_generated(origin)
            frames = origin.frames() if len(distinct) > 1 else []
            lines = tuple((frame.filename, frame.lineno) for frame in frames)
            groups.setdefault(lines, []).append((origin, label))
    merged = []
    for group in groups.values():
        origins, labels = zip(*group, strict=True)
        merged.append(Suspect(_whole_lines(origins), labels[0] if len(set(labels)) == 1 else common_label))
    return merged + unknown


def _without_generated(origin: Origin) -> Origin:
    """Generated code belongs to no package, so its frames would pass for the program's."""
    calls = [(file.replace("\\", "/").rpartition("/orm/")[2], function) for file, function in origin.calls()]
    generated = []
    for index, (file, _) in enumerate(calls):
        beside = calls[max(index - 1, 0) : index + 2]  # a dataclass's __init__ comes after that function
        is_unnamed = file == "<string>" and not _CALLED_BY_GENERATED.isdisjoint(beside)
        if is_unnamed or file.startswith("<sqlalchemy generated"):
            generated.append(index)
    return origin.without(generated)


def _whole_lines(origins: tuple[Origin, ...]) -> Origin:
    """Where they differ within a line, no part of it is marked: the first may be the innocent one."""
    frames: list[dict[str, Any]] = origins[0].to_dicts()
    is_changed = False
    for other in origins[1:]:
        for mine, theirs in zip(frames, other.to_dicts(), strict=False):
            if mine != theirs and "filename" in mine:
                mine.update(colno=None, end_colno=None)
                is_changed = True
    return Origin.from_frames(frames) if is_changed else origins[0]
