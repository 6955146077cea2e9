"""The inputs of a SQL query, which are frames registered with its context."""

from __future__ import annotations

import re
from types import FrameType
from typing import Any

from ... import WeakTable
from .steps import UNSEEN_TABLE, Step, step_of

_QUERY = re.compile(r"(\s|\(|--.*\n|/\*[^*]*\*/)*(select|with|from|values|table)\b", re.IGNORECASE)
_CHANGE = re.compile(r"\binto\b|\b(delete|update)\b[\s\S]*\b(from|set)\b|;\s*\w", re.IGNORECASE)
_FROM = re.compile(r"from|table", re.IGNORECASE)

_tables: WeakTable[dict[str, Step]] = WeakTable()  # by context, and then by name


def table_registered(frame: FrameType, context: Any) -> None:
    variables = frame.f_locals
    _tables[context] = (_tables.get(context) or {}) | {variables["name"]: step_of(variables["frame"])}


def tables_unregistered(frame: FrameType, context: Any) -> None:
    left = context.tables()
    _tables[context] = {name: step for name, step in (_tables.get(context) or {}).items() if name in left}


def read_statement(step: Step, variables: Any) -> None:
    """A table cannot be read without being named after a FROM, so each name there counts as an input."""
    context = variables.get("self")
    query = variables.get("query")
    step.parents = [UNSEEN_TABLE]
    if not isinstance(query, str) or not hasattr(context, "_ctxt"):
        return
    step.words = [query]
    step.may_be_remote = bool(getattr(context, "_catalogs", None))
    if not _QUERY.match(query) or _CHANGE.search(query):
        _tables[context] = {}  # the statement may have replaced any of them
        return
    known = _tables.get(context) or {}
    tables = _FROM.split(query, maxsplit=1)[-1]
    names = [name for name in context._ctxt.get_tables() if _mentions(tables, name)]
    step.parents = [known.get(name, UNSEEN_TABLE) for name in names]
    step.may_be_remote |= step.is_sql_on_files


def _mentions(text: str, table: str) -> bool:
    """Word by word, since quotes in a name are written twice."""
    return all(re.search(rf"\b{word}\b", text, re.IGNORECASE) for word in re.findall(r"\w+", table))
