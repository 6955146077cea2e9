"""The few things that the tracer asks of the file system.

The functions are bound at import, so that a program which patches `os` or `open` never sees our calls.
"""

from __future__ import annotations

from _io import FileIO
from os import listdir
from time import time

STARTED_AT = time()


def read(path: str) -> bytes | None:
    try:
        with FileIO(path) as file:
            return file.readall()
    except (OSError, ValueError):
        return None


def lines_in(path: str) -> list[str]:
    return (read(path) or b"").decode(errors="replace").splitlines()


def names_in(folder: str) -> list[str]:
    try:
        return sorted(listdir(folder))
    except (OSError, ValueError):
        return []
