"""Related places that tell what happened to a column of a table before the op that failed on it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ... import Origin
from . import lines_of

# What a function raises for a value that it cannot use. A lost connection says nothing about a column.
ERRORS_ABOUT_VALUES = (TypeError, ValueError, ArithmeticError, LookupError, AttributeError)

SIDES = ("on the left, ", "on the right, ")  # of a join; one begins the words of an event

_MOST_PLACES = 4
_MOST_IN_A_HEADING = 3
_NAME = re.compile(r"\w[\w .%-]{0,60}")


class Event(NamedTuple):
    """It must be true by itself, whether or not it caused the failure."""

    words: str  # such as "COLUMN was dropped"
    column: object  # its name where the op failed
    origin: Origin | None


def related_places(events: Iterable[Event], shown: Sequence[Origin | None]) -> dict[str, Origin]:
    """Each traceback appears once, and not at all if the note has `shown` it."""
    repeats = set(map(lines_of, shown))
    groups: dict[tuple[object, ...], tuple[Origin, list[Event]]] = {}
    for event in dict.fromkeys(events):
        lines = lines_of(event.origin)
        if event.origin is not None and lines not in repeats:
            groups.setdefault(lines, (event.origin, []))[1].append(event)
    kept = list(groups.values())[:_MOST_PLACES]
    if not kept:
        return {}

    source = "".join(origin.format() for origin in [*shown, *(origin for origin, _ in kept)] if origin)
    places: dict[str, Origin] = {}
    for origin, group in kept:
        clauses = dict.fromkeys(each.words.replace("COLUMN", _called(each.column, source)) for each in group)
        words = ", and ".join(list(clauses)[:_MOST_IN_A_HEADING])
        heading = f"{words[0].upper()}{words[1:]} here:"
        if heading in places:
            heading = f"Likewise, {words} here:"
        places.setdefault(heading, origin)
    return places


def _called(name: object, source: str) -> str:
    """A name may come from a request or from a file, so it is told only if the note's source spells it."""
    if type(name) is str and _NAME.fullmatch(name) and re.search(rf"\b{re.escape(name)}(?!\w)", source):
        return f"column {name!r}"
    return "the column"
