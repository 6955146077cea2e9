"""The probes on whatever prints a traceback or a warning. They add the notes that are not on exceptions."""

from __future__ import annotations

from .._capture.hook import Hook
from .._compat import FORMATS_A_WARNING, LOGS_A_WARNING, UNCAUGHT_ERRORS_ARE_PRINTED_IN_C
from .._engines import logged, monitor, uncaught, warned
from .._engines.adapter import Adapter, Probe
from .._reports import printed, printers
from ..adapters import LOGGERS, PRINTERS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

_FRAMES_BELOW_A_LOGGER = 8


def _lending(target: str, place: str) -> Probe:
    variable, _, attribute = place.partition(".")

    def lend(frame: FrameType, _: None) -> None:
        held = frame.f_locals[variable]
        printers.lend(id(frame), getattr(held, attribute, None) if attribute else held, _if_logged(frame))
        if printers.has_borrowed(id(frame)):
            # Only for this call, since before 3.15 a probe on failures slows every exception in the process.
            monitor.arm((__name__, id(frame)), None, frame.f_code, _IF_IT_FAILS)

    return Probe(target, on_start=lend, on_return=_ended, reads=variable, optional=True)


def _ended(frame: FrameType, _: object) -> None:
    if printers.has_borrowed(id(frame)):
        printers.take_back(id(frame))
        monitor.disarm((__name__, id(frame)))


_IF_IT_FAILS = Hook(on_raise=_ended)


def _summary_made(frame: FrameType, _: None) -> None:
    printers.note_summary(frame, _if_logged(frame))


def _summary_formatted(frame: FrameType, _: None) -> None:
    printers.lend_to_summaries(id(frame), frame.f_locals["self"])


def _summary_ended(frame: FrameType, _: object) -> None:
    printers.take_back(id(frame))


def _if_logged(frame: FrameType | None) -> printed.Otherwise:
    """Other tracebacks may end up in a response, so only a log entry gains the op that caught the error."""
    for _ in range(_FRAMES_BELOW_A_LOGGER):
        if frame is None:
            break
        if str(frame.f_globals.get("__name__")).partition(".")[0] in LOGGERS:
            return logged.op_that_caught
        frame = frame.f_back
    return None


def _probes() -> list[Probe]:
    probes = [
        Probe(
            "traceback:TracebackException.__init__",
            on_return=_summary_made,
            reads="self, exc_value",
            optional=True,
        ),
        Probe(
            "traceback:TracebackException.format",
            on_start=_summary_formatted,
            on_return=_summary_ended,
            reads="self",
            optional=True,
        ),
        Probe(f"warnings:{FORMATS_A_WARNING}", on_return=warned.formatted, reads="msg", optional=True),
        Probe(
            f"logging:{LOGS_A_WARNING}",
            on_start=warned.captured,
            on_return=warned.capture_ended,
            reads="message, filename, lineno, file",
            optional=True,
        ),
    ]
    probes += [_lending(target, place) for target, place in PRINTERS.items()]
    if UNCAUGHT_ERRORS_ARE_PRINTED_IN_C:
        probes.append(uncaught.THREADS)
    return probes


ADAPTER = Adapter("printing notes", _probes(), stop=warned.stop)
