"""The one path from a failed op to a report on its exception."""

from __future__ import annotations

import os
import sys
import time

from .. import _faults
from .._capture.core import core
from .._capture.origin import Origin
from .._capture.running import innermost_running, running
from .note import format_note
from .settings import in_force, options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

MOST_CANDIDATES = 5
_ATTRIBUTE = "_tracer_report"  # plain data, so that the exception unpickles without the tracer
_CONTROL_FLOW = (KeyboardInterrupt, SystemExit, GeneratorExit, StopIteration, StopAsyncIteration)


class Report:
    """What failed and where it was built. `str()` gives the note."""

    __slots__ = ("_data",)

    def __init__(self, data: dict[str, Any]) -> None:
        self._data = data

    @property
    def label(self) -> str:
        return str(self._data["label"])

    @property
    def certain(self) -> bool:
        return bool(self._data["certain"])

    @property
    def origins(self) -> tuple[Origin, ...]:
        """The origin, or up to five candidates, with the frames that the note shows."""
        return tuple(Origin.from_frames(frames) for frames in self._data["origins"])

    @property
    def origin(self) -> Origin | None:
        """The origin if it is certain."""
        return self.origins[0] if self.certain else None

    @property
    def details(self) -> dict[str, Any]:
        return dict(self._data["details"])

    def to_dict(self) -> dict[str, Any]:
        """Data that JSON can hold; docs/reports.md gives the format."""
        from copy import deepcopy

        return deepcopy({key: value for key, value in self._data.items() if key != "made"})

    def __str__(self) -> str:
        return str(self._data["note"])

    def __repr__(self) -> str:
        return f"<Report on {self.label}>"


def explain(exception: BaseException) -> Report | None:
    """The report on an exception, or None."""
    data = vars(exception).get(_ATTRIBUTE) if isinstance(exception, BaseException) else None
    return Report(data) if data else None


def attach(
    exception: BaseException,
    origins: Origin | Iterable[Origin | None] | None,
    *,
    label: str,
    details: Mapping[str, object] | None = None,
    certain: bool = True,
) -> Report | None:
    """Reports that `exception` is the failure of the op `label`, built at one of `origins`.

    Returns the report that the exception now has. Never raises: the caller is handling an error.
    """
    try:
        given = [origins] if origins is None or isinstance(origins, Origin) else list(origins)
        if _wants_report(exception, given):
            _publish(exception, _report_data(given, str(label), details or {}, certain))
    except Exception as error:
        if isinstance(exception, BaseException):
            # Left unclaimed, the failure would be blamed on the next op that it passes through.
            vars(exception).setdefault(_ATTRIBUTE, {})
        if not isinstance(error, RecursionError):  # the program is at its limit, which is no fault
            _faults.broke("making a report", error)
    return explain(exception)


def _wants_report(exception: BaseException, origins: list[Origin | None]) -> bool:
    if _ATTRIBUTE in vars(exception):
        return _is_stale(vars(exception)[_ATTRIBUTE], origins)
    if isinstance(exception, BaseExceptionGroup):
        return any(_wants_report(member, origins) for member in exception.exceptions)
    kind = type(exception)
    return not (
        issubclass(kind, _CONTROL_FLOW)
        or getattr(kind, "__tracer_control_flow__", False)
        or any(map(_is_named_as_control_flow, kind.__mro__))
    )


def _is_named_as_control_flow(kind: type) -> bool:
    package = str(kind.__module__).partition(".")[0]
    return not in_force().control_flow.isdisjoint([kind.__name__, f"{package}:{kind.__name__}"])


def _is_stale(data: dict[str, Any], origins: list[Origin | None]) -> bool:
    """Was this report made before the op that is now blamed, and still running, had started?"""
    current = innermost_running(sys._getframe().f_back)
    process, number = data.get("made", (None, 0))
    if current is None or process != os.getpid():
        return False
    older = current._reports_before
    if isinstance(current, running) and current._last_blamed is not current.origin:
        older = max(older, current._last_report)  # a loop has gone on to another op since that failure
    blamed = current.origin and current.origin.continuing(current.within)
    return number <= older and blamed in (origins or [None])


def _report_data(
    given: list[Origin | None], label: str, details: Mapping[str, object], certain: bool
) -> dict[str, Any]:
    origins = [origin for origin in given if origin is not None]
    if len(origins) > 1:
        # Those that differ only in hidden frames are one candidate.
        origins = list({in_force().view.shown(origin): origin for origin in origins}.values())
    # An op without an origin is a candidate too, though it cannot be shown.
    unknown = sum(origin is None for origin in given) if origins else 0
    certain = bool(certain) and len(origins) == 1 and not unknown
    origins, omitted = origins[:MOST_CANDIDATES], len(origins[MOST_CANDIDATES:]) + unknown
    plain = {str(name): _plain(value) for name, value in details.items()}
    return {
        "label": label,
        "certain": certain,
        "origins": [origin.to_dicts() for origin in origins],
        "omitted": omitted,
        "details": plain,
        "note": format_note(label, origins, omitted, certain, plain),
        "made": (os.getpid(), core.count_report()),
    }


def _plain(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if type(value) is float and abs(value) < float("inf"):  # JSON has no NaN or infinity
        return value
    return value if value is None or type(value) in (bool, int, str) else str(value)


def _publish(exception: BaseException, data: dict[str, Any]) -> None:
    given = options()
    if isinstance(current := innermost_running(sys._getframe()), running):
        current._last_blamed, current._last_report = current.origin, data["made"][1]
    # Written through vars(), since a frozen dataclass refuses both setattr and add_note.
    state = vars(exception)
    stale, state[_ATTRIBUTE] = state.get(_ATTRIBUTE, {}).get("note"), data
    notes = state.get("__notes__", [])
    if isinstance(notes, list | tuple) and (given.notes or stale in notes):
        state["__notes__"] = [note for note in notes if note != stale] + [data["note"]] * given.notes
    if given.report is not None:
        _append(given.report, exception, Report(data))
    if given.on_report is not None:
        try:
            given.on_report(exception, Report(data))
        except Exception as error:
            _faults.broke("on_report", error)


def _append(path: str, exception: BaseException, report: Report) -> None:
    import json

    record = {"time": time.time(), "pid": os.getpid(), "exception": type(exception).__qualname__}
    line = json.dumps(record | report.to_dict()) + "\n"
    try:
        # One unbuffered write in append mode, so that the lines of several processes do not mix.
        with open(path, "ab", buffering=0) as file:
            file.write(line.encode())
    except OSError as error:
        _faults.warn_once(f"cannot write the report file {path}: {error.strerror}")
