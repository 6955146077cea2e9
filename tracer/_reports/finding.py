"""Finding: what is known about one failure. It holds origins, and makes text only when asked."""

from __future__ import annotations

from .._capture.origin import Origin
from .._capture.tables import BoundedTable
from .note import format_note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any, Self

    from .view import View

MOST_CANDIDATES = 5
MOST_KEPT = 512

by_note: BoundedTable[str, Finding] = BoundedTable(MOST_KEPT)  # only the note survives a copy or a pickle


class Finding:
    """It does not change once it is made, so that all the failures of one op can share it."""

    def __init__(self, view: View, label: str) -> None:
        self.view = view
        self.label = label
        self.origins: tuple[Origin, ...] = ()  # one, or the candidates
        self.labels: tuple[str, ...] = ()  # of each, if they differ
        self.omitted = 0
        self.certain = False
        self.details: dict[str, Any] = {}
        self.advice: str | None = None
        self.related: dict[str, Origin] = {}  # by heading
        self.others: tuple[Finding, ...] = ()  # earlier ops that this exception object failed, newest first
        self.more_others = 0
        self.is_job = False
        self.was_tracing = False
        self.is_for_a_library = False  # a library asked for the op, on the program's behalf or its own
        self.is_librarys_own = False
        self.is_aside = False  # what `attach(printed=True)` makes
        self.is_minor = False  # either of those two: it is only ever printed, and gives way to any op
        self.is_void = False  # a diagnosis that was put off found nothing to say
        self._as_librarys_own: Finding | None = None
        self._note: str | None = None

    def name_origins(
        self, given: Iterable[Origin | None], labels: Iterable[str] | None, certain: bool
    ) -> None:
        given = list(given)
        labels = [self.label] * len(given) if labels is None else list(map(str, labels))
        named = [(origin, label) for origin, label in zip(given, labels, strict=True) if origin is not None]
        # An op without an origin is a candidate too, though it cannot be shown.
        unknown = len(given) - len(named) if named else 0
        if len(named) > 1:
            named = self._distinct(named)
        self.certain = bool(certain) and len(named) == 1 and not unknown
        self.omitted = len(named[MOST_CANDIDATES:]) + unknown
        self.origins = tuple(origin for origin, _ in named[:MOST_CANDIDATES])
        labels = [label for _, label in named[:MOST_CANDIDATES]]
        if self.certain:
            self.label = labels[0]
        elif any(label != self.label for label in labels):
            self.labels = tuple(labels)

    def _distinct(self, named: list[tuple[Origin, str]]) -> list[tuple[Origin, str]]:
        """Those that differ only in hidden frames are one candidate."""
        by_place: dict[object, tuple[Origin, str]] = {}
        for origin, label in named:
            first, first_label = by_place.setdefault(self.view.places(origin), (origin, label))
            if first_label != label:
                by_place[self.view.places(origin)] = first, self.label
        return list(by_place.values())

    def changed(self, **fields: object) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), _note=None, _as_librarys_own=None, **fields)
        return copy

    def as_librarys_own(self) -> Finding:
        if self._as_librarys_own is None:
            self._as_librarys_own = self.changed(is_librarys_own=True, is_minor=True)
        return self._as_librarys_own

    def note(self) -> str:
        if self._note is None:
            self._note = format_note(self)
            by_note[self._note] = self
        return self._note

    def to_dict(self) -> dict[str, Any]:
        data = {
            "label": self.label,
            "certain": self.certain,
            "origins": [self.view.dicts(origin) for origin in self.origins],
            "omitted": self.omitted,
            "details": plain(self.details),
            "note": self.note(),
        }
        if self.labels:
            data["labels"] = list(self.labels)
        if self.related:
            data["related"] = {heading: self.view.dicts(origin) for heading, origin in self.related.items()}
        if self.others:
            data["others"] = [other.to_dict() for other in self.others]
        return data


class DeferredFinding(Finding):
    """Its diagnosis runs when one of the fields that it decides is first read."""

    def __init__(self, view: View, diagnose: Callable[[], Finding], is_job: bool) -> None:
        self.view = view
        self.is_job = is_job
        self.is_aside = self.is_minor = self.is_for_a_library = self.is_librarys_own = False
        self._diagnose = diagnose

    def __getattr__(self, name: str) -> Any:
        self._run_diagnosis()
        return object.__getattribute__(self, name)

    def changed(self, **fields: object) -> Self:
        self._run_diagnosis()
        return super().changed(**fields)

    def _run_diagnosis(self) -> None:
        diagnose = vars(self).get("_diagnose")
        if diagnose is not None:
            vars(self).update(vars(diagnose()), _diagnose=None)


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


def related_places(given: Mapping[str, Origin | None]) -> dict[str, Origin]:
    for heading in given:
        if not heading.endswith(" here:") or heading.endswith(("was built here:", "have been built here:")):
            raise ValueError("a related place has a heading that ends in 'here:', and claims no origin")
    return {heading: origin for heading, origin in given.items() if origin is not None}
