"""A scan's local files as they were when its query failed.

Diagnosis may run much later. A file that has changed since then says nothing about the failure.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from fnmatch import translate
from itertools import islice
from os import scandir, stat
from stat import S_ISDIR, S_ISREG
from typing import NamedTuple

from .._kit import raise_if_interruption

MOST_FILES = 10_000
SEPARATOR = re.compile(r"[/\\]")
_WILDCARD = re.compile(r"[*?\[]")


class Stamp(NamedTuple):
    mode: int
    size: int
    identity: tuple[int, ...]  # differs once the file is written or replaced

    @property
    def is_a_pipe(self) -> bool:
        """Or a device. To open it again could wait for ever, or take the program's input."""
        return not S_ISREG(self.mode) and not S_ISDIR(self.mode)


class Snapshot(NamedTuple):
    files: dict[str, Stamp | None]  # None for what is missing or remote
    is_complete: bool

    @property
    def has_a_pipe(self) -> bool:
        return any(stamp.is_a_pipe for stamp in self.files.values() if stamp)

    @property
    def is_empty(self) -> bool:
        return not any(self.files.values())


def snapshot_of(paths: Sequence[str]) -> Snapshot:
    """No file is opened."""
    files: dict[str, Stamp | None] = {}
    for path in paths:
        if "://" in path or "\0" in path:
            files[path] = None
            continue
        folder, depth, pattern = _search_for(path)
        listed = list(islice(_files_in(folder, depth), MOST_FILES))
        matches = sorted(each for each in listed if pattern.match(each.removeprefix(folder)))
        files |= {each: _stamp(each) for each in matches or [path]}
        if len(listed) == MOST_FILES or len(files) > MOST_FILES:
            return Snapshot(files, is_complete=False)
    return Snapshot(files, is_complete=True)


def _search_for(path: str) -> tuple[str, int, re.Pattern[str]]:
    """The folder to list, how deep (negative for no limit), and the pattern for what is below it."""
    wildcard = _WILDCARD.search(path)
    if wildcard is None:
        return path, -1, re.compile("")
    start = max(path.rfind(separator, 0, wildcard.start()) for separator in "/\\") + 1
    depth = len(SEPARATOR.findall(path[start:]))
    if "**" in path:
        depth = -1
    return path[:start] or "./", depth, re.compile(translate(path[start:].replace("**/", "")))


def _files_in(folder: str, depth: int) -> Iterator[str]:
    """`glob` would call `os.path`, which the program's tests may have mocked."""
    try:
        with scandir(folder) as entries:
            for entry in entries:
                if not entry.is_dir():
                    yield entry.path
                elif depth != 0:
                    yield from _files_in(entry.path, depth - 1)
    except OSError as error:
        raise_if_interruption(error)


def _stamp(path: str) -> Stamp | None:
    try:
        status = stat(path)
    except OSError as error:
        raise_if_interruption(error)
        return None
    identity = status.st_dev, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    return Stamp(status.st_mode, status.st_size, identity)
