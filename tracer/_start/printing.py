"""The probes on whatever prints a traceback or a warning. They add the notes that are not on exceptions."""

from __future__ import annotations

import sys

from .. import _faults
from .._compat import FORMATS_A_WARNING, LOGS_A_WARNING, UNCAUGHT_ERRORS_ARE_PRINTED_IN_C
from .._engines import logged, warned
from .._engines.adapter import Adapter, Probe
from .._reports import printed
from ..adapters import LOGGERS, PRINTERS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

_FRAMES_BELOW_A_LOGGER = 8


def _lending(target: str, place: str, is_strict: bool) -> Probe:
    variable, _, attribute = place.partition(".")

    def lend(frame: FrameType, _: None) -> None:
        held = frame.f_locals[variable]
        printed.lend(frame, getattr(held, attribute, None) if attribute else held, _if_logged(frame))

    on_raise = printed.take_back if is_strict else None
    return Probe(
        target, on_start=lend, on_return=printed.take_back, on_raise=on_raise, reads=variable, optional=True
    )


def _summary_made(frame: FrameType, _: None) -> None:
    printed.add_to_summary(frame, _if_logged(frame))


def _if_logged(frame: FrameType | None) -> printed.Otherwise:
    """Other tracebacks may end up in a response, so only a log entry gains the op that caught the error."""
    for _ in range(_FRAMES_BELOW_A_LOGGER):
        if frame is None:
            break
        if str(frame.f_globals.get("__name__")).partition(".")[0] in LOGGERS:
            return logged.note_on
        frame = frame.f_back
    return None


def _thread_error_printed(frame: FrameType, _: None) -> None:
    if frame.f_globals["excepthook"] is frame.f_globals["__excepthook__"]:
        printed.print_after(sys.exception())


def print_for_uncaught_error() -> None:
    if UNCAUGHT_ERRORS_ARE_PRINTED_IN_C and getattr(sys, "excepthook", None) is sys.__excepthook__:
        try:
            printed.print_after(getattr(sys, "last_exc", None))
        except Exception as error:
            _faults.broke("printing a note", error)


def _adapter(is_strict: bool) -> Adapter:
    """A strict one takes a lent note back even if the printer fails. Before 3.15 that slows exceptions."""
    variables = "self, exc_value, exc_traceback"
    probes = [
        Probe(
            "traceback:TracebackException.__init__",
            on_return=_summary_made,
            reads=variables,
            optional=True,
        )
    ]
    probes += [_lending(target, place, is_strict) for target, place in PRINTERS.items()]
    if UNCAUGHT_ERRORS_ARE_PRINTED_IN_C:
        hook = "threading:_make_invoke_excepthook.<locals>.invoke_excepthook"
        probes.append(Probe(hook, on_return=_thread_error_printed))
    probes += [
        Probe(f"warnings:{FORMATS_A_WARNING}", on_return=warned.formatted, reads="msg", optional=True),
        Probe(
            f"logging:{LOGS_A_WARNING}",
            on_start=warned.captured,
            on_return=warned.capture_ended,
            reads="message, filename, lineno, file",
            optional=True,
        ),
    ]
    return Adapter("printing notes", probes, stop=warned.stop)


STRICT, LENIENT = _adapter(is_strict=True), _adapter(is_strict=False)
