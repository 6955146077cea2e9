"""Callbacks that fail."""

from __future__ import annotations

import re
from asyncio import Handle, isfuture
from types import FrameType
from typing import Any

from ... import Origin, attach, origin_of
from .._jobs import blame, name_of_failed, programs_origin

_MOST_LINES = 20  # between the making of a task and the adding of its callback


def failed(frame: FrameType, _: None) -> None:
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
        _blame_done_callback(error, callback, name, programs_origin(args[0]))


def _blame_done_callback(error: BaseException, callback: Any, name: str, future: Origin | None) -> None:
    """`add_done_callback` is compiled, so no probe saw it. The source may prove where it was called."""
    if future is None:
        return
    label = f"the done callback {name}"
    origin = _where_added(callback, name, future)
    if origin is not None:
        attach(error, origin, label=label, is_job=True)
    else:
        attach(error, None, label=label, related={"Its future was made here:": future}, printed=True)


def _where_added(callback: Any, name: str, future: Origin) -> Origin | None:
    """A statement that always follows the one that made the future, and adds this callback to it."""
    *callers, maker = future.to_dicts() or [{}]
    made = re.match(r"( *)(?:([\w.]+) = )?.*", maker.get("source") or "")
    if made is None or not maker.get("source") or not maker["end_lineno"]:
        return None
    indent, variable = made.groups()
    if variable is None:
        is_chained = _adds(
            maker["source"].rpartition(").add_done_callback(")[2], callback, name, maker["end_lineno"]
        )
        return future if ").add_done_callback(" in maker["source"] and is_chained else None
    for number in range(maker["end_lineno"] + 1, maker["end_lineno"] + _MOST_LINES):
        (frame,) = Origin.from_frames([(maker["filename"], number, maker["name"])]).to_dicts()
        line = frame["source"]
        call = f"{indent}{variable}.add_done_callback("
        if line.startswith(call) and _adds(line.removeprefix(call), callback, name, number):
            return Origin.from_frames([*callers, frame])
        leaves_the_block = line.strip() and not line.startswith(indent)
        if leaves_the_block or re.search(
            rf"\b(return|continue|break|def)\b|{re.escape(variable)} *=[^=]", line
        ):
            return None
    return None


def _adds(argument: str, callback: Any, name: str, line: int) -> bool:
    if name == "<lambda>":
        return (
            argument.startswith("lambda")
            and getattr(callback, "__code__", None) is not None
            and callback.__code__.co_firstlineno == line
        )
    return (
        re.match(rf"(?:[\w.]*partial\()?(?:[\w.]+\.)?{re.escape(name.rpartition('.')[2])}\b", argument)
        is not None
    )
