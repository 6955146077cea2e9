"""Code that IPython ran, in a terminal or a notebook. People know it by its cell, not by its file."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from types import CodeType
from typing import Any, NamedTuple

from .._capture.tables import BoundedTable, WeakTable


class Excerpt(NamedTuple):
    """A part of a cell that a magic, such as `%%time`, compiled under another file name."""

    cell: str  # the file name of the cell
    offset: int  # how many of the cell's lines come before it
    lines: Sequence[str]


excerpts: WeakTable[Excerpt] = WeakTable()  # by code
excerpts_by_value: BoundedTable[CodeType, Excerpt] = BoundedTable(256)  # for text that was given to `exec`


def excerpt_of(code: CodeType) -> Excerpt | None:
    if code.co_filename == "<string>" and excerpts_by_value:
        with suppress(TypeError):  # generated code may have a constant that has no hash
            return excerpts_by_value.get(code)
    return excerpts.get(code)


def shell() -> Any:
    """The IPython shell of this process, or None."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return None if get_ipython is None else get_ipython()


def name_of(filename: str) -> str | None:
    """Such as "Cell In[3]", which is what IPython's own tracebacks show."""
    compiler = getattr(shell(), "compile", None)
    if not hasattr(compiler, "format_code_name"):
        return None
    words = compiler.format_code_name(filename)  # type: ignore[union-attr]
    return " ".join(words) if words else None


def as_text(filename: str, line: int | None) -> str:
    """A place in a few words: "jobs.py:12", or "Cell In[3], line 2"."""
    cell = name_of(filename)
    return f"{filename}:{line}" if cell is None else f"{cell}, line {line}"


def line_in_cell(code: CodeType, line: int) -> tuple[str, int]:
    """The file and line that a reader knows this line of the code by."""
    excerpt = excerpt_of(code)
    return (code.co_filename, line) if excerpt is None else (excerpt.cell, line + excerpt.offset)
