"""Keeps the handler for fatal signals in step with the traces. The handler itself is C."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` would load enum and more
import os
import sys

from . import _imports, _monitor
from ._core import core
from ._hiding import hidden_packages, hiding
from ._options import is_tracing, options

try:
    import faulthandler
except ImportError:  # in a subinterpreter, which leaves signals to the main one
    faulthandler = None  # type: ignore[assignment]

_FATAL = [getattr(_signal, f"SIG{name}", _signal.SIGSEGV) for name in ("SEGV", "BUS", "FPE", "ILL", "ABRT")]
_report_crashes = getattr(core, "report_crashes", None)
_awaited: set[str] = set()
_handlers_at_fallback: list[object] | None = None


def update() -> None:
    if faulthandler is None:
        return
    with _monitor.lock:
        wanted = is_tracing() and options().signals
        if _report_crashes is None:
            return _fall_back(wanted)
        _report_crashes(_settings() if wanted else None)
        # The folder of a package to hide is known only once the program has imported it.
        missing = {name for name in hidden_packages() if wanted and not _imports.is_loaded(name)}
        for name in _awaited - missing:
            _awaited.discard(name)
            _imports.cancel((__name__, name))
        for name in missing - _awaited:
            _awaited.add(name)
            _imports.when_imported((__name__, name), name, update)


def _settings() -> tuple[object, ...]:
    """Five tuples of paths, the report file, and whether to print the Python stack.

    A file is hidden if it starts with one of the first or second paths, or with one of the third
    and none of the fourth. Frames outside a file that ends with one of the fifth are hidden too.
    """
    report = options().report
    return *hiding().as_paths(), report and os.fsencode(report), not faulthandler.is_enabled()


def _fall_back(wanted: bool) -> None:
    global _handlers_at_fallback
    handlers = [_signal.getsignal(number) for number in _FATAL]
    if wanted and not faulthandler.is_enabled() and sys.__stderr__ is not None:
        try:
            faulthandler.enable(2)
        except (RuntimeError, ValueError):
            return  # standard error is closed
        _handlers_at_fallback = handlers
    elif not wanted and _handlers_at_fallback is not None:
        if handlers == _handlers_at_fallback:  # or disabling would remove the program's own
            faulthandler.disable()
        _handlers_at_fallback = None
