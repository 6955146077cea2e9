"""A warning is followed by the origin of its op, or by the line that opened its resource."""

from __future__ import annotations

import sys
from collections.abc import Callable
from itertools import islice
from types import FrameType
from warnings import WarningMessage

from ... import _faults
from ..._blame.report import Priority
from ..._blame.state import state_of
from ..._capture.hook import Hook
from ..._capture.running import callers_of
from ..._capture.tables import WeakTable
from ..._compat import (
    FORMATS_A_WARNING,
    LOGS_A_WARNING,
    WARNS_OF_A_COROUTINE,
    WRITES_A_WARNING,
    text_written_by,
)
from ..._outputs import encodings, logged, unclosed
from ..._render.note import SUBJECT, Note
from ..._render.owners import PROGRAM
from ..._render.settings import in_force
from .. import monitor

_SUBJECT = "The operation that warned"
_FRAMES_TO_THE_RECORD = 4
_MOST_SHOWN = 512

_due: WeakTable[str] = WeakTable()  # by the message that is about to be written
_writing: set[int] = set()  # the ids of the messages that threads are writing now
_overlapping: set[int] = set()  # those written at the same time; each note must name its warning
_shown: dict[tuple[object, ...], object] = {}  # by the places of a note: the claim of its first warning


def _formatted(frame: FrameType, text: object) -> None:
    """The writer has no probe from the start: `catch_warnings(record=True)` takes it out of its module."""
    writer, message = frame.f_back, frame.f_locals["msg"]
    if writer is None or writer.f_code.co_name != WRITES_A_WARNING:
        return
    due = _text_on(message.message, message.filename, message.lineno, message.source) if text else None
    if due is not None:
        _due[message] = due
    if _WRITTEN not in monitor.hooks_on(writer.f_code):
        monitor.arm(__name__, None, writer.f_code, _WRITTEN)
    _writing.add(id(message))
    if len(_writing) > 1:
        _overlapping.update(_writing.copy())


def _written(frame: FrameType, _: object) -> None:
    message, file, text = text_written_by(frame)
    due = _due.get(message)
    try:
        if due is not None:
            if id(message) in _overlapping:
                due = f"About {text.strip().splitlines()[0]}\n{due}"
            file.write("\n" * (not text.endswith("\n")) + encodings.fit_for(file, due) + "\n")
    except Exception as error:
        _faults.raise_if_interruption(error)
    _writing.discard(id(message))
    _overlapping.discard(id(message))


_WRITTEN = Hook(on_return=_written)


def _captured(frame: FrameType, _: None) -> None:
    """By `logging.captureWarnings`. The probe on its records lasts only this call, so others cost nothing."""
    variables = frame.f_locals
    if variables["file"] is None:
        monitor.arm((__name__, id(frame)), None, frame.f_globals["Logger"].handle.__code__, _RECORDED)


def _capture_ended(frame: FrameType, _: object) -> None:
    monitor.disarm((__name__, id(frame)))
    _named_by_an_adapter(frame.f_locals["message"])  # if no record was made


def _recorded(frame: FrameType, _: None) -> None:
    """Formatters print `stack_info` below the message, which stays as it is."""
    record = frame.f_locals["record"]
    if record.name != "py.warnings" or record.stack_info:
        return
    for caller in islice(callers_of(frame.f_back), _FRAMES_TO_THE_RECORD):
        if caller.f_code.co_name == LOGS_A_WARNING:
            given = caller.f_locals
            # Only the caller of this `showwarning` has the warning's source.
            source = getattr(caller.f_back and caller.f_back.f_locals.get("msg"), "source", None)
            text = _text_on(given["message"], given["filename"], given["lineno"], source)
            record.stack_info = text and encodings.fit_for_logs(text)
            return


_RECORDED = Hook(on_start=_recorded)


def stop() -> None:
    monitor.disarm(__name__)
    _writing.clear()
    _overlapping.clear()


def forget_what_was_shown() -> None:
    """A later trace shows each op again, even if the printers have stayed armed in between."""
    _shown.clear()


def text_on_recorded(message: WarningMessage) -> str | None:
    """For a warning that was kept and not shown, as pytest keeps them."""
    note = _named_by_an_adapter(message.message)
    if note is not None and note.origins:
        return _as_a_warnings(note.text)
    opening = unclosed.opening_behind_message(message)
    return None if opening is None else opening.text()


def _text_on(warning: object, filename: str, line: int, source: object) -> str | None:
    note = _note_on(warning, filename, line)
    if note is not None:
        return _text_of(note)
    opening = unclosed.opening_behind_warning(warning, source) if in_force().options.notes else None
    if opening is None:
        return None
    places = opening.heading, in_force().view.places(opening.origin)
    return _only_once(places, opening.text) or opening.in_short()


def _note_on(warning: object, filename: str, line: int) -> Note | None:
    settings, named = in_force(), _named_by_an_adapter(warning)
    if not (settings.is_tracing and settings.options.notes):
        return None
    if named is not None:
        return named if named.origins else None
    if isinstance(warning, ResourceWarning | _faults.TracerWarning) or _is_in_a_finaliser():
        return None
    note = logged.op_at_hand()
    if note is None or settings.view.owners.of_file(str(filename)) == PROGRAM:
        return None
    if note.origins and settings.view.location(note.origins[0]) == (filename, line):
        return None  # the engine has made the warning point at its op
    return note


def _named_by_an_adapter(warning: object) -> Note | None:
    """With `attach(printed=True)`. It is taken off, since the same object may be another op's next."""
    state = state_of(warning) if isinstance(warning, Warning) else None
    if state is None or state.report is None or state.report._priority != Priority.ASIDE:
        return None
    note, state.report, state.number = state.report._note(), None, 0
    return note


def _is_in_a_finaliser() -> bool:
    """The collector runs those in the middle of any op."""
    return any(
        each.f_code.co_name in ("__del__", WARNS_OF_A_COROUTINE) for each in callers_of(sys._getframe())
    )


def _text_of(note: Note) -> str:
    """An op's traceback is shown once. Its later warnings get one line."""
    return _as_a_warnings(_only_once(note.places(), lambda: note.text) or note.in_short("as before"))


def _as_a_warnings(text: str) -> str:
    return text.replace(f"\n{SUBJECT}", f"\n{_SUBJECT}").lstrip("\n")


def _only_once(places: tuple[object, ...], render: Callable[[], str]) -> str | None:
    """The text for the first warning from these places, and None for the later ones."""
    if places in _shown:
        return None
    # The chunks of one op warn on several threads at once, so the claim is one atomic call.
    # It comes after the slow rendering, or the other threads' "as before" would be written first.
    text, claim = render(), object()
    if len(_shown) >= _MOST_SHOWN:
        _shown.clear()
    return text if _shown.setdefault(places, claim) is claim else None


HOOKS = {
    f"warnings:{FORMATS_A_WARNING}": Hook(on_return=_formatted),
    f"logging:{LOGS_A_WARNING}": Hook(on_start=_captured, on_return=_capture_ended),
}
