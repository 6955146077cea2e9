"""IPython and Jupyter: `%load_ext tracer`."""

from __future__ import annotations

from .trace import trace

_traces: list[trace] = []


def load_ipython_extension(shell: object) -> None:
    if not _traces:
        _traces.append(trace().start())


def unload_ipython_extension(shell: object) -> None:
    while _traces:
        _traces.pop().stop()
