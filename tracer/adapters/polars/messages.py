"""Reads Polars' error messages. Nothing from them goes into a report."""

from __future__ import annotations

import re

_QUOTED_EXPRESSION = re.compile(
    r"in the following expression:\n\t(.*)|If you want expression: (.*) to be broad"
)
_BAD_VALUES = re.compile(r" for \d+ out of \d+ values: \[(.*)\]")
_TEMPORARY_COLUMN = re.compile(r"_+POLARS_\w+")
_PARTICULARS = re.compile(r"(?<=parse )`.*?`|\b\d+\b")


def first_line(error: BaseException) -> str:
    """The rest describes the plan, and so differs between a query and its parts."""
    return _TEMPORARY_COLUMN.sub("", str(error).partition("\n")[0])


def quoted_expression(error: BaseException) -> str:
    found = _QUOTED_EXPRESSION.search(str(error))
    return (found[1] or found[2]) if found else ""


def is_alike(one: BaseException | None, other: BaseException) -> bool:
    """The same complaint, though perhaps about other rows."""
    return one is not None and type(one) is type(other) and _complaint(one) == _complaint(other)


def is_same(one: BaseException | None, other: BaseException) -> bool:
    if one is None or not is_alike(one, other):
        return False
    # How many bad values a message lists depends on how the rows were cut into batches.
    return first_line(one) == first_line(other) or not _bad_values(one).isdisjoint(_bad_values(other))


def _complaint(error: BaseException) -> str:
    return _PARTICULARS.sub("", _BAD_VALUES.sub("", first_line(error)))


def _bad_values(error: BaseException) -> set[str]:
    found = _BAD_VALUES.search(first_line(error))
    return set(found[1].split(", ")) if found else set()
