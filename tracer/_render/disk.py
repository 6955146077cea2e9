"""The few things that the tracer asks of the file system.

The functions are bound at import, so that a program which patches `os` or `open` never sees our calls.
"""

from __future__ import annotations

from collections.abc import Callable
from io import FileIO
from os import listdir, lstat, stat, stat_result

from .._faults import raise_if_interruption


def read(path: str) -> bytes | None:
    return _if_there(_read, path)


def lines_in(path: str) -> list[str]:
    return (read(path) or b"").decode(errors="replace").splitlines()


def names_in(folder: str) -> list[str]:
    return sorted(_if_there(listdir, folder) or [])


def status_of(path: str) -> stat_result | None:
    return _if_there(stat, path)


def status_of_link(path: str) -> stat_result | None:
    return _if_there(lstat, path)


def _read(path: str) -> bytes:
    with FileIO(path) as file:
        return file.readall()


def _if_there[Answer](ask: Callable[[str], Answer], path: str) -> Answer | None:
    try:
        return ask(path)
    except (OSError, ValueError) as error:
        raise_if_interruption(error)
        return None
