"""Carries `worker.py` and what it imports to other processes, in pickles that import no tracer."""

from __future__ import annotations

import inspect
import re
from typing import Any

from . import evidence, nan_check, worker

_RUN_AND_CALL = "exec(compile(source, '<op-tracer>', 'exec'), scope) or scope[name](*args)"
_FILES = "".join(map(inspect.getsource, (evidence, nan_check, worker)))
# They become one module, so they need not import each other.
_SOURCE = "from __future__ import annotations\n" + re.sub(r"(?m)^from (\.|__future__).*$", "", _FILES)


def remote_call(name: str, *args: Any) -> tuple[Any, tuple[Any, ...]]:
    """A function and its arguments, which call `worker.<name>(*args)` wherever they are unpickled."""
    return eval, (
        _RUN_AND_CALL,
        {"source": _SOURCE, "scope": {"__name__": "builtins"}, "name": name, "args": args},
    )
