"""`check_nan_inf`: raises in a task where NumPy would have warned. `shipping` sends this file to workers."""

from __future__ import annotations

import sys
import warnings
from typing import Any

_KINDS = ("divide", "over", "invalid")


class NanCheck:
    """Lasts from its making to `end`, in one thread. What a task's own code silences stays silent.

    Such code uses `np.errstate`, or a warning filter. NumPy's mode "raise" would not heed the filter.
    """

    def __init__(self, numpy: Any) -> None:
        self.is_on = True
        self._older_filters = {id(each): each for each in _filters()}
        kinds = [kind for kind in _KINDS if numpy.geterr()[kind] == "warn"]
        if numpy.geterrcall() is None:
            self._state = numpy.errstate(call=self, **dict.fromkeys(kinds, "log"))
        else:  # the program's own callback must stay
            self._state = numpy.errstate(**dict.fromkeys(kinds, "raise"))
        self._state.__enter__()

    def end(self) -> None:
        self.is_on = False  # work that a task started may have a copy of its context
        self._state.__exit__(None, None, None)

    def write(self, text: str) -> None:
        """NumPy calls this in place of warning."""
        message = text.removeprefix("Warning: ").strip()
        module = str(sys._getframe(1).f_globals.get("__name__"))
        if self.is_on and not self._is_expected(message, module):
            raise FloatingPointError(message)
        warnings.warn(message, RuntimeWarning, stacklevel=2)

    def _is_expected(self, message: str, module: str) -> bool:
        """A filter of the whole program does not count, or it would turn the check off in silence."""
        for each in _filters():
            _, messages, category, modules, _ = each
            if id(each) not in self._older_filters and issubclass(RuntimeWarning, category):
                if _matches(messages, message) and _matches(modules, module):
                    return True
        return False


def _filters() -> list[Any]:
    """From Python 3.14 each context may have its own."""
    return list(getattr(warnings, "_get_filters", lambda: warnings.filters)())


def _matches(pattern: Any, text: str) -> bool:
    if pattern is None or isinstance(pattern, str):
        return pattern in (None, text)
    return pattern.match(text) is not None
