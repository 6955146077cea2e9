"""Which rows of a statement were being sent when it failed, as the frames of the traceback show it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from ... import owner_of
from .._kit import frames_of
from . import progress

_CONNECTION = "sqlalchemy.engine.base"
_CONTEXT = "sqlalchemy.engine.default"


@dataclass(eq=False)
class Row:
    subject: Any  # the object's state, or another key by which the handler finds its lines
    parameters: dict[str, Any]  # as the ORM passed them
    values: dict[str, Any] = field(default_factory=dict)  # as the driver got them, by column name
    columns: set[str] | None = None  # the names of those that may be at fault, if that is known
    is_a_duplicate: bool = False  # another row has the same values in those
    position: str | None = None  # such as "row 4 of 5", if it is the rejected row of a batch


class Hint(NamedTuple):
    """A row that the database points to without proving it. A trigger may make it point to any."""

    row: Row
    fits: str  # what was observed, in the note's words


@dataclass
class Statement:
    """An INSERT, UPDATE or DELETE that failed."""

    verb: str
    table: Any
    rows: list[Row]  # the rejected row is surely one of them
    driver_error: BaseException | None = None  # only if the driver raised it for this very statement
    positions: list[str | None] = field(default_factory=list)  # the column of each numbered parameter
    hint: Hint | None = None
    accepted: frozenset[Row] = frozenset()  # the driver counted these as written before the error


def frames_below(error: BaseException) -> list[FrameType]:
    """Those that the error left before the one that it is leaving now, outermost first and each once."""
    return list(dict.fromkeys(frames_of(error)))[1:]


def is_call(frame: FrameType, module: str, function: str) -> bool:
    return frame.f_code.co_name == function and frame.f_globals.get("__name__") == module


def failed_statement(error: BaseException, verb: str, table: Any, rows: list[Row]) -> Statement | None:
    """None unless the error came from a statement for some of these rows.

    The ORM's own loop variables may be left from an earlier statement, so rows are matched by identity.
    """
    frames = frames_below(error)
    executes = [index for index, frame in enumerate(frames) if is_call(frame, _CONNECTION, "execute")]
    if not executes:
        return None
    rows = _rows_for(frames[executes[0]].f_locals["parameters"], rows)
    if not rows:
        return None
    # A default or an event handler may have run a statement of its own, and the error is then about that.
    is_nested = len(executes) > 1
    own = frames[executes[0] : executes[1]] if is_nested else frames[executes[0] :]
    statement = Statement(verb, table, rows)
    running = _variables_of(own, _CONNECTION, "_execute_context")
    if _rows_for(running.get("parameters"), rows) != rows:
        return statement  # it was never sent, or a `before_execute` handler replaced the parameters
    if "context" not in running:
        _narrow_to_preparation(statement, own, frames)
    elif not is_nested:
        _narrow_to_execution(statement, running["context"], own)
    return statement


def _rows_for(parameters: Any, rows: list[Row]) -> list[Row]:
    given = parameters if isinstance(parameters, list | tuple) else [parameters]
    by_identity = {id(row.parameters): row for row in rows}
    if any(id(each) not in by_identity for each in given):
        return []
    return [by_identity[id(each)] for each in given]


def _variables_of(frames: list[FrameType], module: str, function: str) -> dict[str, Any]:
    for frame in frames:
        if is_call(frame, module, function):
            return dict(frame.f_locals)
    return {}


def _narrow_to_preparation(statement: Statement, own: list[FrameType], frames: list[FrameType]) -> None:
    """A column's default or its type raised. Both are applied row by row."""
    preparing = _variables_of(own, _CONTEXT, "_init_compiled")
    defaulting = _variables_of(own, _CONTEXT, "_process_execute_defaults")
    current = defaulting.get("param", preparing.get("compiled_params"))
    if current is None:
        return
    prepared = zip(statement.rows, preparing["self"].compiled_parameters, strict=True)
    (row,) = statement.rows = [row for row, parameters in prepared if parameters is current]
    if defaulting:
        return
    index = next(index for index, frame in enumerate(frames) if is_call(frame, _CONTEXT, "_init_compiled"))
    keys = _keys_being_converted(frames[index + 1 :], preparing["flattened_processors"], current)
    names = _column_names(statement.table)
    if keys and keys <= names.keys():
        row.columns = {names[key] for key in keys}


def _keys_being_converted(
    inner: list[FrameType], processors: dict[str, Any], values: dict[str, Any]
) -> set[str]:
    """The comprehension that knew the key has dropped it, but the processor's frame is still there."""
    if not inner:
        return set()
    frame = inner[0]
    code = frame.f_code
    # Columns of one type share their processor's code, so the argument then tells them apart.
    keys = {key for key, each in processors.items() if type(each) is FunctionType and each.__code__ is code}
    if code.co_argcount and owner_of(code.co_filename) == "engine":  # the program's may rebind its argument
        given = frame.f_locals.get(code.co_varnames[0])
        return {key for key in keys if values.get(key) is given} or keys
    return keys


def _narrow_to_execution(statement: Statement, context: Any, own: list[FrameType]) -> None:
    handling = _variables_of(own, _CONNECTION, "_handle_dbapi_exception")
    if not handling or len(context.parameters) != len(statement.rows):
        return
    statement.driver_error = handling["e"]
    names = _column_names(statement.table)
    for row, sent in zip(statement.rows, context.parameters, strict=True):
        by_key = dict(_keys_and_values(context.compiled, sent))
        row.values = {name: by_key[key] for key, name in names.items() if key in by_key}
    statement.positions = [names.get(key) for key in context.compiled.positiontup or ()]
    done = progress.rows_done.get(context)
    if done is not None and done < len(statement.rows):
        statement.hint = Hint(statement.rows[done], "the driver's count of changes")
        if context.dialect.name != "sqlite":
            statement.accepted = frozenset(statement.rows[:done])
    page = _variables_of(own, _CONNECTION, "_exec_insertmany_context").get("imv_batch")
    if page is not None and handling["is_sub_exec"]:
        in_page = set(map(id, page.batch))
        rows = zip(statement.rows, context.parameters, strict=True)
        statement.rows = [row for row, sent in rows if id(sent) in in_page] or statement.rows
        if len(page.replaced_parameters) != len(page.batch) * len(statement.positions):
            statement.positions = []  # some parameters stand outside the rows


def _keys_and_values(compiled: Any, sent: Any) -> Iterator[tuple[str, Any]]:
    if compiled.positional:
        return zip(compiled.positiontup, sent, strict=False)
    unescaped = {escaped: key for key, escaped in compiled.escaped_bind_names.items()}
    return ((unescaped.get(key, key), value) for key, value in sent.items())


def _column_names(table: Any) -> dict[str, str]:
    """By parameter. An UPDATE finds its row by labels; they come first, so that a new value prevails."""
    labels = {column._label: column.name for column in table.primary_key}
    return labels | {column.key: column.name for column in table.columns}
