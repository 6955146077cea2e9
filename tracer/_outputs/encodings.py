"""A note quotes source that its stream may not be able to encode. The whole log entry would then be lost."""

from __future__ import annotations

from io import BytesIO, TextIOWrapper

from .._compat import log_handlers
from .._faults import raise_if_interruption


def fit_for(stream: object, note: str) -> str:
    """With escapes for what the stream would refuse, as `sys.stderr` writes them."""
    if type(stream) is TextIOWrapper:
        try:
            note.encode(stream.encoding, stream.errors or "strict")
        except UnicodeEncodeError:
            return note.encode(stream.encoding, "backslashreplace").decode(stream.encoding)
    return note


def fit_for_logs(note: str) -> str:
    """For every handler: a record is formatted only once, and a queue may pass it to any of them."""
    if not note.isascii():
        for handler in log_handlers():
            try:
                note = fit_for(_stream_of(handler), note)
            except LookupError as error:  # a handler may name an encoding that does not exist
                raise_if_interruption(error)
    return note


def _stream_of(handler: object) -> object:
    """A FileHandler that has not opened its file yet gets a stand-in."""
    fields = vars(handler)
    if fields.get("stream") is None and "baseFilename" in fields:
        return TextIOWrapper(BytesIO(), fields.get("encoding") or "locale", fields.get("errors"))
    return fields.get("stream")
