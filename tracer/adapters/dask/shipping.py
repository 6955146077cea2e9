"""Carries `worker.py` to other processes, in pickles that name nothing of the tracer."""

from __future__ import annotations

import inspect
from functools import cache
from typing import Any

from . import worker

_RUN_AND_CALL = "exec(compile(source, '<op-tracer>', 'exec'), scope) or scope[name](*args)"


@cache
def _source() -> str:
    return inspect.getsource(worker)


def remote_call(name: str, *args: Any) -> tuple[Any, tuple[Any, ...]]:
    """A function and its arguments, which call `worker.<name>(*args)` wherever they are unpickled."""
    return eval, (
        _RUN_AND_CALL,
        {"source": _source(), "scope": {"__name__": "builtins"}, "name": name, "args": args},
    )
