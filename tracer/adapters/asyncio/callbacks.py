"""Callbacks that fail."""

from __future__ import annotations

from asyncio import Handle, isfuture
from types import FrameType
from typing import Any

from ... import attach, origin_of
from .._kit.jobs import blame, name_of_failed, programs_origin


def failed(frame: FrameType, _: None) -> None:
    """The loop is passing an error to its exception handler."""
    context = frame.f_locals["context"]
    if type(context) is not dict:
        return
    handle: Any = context.get("handle")
    error = context.get("exception")
    if not isinstance(handle, Handle) or not isinstance(error, BaseException):
        return
    callback, args = handle._callback, handle._args  # type: ignore[attr-defined]
    name = name_of_failed(callback, error)
    if origin_of(handle) is not None:
        blame(error, handle, f"the callback {name}")
    elif args and len(args) == 1 and isfuture(args[0]):
        # `add_done_callback` is compiled, so no probe saw where the callback was added.
        future = programs_origin(args[0])
        if future is not None:
            related = {"Its future was made here:": future}
            attach(error, None, label=f"the done callback {name}", related=related, printed=True)
