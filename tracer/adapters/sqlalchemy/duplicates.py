"""Two rows of one flush with the same unique key. The flush's order decides which the database refuses."""

from __future__ import annotations

from typing import Any

from .causes import Candidate, Flush
from .records import State, when_set

_PLAIN_MODULES = ("builtins", "datetime", "decimal", "uuid")


def later_rows_with_same_key(
    flush: Flush, table: Any, rejected: dict[State, dict[str, Any]]
) -> list[Candidate]:
    """The lines that gave another row the key of a rejected one, unless they surely came first.

    `rejected` has the columns of that key, by attribute.
    """
    if not rejected:
        return []
    names = sorted(column.name for column in next(iter(rejected.values())).values())
    earliest: dict[object, int] = {}
    for state, columns in rejected.items():
        key, time = _key_of(state, columns, names), max(when_set(state, each) or 0 for each in columns)
        earliest[key] = min(time, earliest.get(key, time))

    candidates = []
    for state in flush.saved():
        in_table = state.mapper._propkey_to_col.get(table, {})
        columns = {attribute: column for attribute, column in in_table.items() if column.name in names}
        key = _key_of(state, columns, names)
        if state in rejected or key is None or key not in earliest:
            continue
        later = {
            attribute: column
            for attribute, column in columns.items()
            if _was_written_after(state, attribute, earliest[key])
        }
        if later:
            candidates += flush.saving(state, later)
    return candidates


def _was_written_after(state: State, attribute: str, time: int) -> bool:
    if state.key is not None and attribute not in state.committed_state:
        return False
    own_time = when_set(state, attribute)
    return own_time is None or own_time > time


def _key_of(state: State, columns: dict[str, Any], names: list[str]) -> object:
    """None if it has a null, and so cannot clash."""
    by_name = {column.name: state.dict.get(attribute) for attribute, column in columns.items()}
    values = [by_name.get(name) for name in names]
    if any(value is None for value in values):
        return None
    return tuple(map(_comparable, values))


def _comparable(value: object) -> object:
    """An index may ignore case. Any other object, such as a member of an enum, is known by identity."""
    if type(value) is str:
        return value.casefold()
    is_plain = type(value).__module__ in _PLAIN_MODULES and not isinstance(value, list | dict | set | tuple)
    return value if is_plain and type(value).__hash__ is not None else (id(value),)
