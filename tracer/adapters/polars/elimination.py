"""Rules out what cannot have raised an error, by its message and without the query's data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from . import files, lengths, messages
from .columns import Columns
from .conversions import Conversions, is_lenient
from .messages import Error
from .parts import Op, Part, step_at
from .patterns import data_error_for, fillings_for
from .steps import PROJECTIONS, SQL, STACKING, TABLE, Step, downstream, frames_read_by
from .trials import Trials

type Test = Callable[[Op], bool]

# These only pick rows or columns, so once their schema is known they cannot fail.
_PICKING = frozenset((TABLE, "clone", "cache", "slice", "tail", "reverse", "drop", "rename"))
_WITHOUT_EXPRESSIONS = frozenset(("explode", "unpivot", "with_row_index", "set_sorted", "map_batches"))
_NAMING = re.compile(r"|alias|name\.(prefix|suffix|keep|to_.*case)")
# Only for the order of candidates.
_SELDOM_FAILING = re.compile(
    r"\W+|when|over|sum|mean|min|max|len|count|first|last|is_(not_)?null|not|abs|round|cast|fill_null|"
    r"select.*|with_columns.*|_filter|agg|group_by|sort|unique|join|concat|drop_nulls"
)


class Shortlist(NamedTuple):
    """The ops that have not been ruled out."""

    ops: list[Op]
    is_complete: bool  # the failing op is known to be among them

    @property
    def is_certain(self) -> bool:
        return self.is_complete and len(self.ops) == 1


class _Hints(NamedTuple):
    """No proof, and only for the order of candidates. The strongest comes first."""

    is_quoted: bool
    is_mentioned: bool
    fails_often: bool
    reads_a_mentioned_column: bool


def eliminate(trials: Trials) -> Shortlist:
    """The ops come likeliest first."""
    error = trials.error
    every_op = [each for each in trials.query.ops() if _can_fail(each, trials)]
    columns = Columns(trials)
    test = _test_for_known_error(trials, columns)
    if test is None and trials.query.runs_data:
        for filling in fillings_for(messages.complaint(error)):
            found = trials.without_data(filling)
            if found:
                return Shortlist(found, True)

    left = every_op
    for may_have_failed in (test, _test_for_quoted_columns(error, columns)):
        if may_have_failed is not None:
            left = [op for op in left if _is_opaque(op) or may_have_failed(op)]
    if not left:  # this release of Polars does not behave as the rules assume, so trust none of them
        return _ranked(every_op, error, is_complete=False)
    return _ranked(left, error, is_complete=True)


def without_elimination(trials: Trials) -> Shortlist:
    """Every op that can fail. This makes no call into Polars."""
    ops = [each for each in trials.query.ops() if _can_fail(each, trials)]
    return _ranked(ops, trials.error, is_complete=False)


def _ranked(ops: list[Op], error: Error, *, is_complete: bool) -> Shortlist:
    ranked = sorted(ops, key=lambda op: _hints_for(op, error), reverse=True)
    return Shortlist(ranked, is_complete)


def _hints_for(op: Op, error: Error) -> _Hints:
    message = messages.complaint(error)
    if isinstance(op, Step):
        action = op.kind
        is_quoted = False
        columns = set(op.words)
    else:
        action = op.call
        is_quoted = op.text == messages.quoted_expression(error)
        columns = op.columns() or set()
    is_ordinary = not action or bool(_SELDOM_FAILING.fullmatch(action)) or step_at(op).is_scan
    is_mentioned = bool(re.match(rf"`?(\w+\.)?{re.escape(action.rpartition('.')[2])}`? operation", message))
    words = re.findall(r"\w+", message)
    return _Hints(is_quoted, is_mentioned, not is_ordinary, not columns.isdisjoint(words))


def _is_opaque(op: Op) -> bool:
    if isinstance(op, Step):
        # A function that leaves no frame of the program may have raised anything.
        is_untraceable = op.kind in ("map_batches", "map_groups") and not any(op.functions)
        return op.hides_steps or is_untraceable
    return op.is_cut_off


def _can_fail(op: Op, trials: Trials) -> bool:
    step = step_at(op)
    if step.kind == TABLE:
        return False
    is_about_names = trials.error.kind.__name__ in ("DuplicateError", "ColumnNotFoundError")
    is_checked = step in trials.resolved or trials.error.kind.__name__ == "PanicException"
    if not is_checked or is_about_names or _is_opaque(op):
        return True
    if isinstance(op, Part):
        return op.text.startswith("Series") or not _NAMING.fullmatch(op.call)
    return step.kind not in _PICKING


def _test_for_known_error(trials: Trials, columns: Columns) -> Test | None:
    error = trials.error
    message = messages.complaint(error)
    conversion = messages.conversion(error)
    missing = messages.missing_column(error)
    known = data_error_for(message)
    if conversion is not None:
        return Conversions(trials, columns, conversion).may_have_failed
    if missing is not None:
        return _test_for_missing_column(trials, missing)
    if known is not None:
        return lambda op: known.fits(op) and _fits_details(op, message, trials)
    if lengths.is_about_lengths(error):
        return lengths.may_change_length
    if issubclass(error.kind, OSError):
        return _touches_files
    if error.kind.__name__ == "DuplicateError":
        repeating = [step for step in trials.query.steps if _repeats_a_name(step, message, trials)]
        if repeating:
            return lambda op: op in repeating
        return lambda op: isinstance(op, Step) or _may_name_fields(op)
    return None


def _repeats_a_name(step: Step, message: str, trials: Trials) -> bool:
    """Polars 1.34 does not notice this as it finds a schema."""
    if step.kind == "with_row_index":
        before = trials.schema(step.parents[0]) or ()
        return any(name in before and f"'{name}'" in message for name in step.words)
    if step.kind not in PROJECTIONS:
        return False
    expressions = [part for part in trials.query.parts(step) if part.whole is None]
    names = Counter(name for part in expressions for name in trials.outputs(part) or ())
    return any(count > 1 and f"'{name}'" in message for name, count in names.items())


def _may_name_fields(part: Part) -> bool:
    return bool(re.search(r"struct|field|value_counts|extract_groups|fold|reduce", part.call))


def _touches_files(op: Op) -> bool:
    if isinstance(op, Part):
        return False
    return op.is_scan or op.is_sink or bool(op.functions) or op.is_sql_on_files


def _fits_details(op: Op, message: str, trials: Trials) -> bool:
    if isinstance(op, Part):
        return not (message.startswith("strict integer parsing") and is_lenient(op))
    validation = messages.failed_validation(trials.error)
    if validation is not None:
        return validation in op.words
    if op.paths and messages.unparsed_text(trials.error) and not files.candidate_files(op, trials):
        return False
    if op.kind == SQL and "date" in message.partition(",")[0]:
        return bool(re.search(r"(?i)date|time|'", " ".join(op.words)))
    if op.kind == SQL and re.match(
        r"could not parse|found more fields|parquet:|data type mis|extra col", message
    ):
        return op.is_sql_on_files
    parsed = re.match(r"could not parse .* as dtype `(\w+).*` at column '(.*)' \(column number", message)
    schema = trials.schema(op)
    if parsed is None or schema is None or not op.is_scan:
        return True
    if parsed[2] not in schema:
        return op.renames_columns
    return op.renames_columns or parsed[1] == "str" or schema[parsed[2]]._string_repr() != "str"


def _test_for_missing_column(trials: Trials, name: str) -> Test:
    steps = trials.query.steps
    uneven = [step for step in steps if _stacks_it_on_another_name(step, name, trials)]
    if uneven:
        return lambda op: op in uneven

    # A function may return other columns than it has declared.
    unchecked = downstream([step for step in steps if step.functions], steps)

    def test(op: Op) -> bool:
        step = step_at(op)
        if step in trials.resolved and step not in unchecked:
            if step.is_scan:
                return name in (trials.schema(step) or ())
            if all(name in (trials.schema(parent) or ()) for parent in frames_read_by(step)):
                return False
        if isinstance(op, Part):
            return name in op.own_text and op.call != "alias"
        return step.is_scan or bool(step.functions) or any(name in word for word in step.words)

    return test


def _stacks_it_on_another_name(step: Step, name: str, trials: Trials) -> bool:
    """Polars accepts inputs that differ only in their names, until a later step picks such a column."""
    schema = trials.schema(step) or {}
    if step.kind not in STACKING or name not in schema:
        return False
    inputs = [trials.schema(parent) or {} for parent in step.parents]
    return any(len(each) == len(schema) and name not in each for each in inputs)


def _test_for_quoted_columns(error: Error, columns: Columns) -> Test | None:
    """Whatever the optimiser made of the failing op, it reads one of the columns in the quote."""
    names = messages.columns_in(messages.quoted_expression(error))
    if not names or not columns.known.issuperset(names):
        return None

    def test(op: Op) -> bool:
        if isinstance(op, Part):
            read = op.columns()
            return not read or any(columns.may_read(op.step, read, name) for name in names)
        if op.kind == SQL:
            return any(columns.may_be_read_by_sql(op, name) for name in names)
        has_only_parts = op.only_applies_expressions or op.kind in ("group_by", "sort")
        return not (has_only_parts or op.is_scan or op.is_sink or op.kind in _WITHOUT_EXPRESSIONS)

    return test
