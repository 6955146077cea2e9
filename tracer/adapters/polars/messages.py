"""Reads Polars' error messages. Nothing from them goes into a report."""

from __future__ import annotations

import re
from typing import NamedTuple

# A filter that was moved into a Parquet scan fails with a ComputeError, as if the file were at fault.
_IN_A_SCAN = "parquet: Invalid parameter: "
_QUOTED_EXPRESSION = re.compile(r"in the following expression:\n\t(.*)")
_BAD_VALUES = re.compile(r" for \d+ (?:out of \d+ values|value\(s\)): \[(.*)\]")
_TEMPORARY_COLUMN = re.compile(r"_+POLARS_\w+")
_PARTICULARS = re.compile(r"(?<=parse )`.*?`|(?<=name )`.*?`|(?<=column )'.*?'|\b\d+\b")
_CONVERSION = re.compile(r"conversion from `(\w+).*?` to `(\w+).*?` failed in column '(.*?)' for \d")


class Error(NamedTuple):
    """What diagnosis needs of an exception. The exception itself would keep its frames alive."""

    kind: type[BaseException]
    text: str


class Conversion(NamedTuple):
    source: str  # the first word of a type's short name, such as `i64` or `datetime`
    target: str
    column: str
    values: set[str]


def complaint(error: Error) -> str:
    """The first paragraph. The rest describes the plan, and so differs between a query and its parts."""
    return _TEMPORARY_COLUMN.sub("", error.text.removeprefix(_IN_A_SCAN).partition("\n\n")[0]).strip()


def conversion(error: Error) -> Conversion | None:
    found = _CONVERSION.match(complaint(error))
    if found is None:
        return None
    return Conversion(found[1], found[2], found[3], _bad_values(error))


def missing_column(error: Error) -> str | None:
    found = re.match(r'(?:unable to find column )?"(.*?)"(?:; valid columns| not found)', complaint(error))
    if found is None or error.kind.__name__ != "ColumnNotFoundError":
        return None
    return found[1]


def suggested_column(error: Error) -> str | None:
    found = re.search(r'Did you mean "(.*)"\?', error.text)
    return found[1] if found else None


def mismatched_keys(error: Error) -> tuple[str, ...]:
    """The left key and the right one, if a join failed for their types."""
    found = re.search(r"`(.*?)`: .* on left does not match `(.*?)`: ", complaint(error))
    return found.groups() if found else ()


def failed_validation(error: Error) -> str | None:
    """What a join's keys did not fulfil, such as `m:1`."""
    found = re.match(r"join keys did not fulfill (\S+) validation", complaint(error))
    return found[1] if found else None


def quoted_expression(error: Error) -> str:
    found = _QUOTED_EXPRESSION.search(error.text)
    if found is None:
        return ""
    return found[1]


def columns_in(expression: str) -> list[str]:
    return re.findall(r'col\("(.*?)"\)', expression)


def unparsed_text(error: Error) -> bytes | None:
    """The field of a CSV file, if the message has it byte for byte."""
    found = re.match(r"could not parse `([ -~]+)` as dtype `", complaint(error))
    return found[1].encode() if found else None


def is_alike(one: Error | None, other: Error) -> bool:
    """The same complaint, though perhaps about other rows, or a column under another name."""
    if one is None or _in_general(one) != _in_general(other):
        return False
    return one.kind is other.kind or any(each.text.startswith(_IN_A_SCAN) for each in (one, other))


def is_same(one: Error | None, other: Error) -> bool:
    if one is None or not is_alike(one, other):
        return False
    if complaint(one) == complaint(other):
        return True
    # How many bad values a message lists depends on how the rows were cut into batches.
    return not _bad_values(one).isdisjoint(_bad_values(other))


def _in_general(error: Error) -> str:
    return _PARTICULARS.sub("", _BAD_VALUES.sub("", complaint(error).partition("\n")[0]))


def _bad_values(error: Error) -> set[str]:
    found = _BAD_VALUES.search(complaint(error))
    if found is None:
        return set()
    return set(found[1].split(", "))
