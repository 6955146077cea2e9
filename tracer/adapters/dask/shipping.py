"""Carries `shipped.py` to other processes, in pickles that import no tracer."""

from __future__ import annotations

import inspect
from typing import Any

from . import shipped

_SOURCE = inspect.getsource(shipped)
_LOAD_AND_EVALUATE = "exec(compile(source, '<op-tracer>', 'exec'), scope) or eval(expression, scope)"


class Remote:
    """Unpickles to the value of `expression`, among the names of `shipped.py` and those given here."""

    def __init__(self, expression: str, **names: object) -> None:
        self._expression = expression
        self._names = names

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        scope = {"__name__": "builtins", **self._names}
        return eval, (_LOAD_AND_EVALUATE, {"source": _SOURCE, "scope": scope, "expression": self._expression})
