"""The probes on the functions that format a traceback. A summary is a `traceback.TracebackException`."""

from __future__ import annotations

from functools import partial
from types import FrameType

from ..._capture.hook import Hook
from ..._outputs import encodings, loans, logged, printed
from ..._render import colours
from ...adapters import LOGGERS, PRINTERS
from .. import monitor

_FRAMES_BELOW_A_LOGGER = 8


def _summary_made(frame: FrameType, _: None) -> None:
    caller = frame.f_back
    # The outermost constructor makes the summaries of causes and members.
    if caller is not None and (
        caller.f_code is frame.f_code or caller.f_code.co_name == "format_exception_only"
    ):
        return
    variables = frame.f_locals
    loans.keep_notes_for(variables["self"], variables["exc_value"], _if_logged(frame))


def _summary_formatted(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    # Python has applied its own rules by now: a terminal, NO_COLOR, FORCE_COLOR and PYTHON_COLORS.
    is_coloured = variables.get("kwargs", {}).get("colorize", False)
    paint = colours.as_python if is_coloured else None
    loans.lend_to_summaries(id(frame), variables["self"], paint, partial(_fit, frame))


def _fit(formatter: FrameType, note: str) -> str:
    if note.isascii():
        return note
    if _if_logged(formatter):
        return encodings.fit_for_logs(note)
    caller = formatter.f_back
    if caller is not None and caller.f_code.co_qualname == "TracebackException.print":
        return encodings.fit_for(caller.f_locals["file"], note)
    return note


def _summary_ended(frame: FrameType, _: object) -> None:
    loans.take_back(id(frame))


def _lending(place: str) -> Hook:
    """For a printer that reads `__notes__` itself. `place` is the variable that has the exception."""
    variable, _, attribute = place.partition(".")

    def lend(frame: FrameType, _: None) -> None:
        held = frame.f_locals.get(variable)
        error = getattr(held, attribute, None) if attribute else held
        loans.lend(id(frame), error, _if_logged(frame), _painter_of(frame))
        if loans.has_borrowed(id(frame)):
            # Only for this call, since before 3.15 a probe on failures slows every exception in the process.
            monitor.arm((__name__, id(frame)), None, frame.f_code, _IF_IT_FAILS)

    return Hook(on_start=lend, on_return=_ended)


def _painter_of(printer: FrameType) -> colours.Painter | None:
    """Of the printers that read `__notes__` themselves, only IPython's passes escapes through."""
    if printer.f_globals["__name__"].startswith("IPython.") and printer.f_locals["self"].has_colors:
        return colours.as_ipython
    return None


def _ended(frame: FrameType, _: object) -> None:
    if loans.has_borrowed(id(frame)):
        loans.take_back(id(frame))
        monitor.disarm((__name__, id(frame)))


_IF_IT_FAILS = Hook(on_raise=_ended)


def _if_logged(frame: FrameType | None) -> printed.Otherwise:
    """Other tracebacks may end up in a response, so only a log entry gains the op that caught the error."""
    for _ in range(_FRAMES_BELOW_A_LOGGER):
        if frame is None:
            break
        if str(frame.f_globals.get("__name__")).partition(".")[0] in LOGGERS:
            return logged.note_on
        frame = frame.f_back
    return None


HOOKS = {
    "traceback:TracebackException.__init__": Hook(on_return=_summary_made),
    "traceback:TracebackException.format": Hook(on_start=_summary_formatted, on_return=_summary_ended),
    **{target: _lending(place) for target, place in PRINTERS.items()},
}
