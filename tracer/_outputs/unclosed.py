"""Where a resource was opened, for the warning or the error of its finaliser.

From Python 3.14 a file or socket in a reference cycle gets no line if its warning is an error: that error
has only the resource's repr, and `instances_of` misses what the collector is freeing.
"""

from __future__ import annotations

import gc
import io
import re
import sys
import weakref
from dataclasses import dataclass
from types import FrameType
from typing import Any

from .._blame.blame import Blame
from .._capture.core import core
from .._capture.origin import Origin
from .._capture.tables import WeakTable
from .._compat import FINALISER_ERRORS_NAME_THEIR_OBJECT, is_being_finalised, namespace_of, warning_filters
from .._render.settings import in_force

_FILE = "The file was opened here:"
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


def first_filter_that_may_warn() -> int | None:
    """Its index, which is past the end for the default action. None if every ResourceWarning is ignored."""
    filters = list(warning_filters())
    for index, (action, message, category, module, line) in enumerate(filters):
        covers_all = issubclass(ResourceWarning, category)
        if action != "ignore" and (covers_all or issubclass(category, ResourceWarning)):
            return index
        if covers_all and message is None and module is None and line == 0:
            return None
    return len(filters)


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
    return None if file is None else _if_visible(_FILE, core.openings.get(id(file)))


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
    if FINALISER_ERRORS_NAME_THEIR_OBJECT or unraisable.object is not None:
        return opening_of(unraisable.object)
    message, error = unraisable.err_msg or "", unraisable.exc_value
    if "finalizing file <" in message and type(error) is ResourceWarning:
        # The message names the raw file, but the one that was dropped may be a layer above it.
        message = str(error).replace("unclosed", "finalizing", 1)
    return _opening_by_repr(message)


def being_finalised(frame: FrameType | None) -> object:
    """The object of the innermost `__del__` or `weakref.finalize` among this frame and its callers."""
    while frame is not None and not _is_a_finaliser(frame):
        frame = frame.f_back
    if frame is None or not frame.f_code.co_argcount:
        return None
    return frame.f_locals.get(frame.f_code.co_varnames[0])


def _is_a_finaliser(frame: FrameType) -> bool:
    return frame.f_code.co_name == "__del__" or frame.f_code is _CALLS_A_FINALISER


def _opening_by_repr(message: str) -> Opening | None:
    """A compiled finaliser gives only text, such as "Exception ignored while finalizing file <...>"."""
    connection = re.search(r"finalizing database connection <.* at (0x[0-9a-fA-F]+)>$", message)
    if connection:
        return _if_visible(_CONNECTION, core.openings.get(int(connection[1], 16)))
    found: list[Any] = []
    if "finalizing file <" in message:
        found = list(filter(is_being_finalised, instances_of(io.TextIOWrapper, io.FileIO, *_BUFFERS)))
    elif "finalizing socket <" in message and "socket" in sys.modules:
        found = instances_of(sys.modules["socket"].socket, *sys.modules["socket"].socket.__subclasses__())
    openings = {opening_of(each) for each in found if message.endswith(repr(each))}
    return openings.pop() if len(openings) == 1 else None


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
