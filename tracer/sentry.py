"""Sends origins to Sentry: `sentry_sdk.init(integrations=[TracerIntegration()])`.

Each origin goes in as a thread of the event. Sentry groups by the exceptions' frames, so they get none.
"""

from __future__ import annotations

import linecache
import sys
from collections.abc import Iterator
from typing import Any

import sentry_sdk
from sentry_sdk.integrations import Integration
from sentry_sdk.scope import add_global_event_processor
from sentry_sdk.utils import filename_for_module

from . import _faults
from ._capture.origin import Origin
from ._compat import namespace_of
from ._reports.finding import Finding
from ._reports.printed import printed_with
from ._reports.report import explain
from ._reports.settings import in_force, owner_of
from ._reports.stored import is_a_note
from ._start.trace import trace

__all__ = ["TracerIntegration"]

# Sentry refuses an event that is too large.
_MOST_STACKS = 20
_MOST_FRAMES = 50
_LONGEST_LINE = 200
_CONTEXT_LINES = 5  # the SDK's default


class TracerIntegration(Integration):
    """Adds the origin of each exception to its event. Starts `trace(notes="printed")` if no trace is on."""

    identifier = "op-tracer"

    @staticmethod
    def setup_once() -> None:
        add_global_event_processor(_process)
        if not in_force().is_tracing:
            try:
                trace(notes="printed").start()
            except RuntimeError as error:
                _faults.warn_once(f"Sentry gets no origins: {error}")


def _process(event: Any, hint: Any) -> Any:
    try:
        client = sentry_sdk.get_client()
        _, exception, _ = (hint or {}).get("exc_info") or (None, None, None)
        if isinstance(exception, BaseException) and client.get_integration(TracerIntegration) is not None:
            exceptions = list(printed_with(exception))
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
    stacks: dict[tuple[str, Origin], Finding] = {}  # the members of a group often share one
    for exception in exceptions:
        report = explain(exception)
        if report is None:
            continue
        finding = report._finding
        summary = {"operation": report.label, "details": report.details}
        event.setdefault("contexts", {}).setdefault("op-tracer", summary)
        for heading, origin in _stacks_of(finding):
            stacks.setdefault((f"{type(exception).__name__}: {heading}", origin), finding)
    if not stacks:
        return
    converter = _Converter(options)
    added: list[dict[str, Any]] = []
    for (name, origin), finding in list(stacks.items())[:_MOST_STACKS]:
        added.append({"name": name, "stacktrace": {"frames": converter.frames(finding.view.dicts(origin))}})
    if len(stacks) > _MOST_STACKS:
        added.append({"name": f"{len(stacks) - _MOST_STACKS} more origins are not shown"})
    threads = event.setdefault("threads", {}).setdefault("values", [])
    if not threads:
        # Sentry shows the exception under the crashed thread. It could also group by a thread that is alone.
        threads.append({"id": "exception", "name": "The exception", "crashed": True, "current": True})
    for number, thread in enumerate(added, 1):
        threads.append({"id": f"origin-{number}", "crashed": False, "current": False} | thread)


def _stacks_of(finding: Finding) -> Iterator[tuple[str, Origin]]:
    """Each traceback of the note, with a heading."""
    yield from _origins_of(finding, finding.certain and not finding.more_others)
    for heading, origin in finding.related.items():
        yield heading.removesuffix(":"), origin
    for other in finding.others:
        for heading, origin in _origins_of(other, other.certain and not finding.more_others):
            yield f"{heading} (the same exception object failed it earlier)", origin


def _origins_of(finding: Finding, is_certain: bool) -> Iterator[tuple[str, Origin]]:
    labels = finding.labels or [finding.label] * len(finding.origins)
    count = len(finding.origins) + finding.omitted
    for number, (label, origin) in enumerate(zip(labels, finding.origins, strict=True), 1):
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

    def frames(self, entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if len(entries) > _MOST_FRAMES:
            outer, inner = entries[: _MOST_FRAMES // 2], entries[-_MOST_FRAMES // 2 :]
            entries = [*outer, {"remark": f"{len(entries) - _MOST_FRAMES} frames are left out here"}, *inner]
        return [self._frame(entry) for entry in entries]

    def _frame(self, entry: dict[str, Any]) -> dict[str, Any]:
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
            frame |= self._source(file, entry["lineno"], entry["source"])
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
