"""Colours for the text of a note, to match the traceback that it is printed in.

They are added to the finished text, so a note that came from another process gets them too.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable
from itertools import groupby, zip_longest
from typing import Any
from unicodedata import east_asian_width

from .._compat import traceback_colours
from . import cells

type Painter = Callable[[str], str]

_FRAME = re.compile(r'  (File|Cell) (".*"|In\[\d+\]), line (\S+), in (.*)')
_CARETS = re.compile(r" +[~^]+")
_MARGIN = "    "
_RESET, _BOLD, _RED, _GREEN, _CYAN, _ON_YELLOW = (f"\x1b[{code}m" for code in (0, 1, 31, 32, 36, 43))
_RULE = f"{_RED}{'-' * 75}{_RESET}"  # as above IPython's own tracebacks


def without_colours(text: str) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", text.replace(_RULE + "\n", ""))


def as_python(note: str) -> str:
    """In the colours of Python's own tracebacks, with the user's theme if this version has themes."""
    theme = traceback_colours()

    def frame(kind: str, file: str, line: str, function: str) -> str:
        return (
            f"  {kind} {theme.filename}{file}{_RESET}, line {theme.line_no}{line}{_RESET}, "
            f"in {theme.frame}{function}{_RESET}"
        )

    def source(line: str, carets: str) -> str:
        if not carets:
            return line
        colours = {"^": theme.error_highlight, "~": theme.error_range}
        marks = _one_for_each_letter(line, carets)
        return f"{_above_carets(line, marks, colours)}\n{_above_carets(carets, carets, colours)}"

    return _painted(note, theme.type, frame, source)


def as_ipython(note: str) -> str:
    """As IPython shows a traceback: under a rule, with Python's syntax, and the call on yellow."""
    highlight = _highlighter()

    def frame(kind: str, file: str, line: str, function: str) -> str:
        return f"  {_CYAN}{kind} {_GREEN}{file}, line {line}{_RESET}, in {_CYAN}{function}{_RESET}"

    def source(line: str, carets: str) -> str:
        carets = _one_for_each_letter(line, carets)
        start = len(carets) - len(carets.lstrip())
        call = line[start : len(carets)]
        return highlight(line[:start]) + _coloured(call, _ON_YELLOW) + highlight(line[len(carets) :])

    return f"\n{_RULE}" + _painted(note, _BOLD + _RED, frame, source)


def _painted(
    note: str, heading: str, frame: Callable[[str, str, str, str], str], source: Callable[[str, str], str]
) -> str:
    painted = []
    lines = deque(note.split("\n"))
    while lines:
        line = lines.popleft()
        place = _FRAME.fullmatch(line)
        if place:
            line = frame(*place.groups())
        elif line.startswith(_MARGIN):
            has_carets = lines and _CARETS.fullmatch(lines[0])
            line = source(line, lines.popleft() if has_carets else "")
        elif line.endswith(" here:"):
            line = _coloured(line, heading)
        # Python 3.15 gives each line of a note one colour, which would spill into ours.
        painted.append(_RESET + line if line else line)
    return "\n".join(painted)


def _one_for_each_letter(line: str, carets: str) -> str:
    """Carets count the columns of a terminal, where a wide letter takes two."""
    marks, column = [], 0
    for letter in line:
        marks.append(carets[column : column + 1])
        column += 2 if east_asian_width(letter) in "WF" else 1
    return "".join(marks)


def _above_carets(line: str, carets: str, colours: dict[str, str]) -> str:
    runs = groupby(zip_longest(line, carets, fillvalue=""), key=lambda pair: colours.get(pair[1], ""))
    return "".join(_coloured("".join(letter for letter, _ in run), colour) for colour, run in runs)


def _coloured(text: str, colour: str) -> str:
    return f"{colour}{text}{_RESET}" if text and colour else text


def _highlighter() -> Painter:
    """IPython depends on Pygments, so these imports cannot fail where it runs."""
    from IPython.utils import PyColorize
    from pygments import highlight
    from pygments.formatters.terminal256 import Terminal256Formatter
    from pygments.lexers.python import PythonLexer

    themes: dict[str, Any] = getattr(PyColorize, "theme_table", {})  # IPython 8 has none
    theme = themes.get(getattr(cells.shell(), "colors", ""))
    formatter = Terminal256Formatter(style=theme.as_pygments_style() if theme else "default")
    lexer = PythonLexer(ensurenl=False)
    return lambda code: str(highlight(code, lexer, formatter))
