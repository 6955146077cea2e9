"""What a driver's error proves about the row and the column at fault.

Values are compared here, and go no further. Only those of plain types are touched, so none of the
program's code runs.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import schema
from .statements import Failure, Row

_PRINTED_WHOLE = re.compile(r"[\w-][\w .@-]{0,14}")


@dataclass
class Clue:
    columns: set[str] | None = None  # the fault is in these
    fits: Callable[[Row], bool] | None = None  # the culprit passes this test
    is_bad: Callable[[str, Any], bool] | None = None  # the column and value at fault pass this one
    unique: tuple[str, ...] = ()  # the columns of a key that was there already


def narrowed(failure: Failure) -> list[Row]:
    """The rows that may be the culprit, the likeliest first. A clue that fits no row is ignored."""
    clue = _clue_in(failure) or Clue()
    rows = failure.rows
    if clue.fits is not None:
        rows = list(filter(clue.fits, rows)) or rows
    if clue.columns:
        for row in rows:
            row.columns, row.is_a_duplicate = clue.columns, bool(clue.unique)
    if clue.is_bad is not None:
        for row in rows:
            row.columns = {name for name, value in row.values.items() if clue.is_bad(name, value)} or None
        rows = [row for row in rows if row.columns] or rows
    repeats = _repeats(rows, clue.unique)
    return sorted(rows, key=lambda row: (row is not failure.likeliest, row not in repeats))


def _repeats(rows: list[Row], columns: tuple[str, ...]) -> set[Row]:
    """They are only likely: an earlier row may have clashed with one that the table had."""
    seen, repeats = set(), set()
    for row in rows:
        key = tuple(row.values.get(name) for name in columns)
        if key and all(type(value) in (int, str) for value in key):
            if key in seen:
                repeats.add(row)
            seen.add(key)
    return repeats


def _clue_in(failure: Failure) -> Clue | None:
    error: Any = failure.driver_error
    if error is None or not schema.is_described(failure.table):
        return None
    if _package_of(error.__cause__) == "asyncpg":
        error = error.__cause__  # SQLAlchemy wraps it
    match _package_of(error):
        case "sqlite3":
            return _from_sqlite(str(error), failure.table)
        case "psycopg" | "psycopg2" if hasattr(error, "diag"):
            diag = error.diag
            said = Diagnosis(
                diag.sqlstate or "",
                diag.message_primary or str(error),
                diag.message_detail or "",
                diag.table_name,
                diag.column_name,
                diag.constraint_name,
                diag.context,
            )
            return _from_postgresql(said, failure)
        case "asyncpg":
            return _from_asyncpg(error, failure)
    if type(error) is OverflowError and error.args == ("Python int too large to convert to SQLite INTEGER",):
        return Clue(is_bad=lambda _, value: isinstance(value, int) and not _fits_in(64, value))
    return None


def _package_of(error: object) -> str:
    return type(error).__module__.partition(".")[0]


def _fits_in(bits: int, value: int) -> bool:
    limit = 1 << (bits - 1)
    return -limit <= int.__int__(value) < limit


def _null_in(column: str) -> Clue:
    return Clue({column}, fits=lambda row: row.values.get(column) is None)


def _of_type(name: str) -> Clue:
    return Clue(is_bad=lambda _, value: type(value).__name__ == name.rpartition(".")[2])


def _from_sqlite(message: str, table: Any) -> Clue | None:
    unsupported = re.match(r"Error binding parameter \d+: type '(.+)' is not supported", message)
    if unsupported:
        return _of_type(unsupported[1])
    kind, _, subject = message.partition(" constraint failed: ")
    if kind == "CHECK":
        return Clue(schema.columns_of_check(table, subject))
    if kind == "UNIQUE" and subject.startswith("index '"):
        return Clue(schema.columns_of_index(table, subject.split("'")[1]))
    # A trigger's statement may have failed on another table, and then these names are not found.
    names = [name.removeprefix(f"{table.name}.") for name in subject.split(", ")]
    if not schema.stores_all(table, names):
        return None
    if kind == "NOT NULL":
        return _null_in(names[0])
    if kind == "UNIQUE":
        return Clue(schema.columns_of_key(table, names), unique=tuple(names))
    return None


@dataclass
class Diagnosis:
    """The fields of an error from PostgreSQL."""

    code: str
    message: str
    detail: str
    table: str | None
    column: str | None
    constraint: str | None
    context: str | None


def _from_asyncpg(error: Any, failure: Failure) -> Clue | None:
    message = error.args[0] if error.args and type(error.args[0]) is str else ""
    refused = re.match(r"invalid input for query argument \$(\d+)(?: in element #(\d+))?", message)
    if refused and failure.positions:
        # A page of rows is one statement, whose parameters are numbered through.
        index, position = divmod(int(refused[1]) - 1, len(failure.positions))
        index += int(refused[2] or 0)
        name = failure.positions[position]
        return Clue({name} if name else None, fits=failure.rows[index : index + 1].__contains__)
    code, detail = getattr(error, "sqlstate", None), getattr(error, "detail", None)
    places = [
        getattr(error, name, None) for name in ("table_name", "column_name", "constraint_name", "context")
    ]
    return _from_postgresql(Diagnosis(code or "", message, detail or "", *places), failure)


def _from_postgresql(said: Diagnosis, failure: Failure) -> Clue | None:
    table = failure.table
    if said.context and not said.context.startswith("unnamed portal parameter"):
        return None  # it came from a trigger or a cascade
    if said.code.startswith("23"):
        return _from_constraint(said, table, failure.verb == "DELETE")
    unsupported = re.match(r"(?:cannot|can't) adapt type '(.+?)'", said.message)
    if unsupported:
        return _of_type(unsupported[1])
    too_long = re.fullmatch(r"value too long for type character(?: varying)?\((\d+)\)", said.message)
    if too_long:
        return _longer_than(int(too_long[1]), table)
    unreadable = re.fullmatch(r'invalid input (?:syntax|value) for [^:]+: "(.*)"', said.message, re.DOTALL)
    if unreadable:
        return Clue(is_bad=lambda _, value: type(value) is str and value == unreadable[1])
    if said.message == "integer out of range":
        integers = schema.columns_of_type(table, "Integer") - schema.columns_of_type(table, "BigInteger")
        return Clue(is_bad=lambda name, value: name in integers and not _is_an_int32(value))
    return None


def _is_an_int32(value: object) -> bool:
    return value is None or (type(value) is int and _fits_in(32, value))


def _longer_than(length: int, table: Any) -> Clue:
    limited = schema.columns_of_length(table, length)

    def is_bad(name: str, value: object) -> bool:
        is_short = value is None or (type(value) is str and len(value) <= length)
        return name in limited and not is_short

    return Clue(is_bad=is_bad)


def _from_constraint(said: Diagnosis, table: Any, is_a_delete: bool) -> Clue | None:
    is_referenced = said.message.startswith(f'update or delete on table "{table.name}" ')
    if said.code == "23502" and said.table == table.name and schema.stores_all(table, [said.column or ""]):
        return _null_in(said.column or "")
    if said.code == "23514" and said.table == table.name:
        return Clue(schema.columns_of_check(table, said.constraint or ""), fits=_shown_in(said.detail, table))
    key = re.match(
        r"Key \((.+?)\)=\((.*)\) (?:already exists|is not present|is still ref)", said.detail, re.DOTALL
    )
    is_ours = is_referenced or (said.table == table.name and not said.message.startswith("update or delete"))
    if key is None or not is_ours:
        return None
    names = [name.strip('"') for name in key[1].split(", ")]
    if not schema.stores_all(table, names):
        return Clue(schema.columns_of_index(table, said.constraint or ""))
    if said.code == "23505":
        return Clue(schema.columns_of_key(table, names), _has_key(names, key[2], table), unique=tuple(names))
    has_key = _has_key(names, key[2], table)
    if is_referenced:  # the key is the old one, which an UPDATE of it does not send as that column's value
        return Clue(set(names), has_key if is_a_delete else None)
    if has_key is None:
        return Clue(set(names))
    return Clue(set(names), lambda row: has_key(row) and not _is_null_throughout(row, names))


def _is_null_throughout(row: Row, names: list[str]) -> bool:
    """Such a foreign key refers to nothing, and so cannot be missing."""
    return all(name in row.values and row.values[name] is None for name in names)


def _texts_of(table: Any) -> Callable[[Row, str], str | None]:
    """Gives a value as the server prints it, or None if the server may have converted it."""
    integers, strings = schema.columns_of_type(table, "Integer"), schema.columns_of_type(table, "String")
    rewritten = schema.set_by_triggers(table)

    def text_of(row: Row, name: str) -> str | None:
        value = row.values.get(name)
        is_printed_as_sent = (
            (type(value) is int and name in integers and _fits_in(64, value))
            or (type(value) is str and name in strings)
            or (type(value).__module__, type(value).__name__) == ("uuid", "UUID")
        )
        return str(value) if is_printed_as_sent and name not in rewritten else None

    return text_of


def _loosely(text: str) -> str:
    """A column may pad a value, and a trigger may change its case or its punctuation."""
    return "".join(filter(str.isalnum, text.casefold()))


def _has_key(names: list[str], shown: str, table: Any) -> Callable[[Row], bool] | None:
    text_of = _texts_of(table)
    parts = shown.split(", ") if len(names) > 1 else [shown]
    if len(parts) != len(names):
        return None  # a value holds a comma

    def fits(row: Row) -> bool:
        texts = zip((text_of(row, name) for name in names), parts, strict=True)
        return all(text is None or _loosely(text) == _loosely(part) for text, part in texts)

    return fits


def _shown_in(detail: str, table: Any) -> Callable[[Row], bool]:
    """The server prints the whole row, in an order that the model may not share, and cuts long values."""
    text_of = _texts_of(table)
    parts = {part.strip().casefold() for part in re.split(r"[(),]", detail)}

    def fits(row: Row) -> bool:
        texts = [text_of(row, name) or "" for name in row.values]
        return all(text.strip().casefold() in parts for text in texts if _PRINTED_WHOLE.fullmatch(text))

    return fits
