"""The handlers for the places where a flush can fail."""

from __future__ import annotations

from collections.abc import Iterable
from types import FrameType
from typing import Any

from .causes import UNKNOWN, Candidate, Flush, Link, class_of, linking
from .duplicates import later_rows_with_same_key
from .messages import narrow
from .records import State
from .reporting import report
from .statements import Row, Statement, failed_statement, frames_below, is_call


def insert_failed(frame: FrameType, error: BaseException) -> None:
    _saving_failed(frame, error, "INSERT", parameters_at=2)


def update_failed(frame: FrameType, error: BaseException) -> None:
    _saving_failed(frame, error, "UPDATE", parameters_at=2)


def late_update_failed(frame: FrameType, error: BaseException) -> None:
    """The UPDATE that a relationship with `post_update` sends after the other rows."""
    _saving_failed(frame, error, "UPDATE", parameters_at=4)


def _saving_failed(frame: FrameType, error: BaseException, verb: str, parameters_at: int) -> None:
    variables = frame.f_locals
    records, table = variables.get("records"), variables["table"]
    # A bulk statement has no unit of work. It runs at once, so the ordinary traceback shows its line.
    if variables["uowtransaction"] is None or type(records) is not list:
        return
    rows = _rejected_rows(error, verb, table, [Row(record[0], record[parameters_at]) for record in records])
    if not rows:
        return
    flush, candidates, attributes = Flush(variables["uowtransaction"]), [], []
    duplicates = {}
    for row in rows:
        state = row.subject
        columns = _columns_written(row, verb, table)
        at_fault = {key: column for key, column in columns.items() if column.name in (row.columns or ())}
        is_narrowed = bool(at_fault) and (verb == "UPDATE" or len(at_fault) == len(row.columns or ()))
        is_derived = any(_is_derived(state, key, column) for key, column in at_fault.items())
        candidates += flush.saving(state, at_fault if is_narrowed and not is_derived else columns)
        if row.is_a_duplicate:
            in_table = state.mapper._propkey_to_col[table].items()
            duplicates[state] = {key: each for key, each in in_table if each.name in (row.columns or ())}
        if is_narrowed:
            attributes += [f"{class_of(state)}.{key}" for key in at_fault]
    candidates += later_rows_with_same_key(
        flush, table, {state: key for state, key in duplicates.items() if key}
    )
    report(error, _describe(verb, [row.subject for row in rows]), candidates, attributes, rows[0].position)


def _is_derived(state: State, key: str, column: Any) -> bool:
    """True if the value came from a default that reads the row's other values.

    A default that takes no argument cannot, and is known by the wrapper that SQLAlchemy gives it.
    """
    default = getattr(column.default, "arg", None)
    if (key in state.committed_state and state.dict.get(key) is not None) or not callable(default):
        return False
    return getattr(default, "__globals__", {}).get("__name__") != "sqlalchemy.sql.schema"


def _columns_written(row: Row, verb: str, table: Any) -> dict[str, Any]:
    """The columns that the statement sets in this row, by attribute."""
    state = row.subject
    columns: dict[str, Any] = state.mapper._propkey_to_col[table]
    if verb == "INSERT":
        return columns
    return {
        key: column
        for key, column in columns.items()
        if key in state.committed_state and (column.key in row.parameters or _is_sql(state.dict.get(key)))
    }


def _is_sql(value: object) -> bool:
    """True for an SQL expression, which goes into the statement's text and is not a parameter."""
    return any(
        kind.__name__ == "ClauseElement" or "__clause_element__" in vars(kind) for kind in type(value).__mro__
    )


def _rejected_rows(error: BaseException, verb: str, table: Any, rows: list[Row]) -> list[Row]:
    """Those of a batch's rows that may have caused the error, the likeliest first."""
    if vars(error).get("connection_invalidated"):
        return []  # whichever statement came next would have failed
    statement = failed_statement(error, verb, table, rows)
    if statement is None and type(error).__name__ == "StaleDataError" and not frames_below(error):
        # The ORM counted too few rows, and cannot tell which are gone.
        statement = Statement(verb, table, rows)
    if statement is None:
        return []
    narrow(statement)
    first = statement.rows[0]
    if len(rows) > 1:
        position = f"row {rows.index(first) + 1} of {len(rows)}"
        if len(statement.rows) == 1:
            first.position = position
        elif statement.hint and statement.hint.row is first:
            first.position = f"{position} fits {statement.hint.fits}"
    return statement.rows


def _describe(verb: str, states: Iterable[State]) -> str:
    return f"{verb} of {', '.join(dict.fromkeys(map(class_of, states)))}"


def delete_failed(frame: FrameType, error: BaseException) -> None:
    variables = frame.f_locals
    if "del_objects" not in variables or frame.f_back is None:
        return
    table, sent = variables["table"], variables["del_objects"]
    # The parameters know no object, but were made in the order of the caller's list.
    states = [
        state
        for state, _, mapper, connection, _ in frame.f_back.f_locals["states_to_delete"]
        if table in mapper._pks_by_table and connection is variables["connection"]
    ]
    is_in_step = len(states) == len(sent)  # not if shards took turns, so that this one has several batches
    rejected = _rejected_rows(error, "DELETE", table, [Row(index, each) for index, each in enumerate(sent)])
    if not rejected:
        return
    if is_in_step:
        states = [states[row.subject] for row in rejected]
    flush = Flush(variables["uowtransaction"])
    candidates = [each for state in states for each in flush.deleting(state)]
    report(error, _describe("DELETE", states), candidates, position=rejected[0].position)


def association_failed(frame: FrameType, error: BaseException) -> None:
    """A row in the table between the two sides of a many-to-many relationship."""
    variables = frame.f_locals
    relationship, flush = variables["self"].prop, Flush(variables["uowcommit"])
    table, verb, sent = relationship.secondary, "DELETE", variables["secondary_delete"]
    if frames_below(error) and _rows_of_association(variables["secondary_insert"], error, "INSERT", table):
        verb, sent = "INSERT", variables["secondary_insert"]
    elif not frames_below(error) and variables["secondary_update"]:
        return  # a wrong count of rows may be the UPDATE's
    links: dict[tuple[int, ...], list[Link]] = {}
    for link in flush.links:
        if link.relationship is relationship and link.member is not None:
            links.setdefault(_association_of(link), []).append(link)
    candidates = []
    for row in _rows_of_association(sent, error, verb, table):
        found = [each for link in links.get(row.subject, ()) for each in _associating(link, verb, flush)]
        candidates += found or [UNKNOWN]
    report(error, f"{verb} in {table.name}", candidates)


def _rows_of_association(
    sent: list[dict[str, Any]], error: BaseException, verb: str, table: Any
) -> list[Row]:
    rows = [Row(tuple(map(id, parameters.values())), parameters) for parameters in sent]
    return _rejected_rows(error, verb, table, rows)


def _association_of(link: Link) -> tuple[int, ...]:
    """The identities of the values in its row, which are the very objects that the two sides hold."""
    relationship, row = link.relationship, {}
    sides: tuple[tuple[State, Any], ...] = (
        (link.owner, relationship.synchronize_pairs),
        (link.member, relationship.secondary_synchronize_pairs),
    )
    for state, pairs in sides:
        for source, target in pairs:
            columns = state.mapper._propkey_to_col.get(source.table, {})
            key = next((key for key, column in columns.items() if column is source), None)
            row[target.key] = id(state.dict.get(key))
    return tuple(row.values())


def _associating(link: Link, verb: str, flush: Flush) -> list[Candidate]:
    if link.change == ("added" if verb == "INSERT" else "deleted"):
        return [linking(link)]
    if verb == "DELETE" and flush.deletes(link.owner):
        return flush.deleting(link.owner)
    return []


def hook_failed(frame: FrameType, error: BaseException) -> None:
    """A handler of `before_insert`, `before_update` or `before_delete` refused the object."""
    variables, below = frame.f_locals, frames_below(error)
    if "state" not in variables or not isinstance(error, Exception):
        return
    if below and is_call(below[0], "sqlalchemy.orm.persistence", "_connections_for_states"):
        return  # it failed between two objects
    state, flush = variables["state"], Flush(variables["uowtransaction"])
    if flush.deletes(state):
        return report(error, _describe("DELETE", [state]), flush.deleting(state))
    is_new = state.key is None
    columns = {
        key: column
        for in_table in state.mapper._propkey_to_col.values()
        for key, column in in_table.items()
        if is_new or key in state.committed_state
    }
    candidates = flush.saving(state, columns) if columns else []
    candidates += [linking(link) for link in flush.links_of(state) if link.change != "unchanged"]
    report(error, _describe("INSERT" if is_new else "UPDATE", [state]), candidates)


def blanking_failed(frame: FrameType, error: BaseException) -> None:
    """An object lost its parent, but that foreign key is a part of its primary key."""
    variables = frame.f_locals
    work = frame.f_back.f_locals.get("uowcommit") if frame.f_back else None
    if work is not None and type(error) is AssertionError:
        state = variables["dest"]
        candidates = Flush(work).relating(state, variables["r"], is_blank=True)
        report(error, _describe("INSERT" if state.key is None else "UPDATE", [state]), candidates)


def cycle_found(frame: FrameType, error: BaseException) -> None:
    """Rows refer to each other, so none of them can be written or deleted first."""
    below = frames_below(error)
    if type(error).__name__ != "CircularDependencyError" or not below:
        return
    if not is_call(below[0], "sqlalchemy.util.topological", "sort_as_subsets"):
        return
    flush = Flush(frame.f_locals["self"])
    in_cycle = {getattr(action, "state", None) for action in vars(error)["cycles"]} - {None}
    links = [link for state in flush.saved() if state in in_cycle for link in flush.new_links_of(state)]
    candidates = [linking(link) for link in links if link.member in in_cycle]
    for state in flush.deleted():
        if state in in_cycle:
            candidates += flush.deleting(state)
    report(error, None, candidates)
