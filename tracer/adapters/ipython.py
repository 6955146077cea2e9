"""Magics such as `%%time` compile a part of a cell apart from it. These probes tie that code to its cell."""

from __future__ import annotations

from itertools import takewhile
from textwrap import dedent
from types import CodeType, FrameType

from .. import Adapter, Probe
from ._kit import callers_of, cells, codes_in, compile_quietly

_MAGICS = "IPython.core.magics.execution:ExecutionMagics"
_SHELL = "IPython.core.interactiveshell:InteractiveShell"


def _compiled(frame: FrameType, code: CodeType) -> None:
    compiler = frame.f_back
    if compiler is None or not _is_the_shells(compiler):
        return
    if code.co_filename in ("<timed exec>", "<timed eval>"):
        excerpt = _of_time(compiler)
    elif code.co_filename == "<magic-timeit>":
        excerpt = _of_timeit(compiler)
    else:
        excerpt = _of_an_inner_cell(compiler)
    if excerpt is not None:
        for each in codes_in(code):
            cells.excerpts[each] = excerpt


def _of_time(magic: FrameType) -> cells.Excerpt | None:
    body = magic.f_locals["cell"]
    return _excerpt(magic, f"\n{body}" if body else "", magic.f_locals["expr"])


def _of_timeit(magic: FrameType) -> cells.Excerpt | None:
    statement, body = magic.f_locals["stmt"], magic.f_locals["cell"]
    if statement.strip() and body:
        return None  # the set-up and the body share one function, and each has a line 1 in it
    typed = f"\n{body}" if body else statement
    return _excerpt(magic, typed, dedent(typed).lstrip("\n"))


def _of_an_inner_cell(compiler: FrameType) -> cells.Excerpt | None:
    """`%%capture` runs its body as a cell, to which IPython gives the number of the next one."""
    callers = list(takewhile(_is_the_shells, callers_of(compiler)))
    magic = next((each for each in callers if each.f_code.co_name == "run_cell_magic"), None)
    runner = next((each for each in callers if each.f_code.co_name == "run_cell_async"), None)
    if magic is None or runner is None or magic.f_locals["cell"] != runner.f_locals["raw_cell"]:
        return None
    return _excerpt(magic, "\n" + magic.f_locals["cell"], runner.f_locals["cell"])


def _transformed(frame: FrameType, text: str) -> None:
    """`%prun` hands this text to `exec`, where no probe sees the code. So equal code is made here.

    If two cells profile the same text, the later one is named, as Jupyter does for equal cells.
    """
    magic = frame.f_back
    if magic is None or magic.f_code.co_name != "prun" or not _is_the_shells(magic):
        return
    excerpt, code = _excerpt(magic, frame.f_locals["raw_cell"], text), compile_quietly([text])
    if excerpt is not None and code is not None:
        for each in codes_in(code):
            cells.excerpts_by_value[each] = excerpt


def _excerpt(magic: FrameType, typed: str, compiled: str) -> cells.Excerpt | None:
    """`typed` begins on the line of the magic. `compiled` lacks the blank lines at its top."""
    caller = next((each for each in callers_of(magic) if not _is_the_shells(each)), None)
    if caller is None:
        return None
    cell, line = cells.line_in_cell(caller.f_code, caller.f_lineno)
    if cells.name_of(cell) is None:
        return None  # a module has called the magic, so the code stands in no cell
    blank = typed.removesuffix(typed.lstrip())
    return cells.Excerpt(cell, line - 1 + blank.count("\n"), compiled.splitlines(keepends=True))


def _is_the_shells(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(("IPython.", "ipykernel."))


ADAPTER = Adapter(
    "ipython",
    [
        Probe("codeop:Compile.__call__", on_return=_compiled),
        Probe(f"{_SHELL}.transform_cell", on_return=_transformed, reads="raw_cell"),
    ],
    packages="IPython",
    relies_on=[
        f"{_MAGICS}.time(cell, expr)",
        f"{_MAGICS}.timeit(cell, stmt)",
        f"{_SHELL}.run_cell_magic(cell)",
        f"{_SHELL}.run_cell_async(raw_cell, cell)",
    ],
)
