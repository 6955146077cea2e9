"""`%time` and `%%time` compile a part of a cell under a name of their own, and keep no source for it."""

from __future__ import annotations

from types import CodeType, FrameType

from .. import Adapter, Probe
from ._kit import callers_of, cells, codes_in

_TIMED = ("<timed exec>", "<timed eval>")


def _is_ipythons(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("IPython.")


def _compiled(frame: FrameType, code: CodeType) -> None:
    magic = frame.f_back
    if code.co_filename not in _TIMED or magic is None:
        return
    caller = next((each for each in callers_of(magic) if not _is_ipythons(each)), None)
    if caller is None:
        return
    cell, line = cells.line_in_cell(caller.f_code, caller.f_lineno)
    if cells.name_of(cell) is None:
        return  # a module has called the magic, so the code stands in no cell
    offset = line - 1
    body = magic.f_locals["cell"]
    if body:
        # It begins below the line of the magic, and IPython drops the blank lines at its top.
        blank = body[: len(body) - len(body.lstrip())]
        offset += 1 + blank.count("\n")
    excerpt = cells.Excerpt(cell, offset, magic.f_locals["expr"].splitlines(keepends=True))
    for each in codes_in(code):
        cells.excerpts[each] = excerpt


ADAPTER = Adapter(
    "ipython",
    [Probe("codeop:Compile.__call__", on_return=_compiled)],
    packages="IPython",
    relies_on="IPython.core.magics.execution:ExecutionMagics.time(cell, expr)",
)
