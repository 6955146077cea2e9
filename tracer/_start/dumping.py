"""`dump_on=`: a signal that makes a live process print its pending work."""

from __future__ import annotations

import signal
from os import write
from typing import Any

from .. import _faults
from .._probes.pending import pending
from .options import options

_earlier_handlers: dict[int, Any] = {}  # by signal


def update() -> None:
    wanted = options().dump_on
    try:
        for number in [number for number in _earlier_handlers if number != wanted]:
            earlier = _earlier_handlers.pop(number)
            if signal.getsignal(number) is _dump:  # or the program has set its own since
                signal.signal(number, signal.SIG_DFL if earlier is None else earlier)
        if wanted is not None and wanted not in _earlier_handlers:
            _earlier_handlers[wanted] = signal.signal(wanted, _dump)
    except ValueError:
        _faults.warn_once("dump_on has no effect: only the main thread can set a signal's handler")


def _dump(*_: object) -> None:
    try:
        # Not through sys.stderr, whose lock the interrupted code may hold.
        text = f"op-tracer: pending work\n\n{pending()}\n".encode(errors="replace")
        while text:
            text = text[write(2, text) :]
    except Exception as error:
        _faults.warn_once(f"listing the pending work raised {type(error).__name__}")
