"""An origin as the header of a job's message.

It is in the headers of Celery, `job.meta` of RQ and `message.options` of Dramatiq. Its value is at most 1,000
ASCII characters, in three fields with one space between them:

    1 4c423a3f [[["/app/web.py","5d1f03a2"]],[["9 frames in flask",[0,12,"refund"]]]]

The first is the version. The second is the CRC-32 of the job's id in UTF-8, as eight hex digits. The third is
`[files, hops]` as JSON:

- A file is `[path, digest]`. The digest is the CRC-32 of its text in UTF-8 with line feeds, or "" if unknown.
- A hop is the calls in one process or job, outermost first. A string among them is a remark, and null marks
  calls that did not fit.
- A call is `[index of the file, line, function]`. The last hop ends with one.
"""

from __future__ import annotations

import json
from binascii import crc32
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

from ... import Origin
from ..._blame.libraries import is_frameworks_own, is_under_way
from ..._capture.core import core
from ..._capture.origin import Entry
from ..._capture.tables import WeakTable
from ..._render.frames import SentFrame, without_source
from ..._render.settings import in_force
from ..._render.source import digest_of, source_lines
from ..._render.view import View

NAME = "op_tracer_origin"
HOP = "in a job queued here"
LEFT_OUT = "some calls are left out here"

_VERSION = "1"
_MOST_CHARACTERS = 1000
# With the name and the first two fields this stays under 1 KB, even where JSON escapes each quote again.
_MOST_IN_PAYLOAD = 960
_MOST_HOPS = 7
_MOST_PAYLOADS = 512

type _Hop = list[Entry]

# By the id of an origin, which the entry keeps alive. One line queues many jobs, and is encoded once.
# It is no BoundedTable, whose `get` would add a Python call to each job.
_payloads: dict[int, tuple[Origin, View, str | None]] = {}
_digests: WeakTable[str] = WeakTable()  # by code object


def write(origin: Origin, job_id: object) -> str | None:
    """None if the origin has no line to show."""
    view = in_force().view
    known = _payloads.get(id(origin))
    if known is None or known[1] is not view:
        if len(_payloads) >= _MOST_PAYLOADS:
            _payloads.clear()
        known = _payloads[id(origin)] = origin, view, _encode(origin, view)
    payload = known[2]
    if payload is None:
        return None
    return f"{_VERSION} {_checksum(job_id)} {payload}"


def read(header: object, job_id: object) -> Origin | None:
    """None if the header is missing, damaged, too long, of another version or meant for another job."""
    if type(header) is not str or len(header) > _MOST_CHARACTERS:
        return None
    prefix = f"{_VERSION} {_checksum(job_id)} "
    return _decode(header.removeprefix(prefix)) if header.startswith(prefix) else None


def _checksum(job_id: object) -> str:
    """Programs copy one job's headers to the next. The checksum keeps that from showing the wrong line."""
    return crc32(str(job_id).encode("utf-8", "replace")).to_bytes(4).hex()


def _encode(origin: Origin, view: View) -> str | None:
    if not _was_asked_for(origin, view):
        return None
    entries = view.outline(origin)
    while entries and isinstance(entries[-1], str):
        entries.pop()  # the libraries that passed the job on: each hop ends at the program's own line
    if not entries:
        return None
    hops: list[_Hop] = [[]]
    for entry in entries:
        if entry != HOP:
            hops[-1].append(entry)
        elif hops[-1]:
            hops.append([])
    for shorter in _ever_shorter(hops):
        payload = _to_json(shorter)
        if len(json.dumps(payload)) <= _MOST_IN_PAYLOAD:
            return payload
    return None


def _was_asked_for(origin: Origin, view: View) -> bool:
    """False if a scheduler or a framework queued the job. The line that launched that did not."""
    owner, call = view.owner(origin), view.programs_call(origin)
    if owner == "engine":
        return False
    if owner == "program" or call is None or not is_frameworks_own(origin, view):
        return True
    # A framework also runs calls that the program deferred, as in `add_task(task.delay)`. Such an op is
    # built by the framework's code, while the threads and tasks that serve requests are built by an engine's.
    link = origin._parent
    while link is not None and not is_under_way(call, link):
        link = link._parent
    if link is None or is_frameworks_own(link, view):
        return False
    builder, _ = link.calls()[0]
    return view.owners.of_file(builder) != "engine"


def _ever_shorter(hops: list[_Hop]) -> Iterator[list[_Hop]]:
    """The outer calls of each hop go first, and then the middle hops. The lines that queued matter most."""
    for depth in (32, 16, 12, 8, 6, 4, 3, 2, 1):
        yield _shortened(hops, _MOST_HOPS, depth)
    for count in range(_MOST_HOPS - 1, 1, -1):
        yield _shortened(hops, count, 1)
    yield [[LEFT_OUT, hops[-1][-1]]]


def _shortened(hops: list[_Hop], count: int, depth: int) -> list[_Hop]:
    if len(hops) > count:
        hops = [hops[0], [LEFT_OUT], *hops[1 - count :]]
    return [hop if len(hop) <= depth else [LEFT_OUT, *hop[-depth:]] for hop in hops]


def _to_json(hops: list[_Hop]) -> str:
    files: dict[tuple[str, str], int] = {}

    def item_of(entry: Entry) -> object:
        if isinstance(entry, str):
            return None if entry == LEFT_OUT else _printable(entry)
        if isinstance(entry, core.Call):
            frame, digest = without_source(entry, hidden=False), _digest_for(entry.code)
        else:
            frame, digest = entry, entry.digest if isinstance(entry, SentFrame) else ""
        file = files.setdefault((_printable(frame.filename), digest), len(files))
        return [file, frame.lineno or 0, _printable(frame.name)]

    items = [list(map(item_of, hop)) for hop in hops]
    return json.dumps([list(files), items], separators=(",", ":"))


def _digest_for(code: CodeType) -> str:
    """Of the text that the code was compiled from, or "" if the file no longer has that text."""
    digest = _digests.get(code)
    if digest is None:
        lines = source_lines(code)
        digest = _digests[code] = digest_of(lines) if lines else ""
    return digest


def _printable(text: str) -> str:
    return text if text.isprintable() else ascii(text)[1:-1]


@lru_cache(maxsize=512)
def _decode(payload: str) -> Origin | None:
    entries: list[Entry] = []
    try:
        files, hops = _list(json.loads(payload))
        for hop in _list(hops):
            entries += [HOP] if entries else []
            entries += [_entry(item, _list(files)) for item in _list(hop)]
    except (ValueError, RecursionError):
        return None
    return Origin(tuple(entries)) if entries and isinstance(entries[-1], SentFrame) else None


def _entry(item: object, files: list[Any]) -> Entry:
    if item is None:
        return LEFT_OUT
    if isinstance(item, str):
        return _text(item)
    file, line, function = _list(item)
    filename, digest = _list(files[_number(file, len(files))])
    frame = SentFrame(_text(filename), _number(line, 2**31), _text(function), line)
    frame.digest = _text(digest)
    return frame


def _list(value: object) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError("not a list")
    return value


def _number(value: object, limit: int) -> int:
    if type(value) is not int or not 0 <= value < limit:
        raise ValueError("not a number in range")
    return value


def _text(value: object) -> str:
    """A line break could forge an entry of the log, and an escape sequence could command a terminal."""
    if not isinstance(value, str) or not value.isprintable():
        raise ValueError("not plain text")
    return value
