"""Keeps the handler for fatal signals in step with the traces. The handler itself is C."""

from __future__ import annotations

import os
import signal
import sys

from .._capture.core import core
from .._faults import TRACER_FOLDER
from .._render.owners import FROZEN, STANDARD_LIBRARY, paths_of
from .._render.settings import Settings, in_force

try:
    import faulthandler
except ImportError:  # in a subinterpreter, which leaves signals to the main one
    faulthandler = None  # type: ignore[assignment]

_FATAL = [getattr(signal, f"SIG{name}", signal.SIGSEGV) for name in ("SEGV", "BUS", "FPE", "ILL", "ABRT")]
_BELOW_STANDARD_LIBRARY = tuple(
    STANDARD_LIBRARY + name + os.sep for name in ("site-packages", "dist-packages")
)
_report_crashes = getattr(core, "report_crashes", None)
_handlers_at_fallback: list[object] | None = None
_descriptor = 2


def write_to(descriptor: int) -> None:
    """For the pytest plugin: what pytest has captured of standard error dies with the process."""
    global _descriptor
    _descriptor = descriptor
    update(in_force())


def update(settings: Settings) -> None:
    """Call it again when a hidden package has been imported: only then is its folder known."""
    if faulthandler is None:
        return
    is_wanted = settings.is_tracing and settings.options.signals
    if _report_crashes is None:
        _fall_back(is_wanted)
    elif is_wanted:
        _report_crashes(_for_the_handler(settings))
    else:
        _report_crashes(None)


def _for_the_handler(settings: Settings) -> tuple[object, ...]:
    """The handler cannot call Python, so it gets the view's answers as paths. crash_report.c names these."""
    view, report = settings.view, settings.options.report
    always_hidden = (TRACER_FOLDER,)
    packages = view.owners.engines | view.owners.installed_engines
    paths = [FROZEN, *(path for name in packages for path in paths_of(name))]
    hidden = tuple(filter(view.hides, paths))
    standard = tuple(filter(view.hides, [STANDARD_LIBRARY]))
    installed = _BELOW_STANDARD_LIBRARY
    report_file = report and os.fsencode(report)
    print_stack = not faulthandler.is_enabled()
    starts = view.program_starts()
    return always_hidden, hidden, standard, installed, starts, report_file, print_stack, _descriptor


def _fall_back(is_wanted: bool) -> None:
    global _handlers_at_fallback
    handlers: list[object] = [signal.getsignal(number) for number in _FATAL]
    if is_wanted and not faulthandler.is_enabled() and sys.__stderr__ is not None:
        try:
            faulthandler.enable(2)
        except (RuntimeError, ValueError):
            return  # standard error is closed
        _handlers_at_fallback = handlers
    elif not is_wanted and _handlers_at_fallback is not None:
        if handlers == _handlers_at_fallback:  # or disabling would remove the program's own
            faulthandler.disable()
        _handlers_at_fallback = None
