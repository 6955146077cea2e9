"""`check_nan_inf`: puts a `NanCheck` around each task, or asks a worker to."""

from __future__ import annotations

import sys
from types import FrameType

from ... import options
from .shipped import ANNOTATION, NanCheck

_checks: dict[int, NanCheck] = {}  # by the id of a batch's frame


def is_wanted() -> bool:
    """Without NumPy the option is not read, so that the program hears that nothing was checked."""
    return "numpy" in sys.modules and options().check_nan_inf


def batch_started(frame: FrameType) -> None:
    if is_wanted() and hasattr(sys.modules["numpy"], "geterrcall"):  # or another thread is importing it
        _checks[id(frame)] = NanCheck(sys.modules["numpy"])


def batch_ended(frame: FrameType, _: object) -> None:
    check = _checks.pop(id(frame), None)
    if check is not None:
        check.end()


def stop() -> None:
    """Only its own thread can end a check. One that is under way now warns as NumPy would."""
    for check in list(_checks.values()):
        check.is_on = False
    _checks.clear()


def message_sent(frame: FrameType, _: None) -> None:
    """A cluster may be shared, so only this client's tasks are marked."""
    message = frame.f_locals["msg"]
    if message.get("op") == "update-graph" and is_wanted():
        message["annotations"].data[ANNOTATION] = True
