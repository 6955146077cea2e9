"""The inputs of a SQL query, which are frames registered with its context."""

from __future__ import annotations

import re
from types import FrameType
from typing import Any

from ... import WeakTable
from .steps import UNKNOWN, Step, step_of

_STRINGS_AND_COMMENTS = re.compile(r"'[^']*'|--.*|/\*[\s\S]*?\*/")
_ONLY_READS = re.compile(r"[\s(]*(select|with|from|values|table)\b[^;]*[;\s]*", re.IGNORECASE)
_CHANGES = re.compile(r"\b(insert\s+into|delete\s+from|merge\s+into|update\s+\S+\s+set)\b", re.IGNORECASE)

_tables: WeakTable[dict[str, Step]] = WeakTable()  # by context, and then by name


def table_registered(frame: FrameType, context: Any) -> None:
    variables = frame.f_locals
    _tables[context] = (_tables.get(context) or {}) | {variables["name"]: step_of(variables["frame"])}


def tables_unregistered(frame: FrameType, context: Any) -> None:
    left = context.tables()
    _tables[context] = {name: step for name, step in (_tables.get(context) or {}).items() if name in left}


def inputs(variables: Any) -> list[Step]:
    context, query = variables.get("self"), variables.get("query")
    unseen = Step("a SQL table", UNKNOWN, None, None)
    if not isinstance(query, str) or not hasattr(context, "_ctxt"):
        return [unseen]
    query = _STRINGS_AND_COMMENTS.sub(" ", query)
    if not _ONLY_READS.fullmatch(query) or _CHANGES.search(query):
        _tables[context] = {}  # the statement may have replaced any of them
        return [unseen]
    known = _tables.get(context) or {}
    return [known.get(name, unseen) for name in context._ctxt.get_tables() if _reads(query, name)]


def _reads(query: str, table: str) -> bool:
    name = rf"[\"`]?{re.escape(table)}(?![\w.])"
    in_list = r"from\b(?:(?!\b(?:select|where|by)\b)[\s\S])*,|\)\s*(?:as\s+)?\w*\s*,"
    return bool(re.search(rf"(?i:\b(?:from|join|table)\b|{in_list})[\s(]*{name}", query))
