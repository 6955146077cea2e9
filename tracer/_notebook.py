"""IPython and Jupyter: `%load_ext tracer`, and the names of cells."""

from __future__ import annotations

import sys

from ._trace import trace

_traces: list[trace] = []


def load_ipython_extension(shell: object) -> None:
    if not _traces:
        _traces.append(trace().start())


def unload_ipython_extension(shell: object) -> None:
    while _traces:
        _traces.pop().stop()


def cell_name(filename: str) -> str | None:
    """Such as "Cell In[3]", which is what IPython's own tracebacks show for a cell's file."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    name = getattr(getattr(shell, "compile", None), "format_code_name", lambda _: None)(filename)
    return " ".join(name) if name else None
