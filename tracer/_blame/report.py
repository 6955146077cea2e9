"""Report: the answer that an exception ends up with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum
from typing import Any

from .._capture.origin import Origin
from .._render.note import Note, plain
from .._render.settings import Settings, in_force
from . import stored


class Priority(IntEnum):
    """Only a report on an op of the program is published or attached. The others give way to any such."""

    NONE = 0  # a diagnosis found nothing to say
    ASIDE = 1  # on a warning or a cancellation: `attach(printed=True)`
    LIBRARY = 2  # a library made the op for its own use, as zarr does for a read
    PROGRAM = 3


class Report:
    """What failed and where it was built. `str()` gives the note."""

    __slots__ = ("_content", "_diagnosis", "_is_job", "_priority")

    def __init__(
        self,
        data: dict[str, Any] | Note | Callable[[], Note | None],
        is_job: bool = False,
        priority: Priority = Priority.PROGRAM,
    ) -> None:
        """`data` is what `to_dict` gave, or a note, or a function that makes one when it is first wanted."""
        self._content = stored.from_data(data) if isinstance(data, dict) else data
        self._diagnosis: Callable[[Settings], Note | None] | None = None  # kept only in a notebook
        self._is_job = is_job
        self._priority = priority

    @property
    def label(self) -> str:
        return self._note().label

    @property
    def certain(self) -> bool:
        return self._note().certain

    @property
    def origins(self) -> tuple[Origin, ...]:
        """The origin, or up to five candidates, without the frames that are hidden."""
        return tuple(map(self._as_shown, self._note().origins))

    @property
    def origin(self) -> Origin | None:
        """The origin if it is certain."""
        return self.origins[0] if self.certain else None

    @property
    def related(self) -> dict[str, Origin]:
        """Other places, by their headings."""
        return {heading: self._as_shown(origin) for heading, origin in self._note().related.items()}

    @property
    def details(self) -> dict[str, Any]:
        details: dict[str, Any] = plain(self._note().details)
        return details

    def to_dict(self) -> dict[str, Any]:
        """Data that JSON can hold; docs/report-file.md gives the format."""
        return self._note().to_dict()

    def __reduce__(self) -> tuple[object, ...]:
        return unpickle_report, (self.to_dict(),)

    def __str__(self) -> str:
        return self._note().text

    def __repr__(self) -> str:
        return f"<Report on {self.label}>"

    def _note(self) -> Note:
        content = self._content
        if isinstance(content, Note):
            return content
        note = content()
        if note is None:
            self._priority = Priority.NONE
            note = Note(in_force().view, "unknown", expects_an_origin=False)
        self._content = note
        return note

    def _final_priority(self) -> Priority:
        """It runs a diagnosis that was put off."""
        self._note()
        return self._priority

    def _with(self, **changes: Any) -> Report:
        return type(self)(replace(self._note(), stored_text=None, **changes), self._is_job, self._priority)

    def _as_shown(self, origin: Origin) -> Origin:
        return Origin(self._note().view.shown(origin))


class PlacesReport(Report):
    """It names no op, only places such as who closed a pool. So it joins another report, and ousts none."""

    __slots__ = ()


def unpickle_report(data: dict[str, Any]) -> Report:
    return Report(data)


unpickle_report.__module__ = "tracer._pickles"
