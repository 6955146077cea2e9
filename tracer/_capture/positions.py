"""From a bytecode offset to the lines and columns of its instruction."""

from __future__ import annotations

from types import CodeType

type Position = tuple[int | None, int | None, int | None, int | None]  # line, last line, column, last column

_MOST_TABLES = 64
_tables: dict[int, tuple[CodeType, list[Position]]] = {}  # by id(code), which is cheaper than its hash


def position(code: CodeType, offset: int) -> Position:
    # Without a table, the ops of one long module would each read it from the top.
    table = _tables.get(id(code))
    if table is None:
        if len(_tables) >= _MOST_TABLES:
            _tables.clear()
        table = _tables[id(code)] = code, list(code.co_positions())
    return table[1][offset // 2]
