"""`python -m tracer report FILE`: each origin once, with its count and its first and last times."""

from __future__ import annotations

import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, BinaryIO

from .._render.note import CERTAIN, SUBJECT, UNKNOWN
from .flags import UsageError

LONGEST_LINE = 8 << 20  # bytes; as objects, JSON can take twenty times its size
LONGEST_SKIP = 2 << 30  # a line that has not ended by then may never end, as in /dev/zero

_REPORT_START = re.compile(r'(?=\{"time": [\d.]+, "pid": )')
_PLACE = ("remark", "filename", "name", "lineno", "end_lineno", "colno", "end_colno")
# What a line raises if it is no JSON, or JSON of another shape.
_JUNK = (ValueError, TypeError, LookupError, AttributeError, OverflowError, OSError, RecursionError)


@dataclass
class _Failures:
    """Those of one origin. The note is that of the newest line."""

    by_kind: Counter[str]
    first: datetime
    last: datetime
    note: str
    noted: datetime

    def add(self, more: _Failures) -> None:
        self.by_kind.update(more.by_kind)
        self.first = min(self.first, more.first)
        self.last = max(self.last, more.last)
        if more.noted >= self.noted:
            self.note, self.noted = more.note, more.noted


type _ByOrigin = dict[object, _Failures]


def summarise(paths: list[str]) -> None:
    if not paths:
        raise UsageError("report needs a file that --report has written: report FILE")
    by_origin: _ByOrigin = {}
    for path in paths:
        try:
            with open(path, "rb", buffering=1 << 16) as file:
                _read(path, _lines_in(path, file), by_origin)
        except MemoryError:
            by_origin.clear()
            raise UsageError(f"cannot read {path!r}: it needs more memory than there is") from None
        except OSError as error:
            raise UsageError(f"cannot read {path!r}: {error.strerror}") from None
    _show(_lines_on(list(by_origin.values())))


def _lines_in(path: str, file: BinaryIO) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it is too long. Of such a line only the end is kept, where a report may be."""
    while piece := file.readline(LONGEST_LINE):
        before, length = b"", len(piece)
        while len(piece) == LONGEST_LINE and not piece.endswith(b"\n"):
            before, piece = piece, file.readline(LONGEST_LINE)
            length += len(piece)
            if length > LONGEST_SKIP:
                raise UsageError(
                    f"cannot read {path!r}: a line is over the limit of {LONGEST_SKIP >> 30} GiB"
                )
        end = (before + piece)[-LONGEST_LINE:]
        yield end.decode("utf-8-sig", errors="replace"), length > LONGEST_LINE


def _read(path: str, lines: Iterable[tuple[str, bool]], by_origin: _ByOrigin) -> None:
    skipped = first_skipped = too_long = 0
    is_a_report_file = False
    for number, (line, is_too_long) in enumerate(lines, 1):
        if not line.strip() and not is_too_long:
            continue
        too_long += is_too_long
        is_whole = not is_too_long and _take(line, by_origin)
        # After a cut line, the next report goes on in the same line.
        has_a_report = is_whole or any([_take(part, by_origin) for part in _REPORT_START.split(line)])  # noqa: C419
        is_a_report_file = is_a_report_file or has_a_report or line.startswith('{"time": ')
        if not is_whole:
            skipped += 1
            first_skipped = first_skipped or number
    excess = f" ({_counted(too_long, 'line')} over the limit of {LONGEST_LINE >> 20} MiB)" if too_long else ""
    if skipped and not is_a_report_file:
        raise UsageError(f"{path!r} holds no reports{excess}; --report writes them as lines of JSON in UTF-8")
    if skipped:
        damage = f"{_counted(skipped, 'line')}, first in line {first_skipped}{excess}"
        print(f"tracer: {path!r}: skipped what is no whole report in {damage}", file=sys.stderr)


def _take(text: str, by_origin: _ByOrigin) -> bool:
    try:
        record = json.loads(text.removeprefix("\ufeff"))  # files that were joined keep their BOMs
        failures = _failures_in(record)
        known = by_origin.setdefault(_origin_in(record), failures)
    except _JUNK:
        return False
    if known is not failures:
        known.add(failures)
    return True


def _origin_in(record: dict[str, Any]) -> object:
    places = tuple(tuple(tuple(map(frame.get, _PLACE)) for frame in frames) for frames in record["origins"])
    return record["certain"], places or record["label"]


def _failures_in(record: dict[str, Any]) -> _Failures:
    kind = record.get("signal") or record["exception"]
    note = record.get("note") or _note_on_a_crash(record)
    left_out = record.get("left_out", 0)
    if type(kind) is not str or type(note) is not str or type(left_out) is not int or left_out < 0:
        raise ValueError("not a report")
    first = datetime.fromtimestamp(record["time"], UTC)
    last = datetime.fromtimestamp(record.get("last_time", record["time"]), UTC)
    return _Failures(Counter({kind: 1 + left_out}), first, last, note, noted=first)


def _note_on_a_crash(record: dict[str, Any]) -> str:
    if not record["origins"]:
        return f"{SUBJECT}, {record['label']}, {UNKNOWN}"
    if not record["certain"]:
        raise ValueError("a crash has no candidates")
    lines = [f"{SUBJECT}, {record['label']}, {CERTAIN}", "Traceback (most recent call last):"]
    for frame in record["origins"][0]:
        if "remark" in frame:
            lines.append(f"  [{frame['remark']}]")
        else:
            lines.append(f'  File "{frame["filename"]}", line {frame["lineno"]}, in {frame["name"]}')
    return "\n".join(lines)


def _lines_on(origins: list[_Failures]) -> Iterator[str]:
    total = sum(failures.by_kind.total() for failures in origins)
    yield f"{_counted(total, 'failure')} from {_counted(len(origins), 'origin')}"
    for failures in sorted(origins, key=lambda failures: -failures.by_kind.total()):
        kinds = ", ".join(f"{count} {kind}" for kind, count in failures.by_kind.most_common())
        yield ""
        yield f"{_counted(failures.by_kind.total(), 'failure')}: {kinds}"
        yield f"first {failures.first:%Y-%m-%d %H:%M:%S} UTC, last {failures.last:%Y-%m-%d %H:%M:%S} UTC"
        yield from failures.note.strip("\n").split("\n")


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _show(lines: Iterable[str]) -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        for line in lines:
            print("".join(map(_harmless, line)))
        sys.stdout.flush()
    except BrokenPipeError:
        # As under `| head`. Python would complain of the rest when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _harmless(character: str) -> str:
    """A terminal would obey a control character."""
    if character.isprintable() or character == "\t":
        return character
    return character.encode("unicode_escape").decode()
