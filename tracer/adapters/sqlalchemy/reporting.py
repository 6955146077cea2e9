"""Hands candidates and related places to the core. A note names classes and attributes, never a value."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ... import Blame, Origin, attach
from .causes import IN_PLACE, Candidate

_ADVICE = "To tell them apart, call session.flush() after each."
_ADVICE_IN_PLACE = "A dict or a list may have been changed in place since, which the ORM does not see."
# SQLAlchemy 2.0 names no file for what it generates, so that is known by the engine's function beside it.
_CALLED_BY_GENERATED = {("state.py", "_initialize_instance"), ("state_changes.py", "_go")}


def report(
    error: BaseException,
    statement: str | None,
    candidates: list[Candidate],
    attributes: Iterable[str] = (),
    position: str | None = None,
    printed: bool = False,
) -> None:
    """`position` says which row of a batch was rejected, as in "row 4 of 5".

    The candidates cannot wait until the note is wanted: the rollback is about to erase the objects' history.
    """
    if all(candidate.origin is None for candidate in candidates):
        return
    label = f"the {statement}" if statement else candidates[0].label
    details = {}
    if statement:
        details["statement"] = f"{statement}, {position}" if position else statement
    if attributes:
        details["attribute"] = ", ".join(sorted(set(attributes)))
    # A batch from a loop has thousands of rows, but few origins. The exception keeps only those.
    distinct = list({(id(each.origin), each.label): each for each in candidates}.values())

    def diagnose() -> Blame:
        return Blame(
            [None if origin is None else without_generated(origin) for origin, _ in distinct],
            label=label,
            labels=[each.label for each in distinct],
            details=details,
            advice=_ADVICE_IN_PLACE if IN_PLACE in distinct else _ADVICE,
        )

    attach(error, diagnose, label=label, printed=printed)


def show(
    error: BaseException,
    label: str,
    places: Mapping[str, Origin | None],
    details: Mapping[str, object] | None = None,
) -> None:
    """As `Place.show`, for several places, and without SQLAlchemy's generated frames."""
    cleaned = {heading: without_generated(origin) for heading, origin in places.items() if origin is not None}
    related = {heading: origin for heading, origin in cleaned.items() if origin.location() is not None}
    if related:
        attach(error, None, label=label, related=related, details=details)


def without_generated(origin: Origin) -> Origin:
    """Generated code belongs to no package, so its frames would pass for the program's."""
    calls = [(file.replace("\\", "/").rpartition("/orm/")[2], function) for file, function in origin.calls()]
    generated = []
    for index, (file, _) in enumerate(calls):
        beside = calls[max(index - 1, 0) : index + 2]  # a dataclass's __init__ comes after that function
        is_unnamed = file == "<string>" and not _CALLED_BY_GENERATED.isdisjoint(beside)
        if is_unnamed or file.startswith("<sqlalchemy generated"):
            generated.append(index)
    return origin.without(generated)
