"""How far the driver got in a batch.

SQLite counts the rows of triggers and cascades too, so its number is only a hint. psycopg counts those that
the server confirmed, and leaves out any that a trigger skipped, so the rejected row comes no earlier.
"""

from __future__ import annotations

from types import FrameType
from typing import Any

from ... import WeakTable

# By execution context.
_count_at_start: WeakTable[int] = WeakTable()
rows_done: WeakTable[int] = WeakTable()


def batch_started(frame: FrameType, _: object) -> None:
    context = frame.f_locals["context"]
    count = _count_of_changes(context)
    if count is not None:
        _count_at_start[context] = count


def batch_failed(frame: FrameType, _: BaseException) -> None:
    context = frame.f_locals["context"]
    if context is not None and context.dialect.driver == "psycopg":
        # The asyncio dialect wraps psycopg's cursor.
        rows_done[context] = max(getattr(context.cursor, "_cursor", context.cursor).rowcount, 0)
    before, now = _count_at_start.get(context), _count_of_changes(context)
    if before is not None and now is not None:
        rows_done[context] = now - before


def _count_of_changes(context: Any) -> int | None:
    if context is None or context.dialect.name != "sqlite" or context.root_connection.invalidated:
        return None
    database = context.root_connection.connection.driver_connection
    try:
        return int(database.total_changes)
    except (AttributeError, ValueError, context.dialect.loaded_dbapi.Error):
        return None  # another driver, or a closed connection
