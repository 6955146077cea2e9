"""Where a resource was opened, for the warning or the error of its finaliser."""

from __future__ import annotations

import gc
import io
import os
import re
import sys
import weakref
from ast import literal_eval
from dataclasses import dataclass
from inspect import CO_ASYNC_GENERATOR
from types import AsyncGeneratorType, FrameType
from typing import Any, NamedTuple

from .._blame.blame import Blame
from .._capture.core import core
from .._capture.origin import Origin
from .._capture.tables import BoundedTable, WeakTable
from .._compat import (
    COLLECTOR_HAS_GENERATIONS,
    FINALISER_ERRORS_NAME_THEIR_OBJECT,
    is_being_finalised,
    namespace_of,
    warning_filters,
)
from .._render.settings import in_force

_FILE = "The file was opened here:"
_NAMESAKE = "A file of that name was opened here:"
_SOCKET = "The socket was opened here:"
_CONNECTION = "The database connection was opened here:"
_BUFFERS = (io.BufferedReader, io.BufferedWriter, io.BufferedRandom)
_CALLS_A_FINALISER = weakref.finalize.__call__.__code__


@dataclass(frozen=True)
class Opening:
    """No named tuple: its constructor has no builtins, and if the collector runs there, warnings are lost."""

    heading: str
    origin: Origin

    def text(self) -> str:
        """The heading and its traceback. Whatever it follows has said what went wrong."""
        note = Blame(None, label="", related={self.heading: self.origin})._note(in_force())
        return note.text[note.text.index(self.heading) :]

    def in_short(self) -> str:
        return f"{self.heading.removesuffix(' here:')} at {in_force().view.place(self.origin)}, as before."


# By a `WarningMessage` that has no source. pytest reads it only after the finaliser has ended.
_behind_messages: WeakTable[Opening] = WeakTable()
# By the repr of a socket. From 3.14 the error of its finaliser has only that, made a moment before.
sockets_by_repr: BoundedTable[str, Opening | None] = BoundedTable(64)


class Filter(NamedTuple):
    position: int  # past the end for the default action
    message: re.Pattern[str] | None
    tests_the_place: bool


def filters_that_may_warn() -> list[Filter]:
    """Those that may show a ResourceWarning or raise it."""
    filters, found = list(warning_filters()), []
    for index, (action, message, category, module, line) in enumerate(filters):
        covers_all = issubclass(ResourceWarning, category)
        if action != "ignore" and (covers_all or issubclass(category, ResourceWarning)):
            found.append(Filter(index, message, module is not None or line != 0))
        if covers_all and message is None and module is None and line == 0:
            return found
    return [*found, Filter(len(filters), None, False)]


def opening_at(address: int, kind: type) -> Opening | None:
    """Only for an object that a probe has recorded."""
    entry = core.openings.get(address)
    if isinstance(entry, tuple) and entry[2] == id(kind):
        return _if_visible(str(entry[1]), entry[0])
    return None


def opening_of(resource: object) -> Opening | None:
    opening, entry = opening_at(id(resource), type(resource)), core.openings.get(id(resource))
    if opening is not None:
        return opening
    # Any other entry may be that of an earlier object, unless this kind always raises an audit event.
    if _is_a(resource, "socket", "socket"):
        return _if_visible(_SOCKET, entry)
    if _is_a(resource, "_sqlite3", "Connection"):
        return _if_visible(_CONNECTION, entry)
    file = _raw_file_of(resource)
    if file is None:
        return None
    if not COLLECTOR_HAS_GENERATIONS:
        return _opening_of_namesake(file.name, file.mode)
    return _if_visible(_FILE, core.openings.get(id(file)))


def opening_behind_warning(warning: object, source: object) -> Opening | None:
    """For a warning that is being shown. One that has no source is about the object that is finalised."""
    if not isinstance(warning, ResourceWarning):
        return None
    return opening_of(being_finalised(sys._getframe()) if source is None else source)


def remember_opening_behind(message: Any) -> None:
    opening = opening_behind_warning(message.message, None) if message.source is None else None
    if opening is not None:
        _behind_messages[message] = opening


def opening_behind_message(message: Any) -> Opening | None:
    """For a `WarningMessage` that was recorded, and not shown."""
    if not isinstance(message.message, ResourceWarning):
        return None
    return _behind_messages.get(message) or opening_of(message.source)


def opening_behind_error(unraisable: Any) -> Opening | None:
    """For the argument of `sys.unraisablehook`."""
    traceback = unraisable.exc_traceback
    if traceback is not None and _is_a_finaliser(traceback.tb_frame):
        return opening_of(being_finalised(traceback.tb_frame))
    message = unraisable.err_msg or ""
    if type(unraisable.object) is AsyncGeneratorType or "<async_generator object" in message:
        # An error that comes from no hook of a loop means that the generator was never recorded, so the
        # entry at its address is that of an earlier one.
        if traceback is None or traceback.tb_frame.f_code.co_flags & CO_ASYNC_GENERATOR:
            return None
    if FINALISER_ERRORS_NAME_THEIR_OBJECT or unraisable.object is not None:
        return opening_of(unraisable.object)
    return _opening_by_repr(message, unraisable.exc_value)


def being_finalised(frame: FrameType | None) -> object:
    """The object of the innermost `__del__` or `weakref.finalize` among this frame and its callers."""
    while frame is not None and not _is_a_finaliser(frame):
        frame = frame.f_back
    if frame is None or not frame.f_code.co_argcount:
        return None
    return frame.f_locals.get(frame.f_code.co_varnames[0])


def _is_a_finaliser(frame: FrameType) -> bool:
    return frame.f_code.co_name == "__del__" or frame.f_code is _CALLS_A_FINALISER


def _opening_by_repr(message: str, error: object) -> Opening | None:
    """From 3.14 a compiled finaliser gives only text, as "Exception ignored while finalizing file <...>"."""
    address = re.search(r" at (0x[0-9a-fA-F]+)>$", message)
    if address and "finalizing database connection <" in message:
        return _if_visible(_CONNECTION, core.openings.get(int(address[1], 16)))
    if address and "generator <async_generator object" in message:
        return opening_at(int(address[1], 16), AsyncGeneratorType)
    if "finalizing socket <" in message:
        return sockets_by_repr.get(message[message.index("<") :])
    if "finalizing file <" not in message:
        return None
    # The message names the raw file, but the one that was dropped may be a layer above it.
    dropped = str(error) if type(error) is ResourceWarning else message
    found = filter(is_being_finalised, instances_of(io.TextIOWrapper, io.FileIO, *_BUFFERS))
    openings = {opening_of(each) for each in found if dropped.endswith(repr(each))}
    if len(openings) == 1:
        return openings.pop()
    raw = re.search(r"""file <_io.FileIO name=(['"].*) mode='(.b\+?)' closefd=True>$""", message)
    return None if raw is None else _opening_of_namesake(literal_eval(raw[1]), raw[2])


def _opening_of_namesake(name: object, mode: str) -> Opening | None:
    """For a file that could not be found as it was opened, or cannot be found now.

    That is every file on free-threaded Python, and from 3.14 one in a cycle whose warning is an error.
    It has no line if two stacks opened its name in the same mode, or if it was opened by descriptor.
    """
    if "+" in mode:
        access = os.O_RDWR
    elif "r" in mode:
        access = os.O_RDONLY
    else:
        access = os.O_WRONLY
    return _if_visible(_NAMESAKE, core.openings_by_name.get((name, access)))


def instances_of(*classes: type) -> list[Any]:
    """It misses those that the collector is freeing."""
    return [each for each in gc.get_referrers(*classes) if type(each) in classes]


def _is_a(resource: object, module: str, name: str) -> bool:
    kind = namespace_of(sys.modules.get(module)).get(name)
    return isinstance(kind, type) and issubclass(type(resource), kind)


def _raw_file_of(resource: Any) -> io.FileIO | None:
    """Only one that the core is sure to have found. A subclass or a Path runs code before the event."""
    try:
        if type(resource) is io.TextIOWrapper:
            resource = resource.buffer
        if type(resource) in _BUFFERS:
            resource = resource.raw
    except ValueError:  # it was detached
        return None
    if type(resource) is io.FileIO and type(getattr(resource, "name", None)) in (str, bytes, int):
        return resource
    return None


def _if_visible(heading: str, origin: object) -> Opening | None:
    if isinstance(origin, Origin) and in_force().view.location(origin) is not None:
        return Opening(heading, origin)
    return None
