"""Carries `worker.py` to other processes, in pickles that name nothing of the tracer."""

from __future__ import annotations

import inspect
from typing import Any

from . import worker

_RUN_AND_CALL = "exec(compile(source, '<op-tracer>', 'exec'), scope) or scope[name](*args)"
_SOURCE = inspect.getsource(worker)


def remote_call(name: str, *args: Any) -> tuple[Any, tuple[Any, ...]]:
    """A function and its arguments, which call `worker.<name>(*args)` wherever they are unpickled."""
    return eval, (
        _RUN_AND_CALL,
        {"source": _SOURCE, "scope": {"__name__": "builtins"}, "name": name, "args": args},
    )
