"""Sends origins to Sentry: `sentry_sdk.init(integrations=[TracerIntegration()])`.

Each origin goes in as a thread of the event. Sentry groups by the exceptions' frames, so they get none.
The label and the details go in the event's context `op-tracer`.
"""

from __future__ import annotations

import json
import linecache
import sys
import zlib
from collections.abc import Iterator
from typing import Any

import sentry_sdk
from sentry_sdk.integrations import Integration
from sentry_sdk.scope import add_global_event_processor
from sentry_sdk.utils import AnnotatedValue, filename_for_module

from . import _faults
from ._blame.lookup import exceptions_in, explain
from ._blame.stored import is_a_note
from ._capture.origin import Origin
from ._compat import namespace_of
from ._render.note import Note
from ._render.settings import in_force, owner_of
from ._start.trace import trace

__all__ = ["TracerIntegration"]

type _Data = dict[str, Any]

# Sentry drops an event above 1 MB, or 200 KB compressed, and the error with it. These leave a margin.
_MOST_BYTES = 950_000
_MOST_COMPRESSED_BYTES = 190_000
_MOST_ADDED_BYTES = 250_000
_MOST_STACKS = 20
_MOST_FRAMES = 50
_FEWEST_FRAMES = 10
_LONGEST_LINE = 200
_CONTEXT_LINES = 5  # the SDK's default


class TracerIntegration(Integration):
    """Adds the origin of each exception to its event. Starts a trace if no trace is on."""

    identifier = "op-tracer"

    @staticmethod
    def setup_once() -> None:
        add_global_event_processor(_process)
        if not in_force().is_tracing:
            try:
                trace().start()
            except RuntimeError as error:
                _faults.warn_once(f"Sentry gets no origins: {error}")


def _process(event: Any, hint: Any) -> Any:
    try:
        client = sentry_sdk.get_client()
        _, exception, _ = (hint or {}).get("exc_info") or (None, None, None)
        if isinstance(exception, BaseException) and client.get_integration(TracerIntegration) is not None:
            exceptions = exceptions_in(exception)
            _restore_messages(event, exceptions)
            _add_origins(event, exceptions, client.options)
    except Exception as error:  # the SDK would drop the event
        _faults.broke("the Sentry integration", error)
    return event


def _restore_messages(event: Any, exceptions: list[BaseException]) -> None:
    """The SDK has appended each of `__notes__` to its exception's message."""
    ours: set[str] = set()
    for exception in exceptions:
        notes = getattr(exception, "__notes__", None)
        if isinstance(notes, list):
            ours.update(filter(is_a_note, notes))
    longest_first = sorted(ours, key=len, reverse=True)  # one may be the start of another
    for entry in event.get("exception", {}).get("values", ()):
        if isinstance(entry.get("value"), str):
            for note in longest_first:
                entry["value"] = entry["value"].replace("\n" + note, "")


def _add_origins(event: Any, exceptions: list[BaseException], options: dict[str, Any]) -> None:
    reports = [(exception, report) for exception in exceptions if (report := explain(exception)) is not None]
    if not reports:
        return
    room = _Room(event)
    _, outermost = reports[0]
    for details in (outermost.details, "too large to send"):
        summary = {"operation": _clipped(outermost.label), "details": details}
        if room.take(summary):
            event.setdefault("contexts", {}).setdefault("op-tracer", summary)
            break

    stacks: dict[tuple[str, Origin], Note] = {}  # the members of a group often share one
    for exception, report in reports:
        for heading, origin in _stacks_of(report._note()):
            stacks.setdefault((f"{type(exception).__name__}: {heading}", origin), report._note())
    if not stacks:
        return
    added = next(filter(room.take, _ever_smaller(stacks, _Converter(options))), None)
    if added is None:
        return
    threads = event.setdefault("threads", {}).setdefault("values", [])
    if not threads:
        # Sentry shows the exception under the crashed thread. It could also group by a thread that is alone.
        threads.append({"id": "exception", "name": "The exception", "crashed": True, "current": True})
    threads.extend(added)


def _ever_smaller(stacks: dict[tuple[str, Origin], Note], converter: _Converter) -> Iterator[list[_Data]]:
    """The origins as threads. First the lines around each frame go, then middle frames, and then origins."""
    shown = [(name, note.view.dicts(origin)) for (name, origin), note in list(stacks.items())[:_MOST_STACKS]]

    def threads(count: int, most_frames: int, with_context: bool = False) -> list[_Data]:
        made: list[_Data] = [
            {"name": name, "stacktrace": {"frames": converter.frames(entries, most_frames, with_context)}}
            for name, entries in shown[:count]
        ]
        if count < len(stacks):
            made.append({"name": f"{len(stacks) - count} more origins are not shown"})
        for number, thread in enumerate(made, 1):
            thread.update(id=f"origin-{number}", crashed=False, current=False)
        return made

    yield threads(len(shown), _MOST_FRAMES, with_context=True)
    yield threads(len(shown), _MOST_FRAMES)
    for count in range(len(shown), -1, -1):
        yield threads(count, _FEWEST_FRAMES)


class _Room:
    """The bytes that may be added to an event: half of what it has left, since the SDK adds more after us."""

    def __init__(self, event: _Data) -> None:
        plain, compressed = _sizes(b"".join(map(_json, list(event.values()))))
        self._plain = min((_MOST_BYTES - plain) // 2, _MOST_ADDED_BYTES)
        self._compressed = (_MOST_COMPRESSED_BYTES - compressed) // 2

    def take(self, data: object) -> bool:
        """False, having taken nothing, if it does not fit."""
        plain, compressed = _sizes(_json(data))
        if plain > self._plain or compressed > self._compressed:
            return False
        self._plain -= plain
        self._compressed -= compressed
        return True


def _sizes(text: bytes) -> tuple[int, int]:
    return len(text), len(zlib.compress(text))


def _json(data: object) -> bytes:
    """About what the SDK will send. Its own serialiser would call the program's `__repr__`s a second time."""
    try:
        return json.dumps(data, separators=(",", ":"), skipkeys=True, default=_stand_in).encode()
    except (ValueError, RecursionError):
        return b""  # the program's data has a cycle, which the SDK cuts off a few levels down


def _stand_in(value: object) -> object:
    if isinstance(value, AnnotatedValue):
        return value.value
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    return object.__repr__(value)


def _stacks_of(note: Note) -> Iterator[tuple[str, Origin]]:
    """Each traceback of the note, with a heading."""
    yield from _origins_of(note, note.certain and not note.more_others)
    for heading, origin in note.related.items():
        yield heading.removesuffix(":"), origin
    for other in note.others:
        for heading, origin in _origins_of(other, other.certain and not note.more_others):
            yield f"{heading} (the same exception object failed it earlier)", origin


def _origins_of(note: Note, is_certain: bool) -> Iterator[tuple[str, Origin]]:
    count = len(note.candidates) + note.unknown
    for number, (origin, label) in enumerate(note.candidates[: len(note.origins)], 1):
        if is_certain:
            yield f"{label} was built here", origin
        elif count == 1:
            yield f"{label} may have been built here", origin
        else:
            yield f"{label} may have been built here (candidate {number} of {count})", origin


class _Converter:
    """From the tracer's frames to Sentry's, under the SDK's options."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._listed = [*(options["in_app_include"] or ()), *(options["in_app_exclude"] or ())]
        self._context_lines = _context_lines(options)
        self._modules: dict[str, str] = {}  # by file, since an origin holds no globals
        for name, module in sys.modules.copy().items():
            file = namespace_of(module).get("__file__")
            if isinstance(file, str):
                self._modules.setdefault(file, name)

    def frames(self, entries: list[_Data], most: int, with_context: bool) -> list[_Data]:
        if len(entries) > most:
            outer, inner = entries[: most // 2], entries[-most // 2 :]
            entries = [*outer, {"remark": f"{len(entries) - most} frames are left out here"}, *inner]
        return [self._frame(entry, with_context) for entry in entries]

    def _frame(self, entry: _Data, with_context: bool) -> _Data:
        if "remark" in entry:
            return {"function": f"[{entry['remark']}]", "in_app": False}
        file = entry["filename"]
        module = self._modules.get(file)
        frame = {
            "filename": filename_for_module(module, file),
            "abs_path": file,
            "module": module,
            "function": entry["name"],
            "lineno": entry["lineno"],
        }
        if not any(f"{module}.".startswith(f"{name}.") for name in self._listed):  # those the SDK decides
            frame["in_app"] = owner_of(file) == "program"
        if self._context_lines and entry["source"] and entry["lineno"]:
            if with_context:
                frame |= self._source(file, entry["lineno"], entry["source"])
            else:
                frame["context_line"] = _clipped(entry["source"].partition("\n")[0])
        return frame

    def _source(self, file: str, lineno: int, source: str) -> dict[str, Any]:
        """`source` is known to be what ran. The file gives the lines around it only if it agrees."""
        own = source.removesuffix("\n").split("\n")
        lines = linecache.getlines(file)
        before, rest = [], own
        if "".join(lines[lineno - 1 : lineno - 1 + len(own)]).rstrip() == source.rstrip():
            before = lines[max(0, lineno - 1 - self._context_lines) : lineno - 1]
            rest = lines[lineno - 1 : lineno + self._context_lines]
        line, *after = map(_clipped, rest[: 1 + self._context_lines])
        return {"pre_context": list(map(_clipped, before)), "context_line": line, "post_context": after}


def _context_lines(options: dict[str, Any]) -> int:
    """0 if the program keeps its source from Sentry. Version 2 of the SDK has only the second option."""
    wanted = (options.get("data_collection") or {}).get("frame_context_lines")
    if wanted is None:
        wanted = options.get("include_source_context", True)
    if wanted is True:
        return _CONTEXT_LINES
    return int(wanted or 0)


def _clipped(line: str) -> str:
    return line.rstrip("\r\n")[:_LONGEST_LINE]
