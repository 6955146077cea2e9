"""A log handler that fails, as on a stream that was closed. The line that logged is rarely at fault."""

from __future__ import annotations

import sys
from types import FrameType

from .. import Adapter, Place, Probe
from ._kit import frames_of

_MADE = Place("The log handler was made here:")


def _handler_failed(frame: FrameType, _: None) -> None:
    error, handler = sys.exception(), frame.f_locals["self"]
    # A message that does not fit its arguments is the fault of the call, which logging shows itself.
    if error is not None and all(each.f_code.co_name != "getMessage" for each in frames_of(error)):
        _MADE.show(error, handler, label=f"writing to a {type(handler).__name__}")


ADAPTER = Adapter(
    "logging",
    [
        _MADE.remembered_at("logging:Handler.__init__"),
        Probe("logging:Handler.handleError", on_start=_handler_failed, reads="self"),
    ],
)
