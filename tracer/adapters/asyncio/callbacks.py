"""Callbacks that fail."""

from __future__ import annotations

import re
from asyncio import Handle, isfuture
from collections.abc import Iterator
from types import FrameType, FunctionType, MethodType
from typing import Any

from ... import Origin, attach, origin_of
from .._kit.jobs import blame, name_of_failed, programs_origin

_ADD = ".add_done_callback("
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
    """The one statement that always follows the making of the future, and adds this callback to it."""
    *callers, maker = future.to_dicts() or [{}]
    if not maker.get("source") or not maker["end_lineno"]:
        return None
    assignment = re.match(r"( *)([\w.]+) = ", maker["source"])
    if assignment is None:
        _, chained_call, argument = maker["source"].rpartition(f"){_ADD}")
        return future if chained_call and _adds(argument, callback, name, maker["end_lineno"]) else None

    indent, variable = assignment.groups()
    adders = []
    for frame in _rest_of_the_block(maker, indent, variable):
        _, call, argument = frame["source"].partition(f"{variable}{_ADD}")
        if call and _adds(argument, callback, name, frame["lineno"]):
            adders.append(frame)
    if len(adders) != 1 or not adders[0]["source"].startswith(f"{indent}{variable}{_ADD}"):
        return None
    if _may_have_a_namesake(callback, maker, adders[0]) and _gets_out(maker, variable):
        return None
    return Origin.from_frames([*callers, *adders])


def _may_have_a_namesake(callback: Any, maker: dict[str, Any], adder: dict[str, Any]) -> bool:
    """The same method of another object, or the same function with other arguments."""
    if type(callback) is MethodType and f"{_ADD}self." in adder["source"]:
        return not any(maker["name"] in vars(kind) for kind in type(callback.__self__).__mro__)
    return type(callback) is not FunctionType or "partial(" in adder["source"]


def _gets_out(maker: dict[str, Any], variable: str) -> bool:
    """May other code get hold of the future, and add callbacks of its own?"""
    harmless = re.compile(rf"await {re.escape(variable)}\b|\b{re.escape(variable)}\.")
    for frame in _lines_after(maker):
        if re.match(r"\s*(async )?def ", frame["source"]):
            break
        if re.search(rf"\b{re.escape(variable)}\b", harmless.sub("", frame["source"])):
            return True
    return "." in variable


def _lines_after(maker: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for number in range(maker["end_lineno"] + 1, maker["end_lineno"] + _MOST_LINES):
        yield from Origin.from_frames([(maker["filename"], number, maker["name"])]).to_dicts()


def _rest_of_the_block(maker: dict[str, Any], indent: str, variable: str) -> Iterator[dict[str, Any]]:
    """A frame for each line, while the code cannot have left, and the variable holds the same future."""
    ends = re.compile(rf"\b(return|continue|break|def)\b|{re.escape(variable)} *=[^=]")
    for frame in _lines_after(maker):
        line = frame["source"]
        if line.strip() and not line.startswith(indent):
            return
        if ends.search(line.partition(_ADD)[0]):
            return
        yield frame


def _adds(argument: str, callback: Any, name: str, line: int) -> bool:
    if name == "<lambda>":
        code = getattr(callback, "__code__", None)
        return argument.startswith("lambda") and code is not None and code.co_firstlineno == line
    function = re.escape(name.rpartition(".")[2])
    return re.match(rf"(?:[\w.]*partial\()?(?:[\w.]+\.)?{function}\b", argument) is not None
