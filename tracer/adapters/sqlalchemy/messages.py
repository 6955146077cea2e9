"""Narrows a failed statement to a row and a column, by what the driver's error says.

Values are compared here, and go no further. Only those of plain types are touched, so none of the
program's code runs.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import schema
from .statements import Hint, Row, Statement

# A value that has no separator, and that PostgreSQL does not cut at 64 bytes when it prints a whole row.
_PRINTED_WHOLE = r"[\w-][\w .@-]{0,14}|(?a:[\w-][\w .@-]{0,62})"
_KEY = r"(?s)Key \((.+?)\)=\((.*)\) (?:already exists|is not present|is still referenced|is referenced)"
_PARTITION_KEY = r"(?s)Partition key of the failing row contains \((.+?)\) = \((.*)\)\."

# PostgreSQL's SQLSTATE codes.
_ANY_CONSTRAINT = "23"
_NOT_NULL = "23502"
_UNIQUE = "23505"
_CHECK = "23514"


@dataclass
class Violation:
    """What an error says about the row that was rejected. A field that is left out rules nothing out."""

    columns: set[str] | None = None  # the bad value is in one of these
    rows: list[Row] | None = None  # it is one of these, the likeliest first
    is_bad: Callable[[str, Any], bool] | None = None  # true of the bad column's name and value
    is_a_duplicate: bool = False  # another row has the same values in `columns`
    lookalike: Row | None = None  # it was sent with the values in the error, which is no proof


@dataclass
class ServerError:
    """The fields of an error from PostgreSQL, whichever the driver."""

    code: str
    message: str
    detail: str
    table: str | None
    column: str | None
    constraint: str | None
    context: str | None


def narrow(statement: Statement) -> None:
    """Leaves the rows that may have been rejected. If the error fits no row, all of them stay."""
    violation = _violation_in(statement) or Violation()
    rows = violation.rows or statement.rows
    if violation.columns:
        for row in rows:
            row.columns, row.is_a_duplicate = violation.columns, violation.is_a_duplicate
    if violation.is_bad is not None:
        for row in rows:
            row.columns = {name for name, value in row.values.items() if violation.is_bad(name, value)}
        rows = [row for row in rows if row.columns] or rows
    rows = [row for row in rows if row not in statement.accepted] or rows
    if violation.lookalike is not None and violation.lookalike in rows:
        statement.hint = Hint(violation.lookalike, "the values in the error")
    likeliest = statement.hint and statement.hint.row
    statement.rows = sorted(rows, key=lambda row: row is not likeliest)


def _violation_in(statement: Statement) -> Violation | None:
    error: Any = statement.driver_error
    if error is None or not schema.is_described(statement.table):
        return None
    if _package_of(error.__cause__) == "asyncpg":
        error = error.__cause__  # SQLAlchemy wraps it
    match _package_of(error):
        case "sqlite3":
            return _from_sqlite(str(error), statement)
        case "psycopg" | "psycopg2" if hasattr(error, "diag"):
            return _from_psycopg(error, statement)
        case "asyncpg":
            return _from_asyncpg(error, statement)
    if type(error) is OverflowError and error.args == ("Python int too large to convert to SQLite INTEGER",):
        return Violation(is_bad=lambda _, value: isinstance(value, int) and not _fits_in(64, value))
    return None


def _package_of(error: object) -> str:
    return type(error).__module__.partition(".")[0]


def _fits_in(bits: int, value: int) -> bool:
    limit = 1 << (bits - 1)
    return -limit <= int.__int__(value) < limit


def _is_null_to_sqlite(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _of_type(name: str) -> Violation:
    return Violation(is_bad=lambda _, value: type(value).__name__ == name.rpartition(".")[2])


def _from_sqlite(message: str, statement: Statement) -> Violation | None:
    table = statement.table
    unsupported = re.match(r"Error binding parameter \d+: type '(.+)' is not supported", message)
    if unsupported:
        return _of_type(unsupported[1])
    kind, _, subject = message.partition(" constraint failed: ")
    if kind == "CHECK":
        return Violation(schema.columns_of_check(table, subject))
    # A trigger's statement may have failed on another table, and then these names are not found.
    names = [name.removeprefix(f"{table.name}.") for name in subject.split(", ")]
    if not schema.stores_all(table, names):
        return None
    if kind == "NOT NULL":
        rows = [row for row in statement.rows if _is_null_to_sqlite(row.values.get(names[0]))]
        return Violation(set(names), rows)
    if kind == "UNIQUE":
        return Violation(schema.columns_of_key(table, names), is_a_duplicate=True)
    return None


def _from_psycopg(error: Any, statement: Statement) -> Violation | None:
    fields = error.diag
    said = ServerError(
        fields.sqlstate or "",
        fields.message_primary or str(error),
        fields.message_detail or "",
        fields.table_name,
        fields.column_name,
        fields.constraint_name,
        fields.context,
    )
    unsupported = re.match(r"(?:cannot|can't) adapt type '(.+?)'", said.message)
    if unsupported:
        return _of_type(unsupported[1])
    return _from_postgresql(said, statement)


def _from_asyncpg(error: Any, statement: Statement) -> Violation | None:
    message = error.args[0] if error.args and type(error.args[0]) is str else ""
    refused = re.match(r"invalid input for query argument \$(\d+)(?: in element #(\d+))?", message)
    if refused and statement.positions:
        # A page of rows is one statement, whose parameters are numbered through.
        index, position = divmod(int(refused[1]) - 1, len(statement.positions))
        index += int(refused[2] or 0)
        name = statement.positions[position]
        return Violation({name} if name else None, statement.rows[index : index + 1])
    code, detail = getattr(error, "sqlstate", None), getattr(error, "detail", None)
    places = [
        getattr(error, name, None) for name in ("table_name", "column_name", "constraint_name", "context")
    ]
    return _from_postgresql(ServerError(code or "", message, detail or "", *places), statement)


def _from_postgresql(said: ServerError, statement: Statement) -> Violation | None:
    table = statement.table
    if said.context and not said.context.startswith("unnamed portal parameter"):
        return None  # it is about a statement that a trigger or a cascade ran
    if said.code.startswith(_ANY_CONSTRAINT):
        return _from_constraint(said, statement)
    too_long = re.fullmatch(r"value too long for type character(?: varying)?\((\d+)\)", said.message)
    if too_long:
        return _longer_than(int(too_long[1]), table)
    unreadable = re.fullmatch(r'invalid input (?:syntax|value) for [^:]+: "(.*)"', said.message, re.DOTALL)
    if unreadable:
        return Violation(is_bad=lambda _, value: type(value) is str and value == unreadable[1])
    if said.message == "integer out of range":
        integers = schema.columns_of_type(table, "Integer") - schema.columns_of_type(table, "BigInteger")
        return Violation(is_bad=lambda name, value: name in integers and not _is_an_int32(value))
    return None


def _is_an_int32(value: object) -> bool:
    return value is None or (type(value) is int and _fits_in(32, value))


def _longer_than(length: int, table: Any) -> Violation:
    limited = schema.columns_of_length(table, length)

    def is_bad(name: str, value: object) -> bool:
        is_short = value is None or (type(value) is str and len(value) <= length)
        return name in limited and not is_short

    return Violation(is_bad=is_bad)


def _from_constraint(said: ServerError, statement: Statement) -> Violation | None:
    table = statement.table
    referenced = re.match(r'update or delete on table "(.+?)" violates', said.message)
    changed_table = referenced[1] if referenced else said.table
    # An error in a partitioned table names the partition, which the model seldom knows. So any name will
    # do, except that of another table of the model, which a rule or a cascade may have changed.
    if changed_table is None or schema.is_another_table(table, changed_table):
        return None

    key = re.match(_KEY, said.detail) or re.match(_PARTITION_KEY, said.detail)
    if key:
        names = [name.strip('"') for name in key[1].split(", ")]
        if not schema.stores_all(table, names):
            return None  # the key is an expression, such as lower(email)
        if referenced and statement.verb != "DELETE":
            return Violation(set(names))  # the server prints the old key, and an UPDATE sends the new one
        matching = _rows_with_key(names, key[2], statement)
        if referenced and changed_table == table.name:
            return Violation(set(names), matching)  # no trigger can change the key of a row that is deleted
        # The server prints the key as triggers left it, and we cannot see triggers. `n := n + 1` gives one
        # row the very key that another was sent with, so the key only says which row is the likeliest.
        if said.code != _UNIQUE:
            return Violation(set(names), lookalike=matching[0] if matching else None)
        # Rows are written in order, so of those with one key the second is rejected.
        lookalike = matching[:2][-1] if matching else None
        return Violation(schema.columns_of_key(table, names), is_a_duplicate=True, lookalike=lookalike)

    if said.code == _NOT_NULL and said.column and schema.stores_all(table, [said.column]):
        return _from_printed_row(said.detail, statement, {said.column}, null_column=said.column)
    if said.code == _CHECK:
        columns = schema.columns_of_check(table, said.constraint or "")
        return _from_printed_row(said.detail, statement, columns)
    return None


def _as_printed(statement: Statement) -> dict[Row, dict[str, str]]:
    """Each row's values as the server prints them, without those that it may convert or replace."""
    table = statement.table
    integers, strings = schema.columns_of_type(table, "Integer"), schema.columns_of_type(table, "String")
    rewritten = schema.set_by_triggers(table)

    def is_printed_as_sent(name: str, value: Any) -> bool:
        if name in rewritten:
            return False
        if type(value) is int:
            return name in integers and _fits_in(64, value)
        if type(value) is str:
            return name in strings
        return (type(value).__module__, type(value).__name__) == ("uuid", "UUID")

    return {
        row: {name: str(value) for name, value in row.values.items() if is_printed_as_sent(name, value)}
        for row in statement.rows
    }


def _rows_with_key(names: list[str], printed: str, statement: Statement) -> list[Row]:
    """The rows that may have been sent with this key."""
    parts = printed.split(", ") if len(names) > 1 else [printed]
    if len(parts) != len(names):
        return []  # a value holds a comma
    key = dict(zip(names, parts, strict=True))
    matching = []
    for row, texts in _as_printed(statement).items():
        is_null = all(name in row.values and row.values[name] is None for name in names)
        if not is_null and all(texts[name] == key[name] for name in names if name in texts):
            matching.append(row)
    return matching


def _from_printed_row(
    detail: str, statement: Statement, columns: set[str] | None, null_column: str | None = None
) -> Violation:
    """The server prints the whole row as triggers left it, in an order that the model may not share."""
    if not detail or ") = (" in detail:
        return Violation(columns)  # the role may not read the table, or only some of its columns
    parts = Counter(part.strip() for part in re.split(r"[(),]", detail))
    texts = _as_printed(statement)
    # Compare only columns that can be compared in every row, or a row with nothing to compare would fit.
    names = [
        name
        for name in statement.rows[0].values
        if all(re.fullmatch(_PRINTED_WHOLE, each.get(name, "")) for each in texts.values())
    ]

    def is_printed(row: Row, names: list[str]) -> bool:
        return Counter(texts[row][name].strip() for name in names) <= parts

    rows = statement.rows
    if null_column is not None:
        rows = [row for row in rows if row.values.get(null_column) is None]
    matching = [row for row in rows if is_printed(row, [name for name in names if name != null_column])]

    # A trigger may have turned any row into the likeness of another. Only a primary key rules rows out: the
    # ORM could not find a row again if a trigger changed the key that it sent.
    key = [column.name for column in statement.table.primary_key if column.name in names]
    possible = [row for row in statement.rows if is_printed(row, key)]
    possible = list(dict.fromkeys([*matching, *possible]))
    return Violation(columns, possible, lookalike=matching[0] if len(matching) == 1 else None)
