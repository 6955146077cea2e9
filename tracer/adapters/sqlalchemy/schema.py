"""What the model says of a table's columns and constraints. Columns go by their names in the database."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

_SCALAR_TYPES = ("Boolean", "Float", "Integer", "Numeric", "String")


def _is_a(thing: object, class_name: str) -> bool:
    return any(kind.__name__ == class_name for kind in type(thing).__mro__)


def is_described(table: Any) -> bool:
    """A class can also be mapped to a bare `table()`, which knows no constraints."""
    return _is_a(table, "Table")


def is_another_table(table: Any, name: str) -> bool:
    return name != table.name and any(each.name == name for each in table.metadata.tables.values())


def set_by_triggers(table: Any) -> set[str]:
    """The model marks such a column with a plain `FetchedValue`."""
    return {
        column.name
        for column in table.columns
        if "FetchedValue" in (type(column.server_default).__name__, type(column.server_onupdate).__name__)
    }


def _stored_type(column: Any) -> Any:
    kind = column.type
    while _is_a(kind, "TypeDecorator"):
        kind = kind.impl
    return kind


def columns_of_type(table: Any, class_name: str) -> set[str]:
    return {column.name for column in table.columns if _is_a(column.type, class_name)}


def takes_no_container(column: Any) -> bool:
    """True if a dict or a list is wrong for this column, whatever it holds."""
    return not _is_a(column.type, "TypeDecorator") and any(_is_a(column.type, name) for name in _SCALAR_TYPES)


def columns_of_length(table: Any, length: int) -> set[str]:
    return {
        column.name for column in table.columns if getattr(_stored_type(column), "length", None) == length
    }


def stores_all(table: Any, names: Iterable[str]) -> bool:
    """True if the table has these columns and computes none: a computed value is bad because of others."""
    return set(names) <= {column.name for column in table.columns if column.computed is None}


def columns_of_check(table: Any, name: str) -> set[str] | None:
    """For a check without a name, SQLite gives its text and PostgreSQL makes a name up."""
    holders = [table, *table.columns]
    checks = [each for holder in holders for each in holder.constraints if _is_a(each, "CheckConstraint")]
    for check in checks:
        if check.name == name:
            return _columns_in(table, [check.sqltext])
    if not re.fullmatch(r"[\w-]+", name):
        return _columns_in(table, [name]) if re.search(r"[<>=(]", name) else None
    for check in checks:
        columns = _columns_in(table, [check.sqltext])
        if check.name is None and columns and name == "_".join([table.name, *columns, "check"]):
            return columns
    return None


def columns_of_key(table: Any, names: list[str]) -> set[str] | None:
    """The columns of a unique key, and those that decide whether a partial index holds a row."""
    clauses = [table_column for table_column in table.columns if table_column.name in names]
    for index in table.indexes:
        if index.unique and {column.name for column in index.columns} == set(names):
            clauses += _conditions_of(index)
    return _columns_in(table, clauses)


def _conditions_of(index: Any) -> list[Any]:
    options = index.dialect_kwargs.items()
    return [clause for option, clause in options if option.endswith("_where") and clause is not None]


def _columns_in(table: Any, clauses: Iterable[Any]) -> set[str] | None:
    clauses = list(clauses)
    if not all(isinstance(clause, str) or _is_a(clause, "ClauseElement") for clause in clauses):
        return None
    text = " ".join(word for clause in clauses for word in _words_of(clause))
    names = set()
    for column in table.columns:
        if re.search(rf"(?<!\w){re.escape(column.name)}(?!\w)", text, re.IGNORECASE):
            names.add(column.name)
    return names if names and stores_all(table, names) else None


def _words_of(clause: Any) -> Iterator[str]:
    """The text and column names in a clause. Compiling it instead could run the program's code."""
    if isinstance(clause, str):
        yield clause
    elif _is_a(clause, "TextClause"):
        yield clause.text
    elif _is_a(clause, "ColumnClause"):
        yield clause.name
    else:
        for child in clause.get_children():
            yield from _words_of(child)
