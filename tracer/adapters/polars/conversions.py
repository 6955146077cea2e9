"""Who can have failed to convert a column from one type to another."""

from __future__ import annotations

import re
from collections.abc import Iterable
from types import FrameType
from typing import Any

import polars as pl

from ... import WeakTable
from .columns import Columns
from .messages import Conversion
from .parts import Op, Part
from .stand_ins import with_inner
from .steps import SQL, Step, frames_read_by
from .trials import Trials

_CONVERTING = ("strict_cast", "str.strptime")
_NEVER_CONVERTING = re.compile(
    r"|alias|name\..*|cast|as_struct|implode|is_(not_)?null|over|sort_by|filter|list\.eval|struct\.with_fields"
)
# Most calls take counts and indices as further arguments, but these as their first.
_COUNTING = re.compile(r".*range.*|linear_space.*|dt\.(datetime|duration)|repeat|.*from_code_point")
_PARSING_SQL = re.compile(r"(?i)cast|::|date|time|'|read_|[?:$]")
_INTEGER = re.compile(r"[iu]\d+")
# Other types may be converted by way of a third, which the message then names.
_DIRECT = re.compile(r"[iuf]\d+|str|bool|date|datetime|list|array|struct")

_lenient: WeakTable[bool] = WeakTable()  # by Expr: it parses with `strict=False`, which is not printed


def parser_built(frame: FrameType, built: object) -> None:
    if frame.f_locals["strict"] is False:
        _lenient[built] = True


def is_lenient(part: Part) -> bool:
    return bool(part.built) and all(each in _lenient for each in part.built)


class Conversions:
    def __init__(self, trials: Trials, columns: Columns, failed: Conversion) -> None:
        self._trials = trials
        self._columns = columns
        self._failed = failed

    def may_have_failed(self, op: Op) -> bool:
        if isinstance(op, Step):
            return self._step_may_have(op)
        if op.call == "str.strptime" and is_lenient(op):
            return False
        if op.call in _CONVERTING:
            return self._may_be_source(op.inputs[0]) and self._may_be_target(op)
        if _NEVER_CONVERTING.fullmatch(op.call):
            return False
        return any(self._may_convert_unasked(op, each) for each in op.inputs)

    def _may_convert_unasked(self, part: Part, source: Part) -> bool:
        """A call converts an input to the type of its result, of another input, or of an index."""
        if not self._may_be_source(source):
            return False
        if part.call.startswith("str.") and source.is_literal and self._failed.column in self._columns.known:
            return False  # a pattern may well hold the very value that failed elsewhere
        is_first = source is part.inputs[0]
        if _INTEGER.fullmatch(self._failed.target) and (not is_first or _COUNTING.fullmatch(part.call)):
            return True
        if part.call.startswith("str.") and is_first:
            return False
        return any(self._may_be_target(each) for each in [part, *part.inputs] if each is not source)

    def _may_be_source(self, part: Part) -> bool:
        if not part.inputs and part.is_literal:
            return self._may_be_listed(part.text)
        outputs = self._trials.outputs(part)
        names = part.columns()
        if outputs is None:
            if part.call.startswith(("alias", "name.")) or re.search(r"\.alias\(|\.name\.|field", part.text):
                return True
            return self._columns.may_read(part.step, names, self._failed.column)
        types = _words_of(outputs.values())
        if not part.is_literal and _lacks(types, self._failed.source):
            return False
        names = {*outputs, *_fields_of(outputs.values()), *(names or ())}
        return self._columns.may_read(part.step, names, self._failed.column)

    def _may_be_listed(self, literal: str) -> bool:
        if literal.startswith(("Series", "[", "{")):
            return self._failed.column not in self._columns.known or self._failed.column in literal
        if literal.startswith('"') != (self._failed.source == "str"):
            return False
        # Long values are cut short, and numbers are printed in several ways.
        if self._failed.source == "str":
            return not self._failed.values or any(value[:6] in literal for value in self._failed.values)
        return self._failed.column not in self._columns.known

    def _may_be_target(self, part: Part) -> bool:
        outputs = self._trials.outputs(part)
        if outputs is not None:
            return not _lacks(_words_of(outputs.values()), self._failed.target)
        if part.call == "str.strptime":
            return self._failed.target in ("date", "datetime", "time")
        named = re.fullmatch(r"\.strict_cast\(([IUF])[A-Za-z]+(\d+)\)", part.own_text)
        return named is None or named[1].lower() + named[2] == self._failed.target

    def _step_may_have(self, step: Step) -> bool:
        column = self._failed.column
        if step.kind == SQL:
            if self._failed.source == "str" and step.words and not _PARSING_SQL.search(step.words[0]):
                return False
            return self._columns.may_be_read_by_sql(step, column)
        if step.only_applies_expressions or step.is_grouping:
            return False
        is_known = column in self._columns.known
        converts_columns = step.is_scan or step.kind in ("cast", "match_to_schema", "concat", "union")
        if not converts_columns:
            if step.name in ("sink_delta", "sink_iceberg"):  # to the types of an existing table
                return True
            return not is_known and step.kind in ("shift", "fill_nan", "gather", "pivot")
        schema = self._trials.schema(step)
        if schema is None:
            return True
        before = [self._trials.schema(parent) or {} for parent in frames_read_by(step)]
        for name, after in schema.items():
            if is_known and column not in (name, *_fields_of([after])):
                continue
            is_changed = step.is_scan or any(each.get(name, after) != after for each in before)
            if is_changed and not _lacks(_words_of([after]), self._failed.target):
                return True
        return False


def _lacks(types: set[str], wanted: str) -> bool:
    return wanted not in types and all(_DIRECT.fullmatch(word) for word in types)


def _words_of(types: Iterable[Any]) -> set[str]:
    """The first word of each short name, as messages have them."""
    return {each._string_repr().partition("[")[0] for each in with_inner(types)}


def _fields_of(types: Iterable[Any]) -> set[str]:
    structs = [each for each in with_inner(types) if isinstance(each, pl.Struct)]
    return {field.name for struct in structs for field in struct.fields}
