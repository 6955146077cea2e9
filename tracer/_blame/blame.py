"""Blame: an adapter's answer. Only here are its candidates merged."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from .._capture.origin import Origin
from .._render.note import CERTAIN, POSSIBLE, Candidate, Note, plain
from .._render.settings import Settings

type Origins = Origin | Iterable[Origin | None] | None


class Blame:
    """The candidates for a failure, likeliest first. The arguments are those of `attach`.

    `certain` says that the list is complete. The note is certain only if it also has one candidate.
    """

    def __init__(
        self,
        origins: Origins,
        *,
        label: str,
        details: Mapping[str, object] | None = None,
        certain: bool = True,
        labels: Iterable[str] | None = None,
        advice: str | None = None,
        related: Mapping[str, Origin | None] | None = None,
    ) -> None:
        given = [origins] if origins is None or isinstance(origins, Origin) else list(origins)
        self._label = str(label)
        names = [self._label] * len(given) if labels is None else map(str, labels)
        named = zip(given, names, strict=True)
        self._candidates = [Candidate(_checked(origin), name) for origin, name in named if origin is not None]
        # An op without an origin is a candidate too, though it cannot be shown.
        self._unknown = len(given) - len(self._candidates) if self._candidates else 0
        self._is_complete = bool(certain) and not self._unknown
        self._details = plain(dict(details)) if details else {}
        self._advice = advice
        self._related = _related_places(related) if related else {}

    def _only_origin(self) -> Origin | None:
        if self._is_complete and len(self._candidates) == 1:
            return self._candidates[0].origin
        return None

    def _note(self, settings: Settings, is_aside: bool = False) -> Note:
        candidates = self._merged(settings)
        is_certain = self._is_complete and len(candidates) == 1
        return Note(
            settings.view,
            candidates[0].label if is_certain else self._label,
            candidates,
            self._unknown,
            is_certain,
            self._details,
            self._advice,
            self._related,
            expects_an_origin=not (is_aside or self._related),
            started_by=settings.started_by,
        )

    def _merged(self, settings: Settings) -> tuple[Candidate, ...]:
        """Candidates that differ only in hidden frames are one. If their labels differ, it gets the op's."""
        if len(self._candidates) < 2:
            return tuple(self._candidates)
        by_place: dict[object, Candidate] = {}
        for candidate in self._candidates:
            place = settings.view.places(candidate.origin)
            first = by_place.setdefault(place, candidate)
            if first.label != candidate.label:
                by_place[place] = Candidate(first.origin, self._label)
        return tuple(by_place.values())


def _checked(origin: Origin) -> Origin:
    if type(origin) is not Origin:
        raise TypeError(f"expected an Origin, not a {type(origin).__name__}")
    return origin


def check_heading(heading: str) -> None:
    if not heading.endswith(" here:") or heading.endswith((CERTAIN, POSSIBLE)):
        raise ValueError("a related place has a heading that ends in 'here:', and claims no origin")


def _related_places(given: Mapping[str, Origin | None]) -> dict[str, Origin]:
    for heading in given:
        check_heading(heading)
    return {heading: _checked(origin) for heading, origin in given.items() if origin is not None}
