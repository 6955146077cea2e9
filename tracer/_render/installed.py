"""Which files belong to installed distributions. `importlib.metadata` knows too, but loads 50 modules."""

from __future__ import annotations

import sys
from importlib import machinery
from os import sep
from typing import NamedTuple

from .._capture.tables import BoundedTable
from . import disk

_SITE_FOLDERS = (f"{sep}site-packages{sep}", f"{sep}dist-packages{sep}")


class Package(NamedTuple):
    name: str  # of a top-level package or module
    is_from_index: bool  # and not from a folder, a file or git


_recorded: BoundedTable[str, dict[str, bool]] = BoundedTable(64)


def name_in_site_folder(filename: str) -> str | None:
    """The top-level name of a file in site-packages. Reads no file."""
    folder = _site_folder(filename)
    return _top_level(_path_in(folder, filename)) if folder else None


def package_of(filename: str) -> Package | None:
    folder = _site_folder(filename)
    if folder:
        path = _path_in(folder, filename)
        if folder not in _recorded and not any(each.startswith(folder) for each in _searched_folders()):
            # The name may come from a message, which must not choose the folders that are read.
            return Package(_top_level(path), is_from_index=True)
        return Package(_top_level(path), is_from_index=path not in _files_in(folder, every=False))
    # `pip install --target` puts distributions among the program's own files.
    for folder in _searched_folders():
        if filename.startswith(folder):
            path, files = _path_in(folder, filename), _files_in(folder, every=True)
            if path in files:
                return Package(_top_level(path), is_from_index=files[path])
    return None


def distributions_in(folder: str) -> list[str]:
    """The folders of their metadata. Each path ends in a separator, as `folder` does."""
    names = [name for name in disk.names_in(folder) if name.endswith((".dist-info", ".egg-info"))]
    return [folder + name + sep for name in names]


def _site_folder(filename: str) -> str:
    for marker in _SITE_FOLDERS:
        before, found, _ = filename.rpartition(marker)
        if found:
            return before + marker
    return ""


def _searched_folders() -> list[str]:
    """The entries of sys.path as their files' names begin. A relative one's finder knows where it led."""
    folders = []
    for entry in list(sys.path):
        if type(entry) is str and entry:
            finder = sys.path_importer_cache.get(entry)
            folders.append(finder.path if isinstance(finder, machinery.FileFinder) else entry)
    return [folder.rstrip(sep) + sep for folder in folders]


def _path_in(folder: str, filename: str) -> str:
    """As a RECORD writes it."""
    return filename.removeprefix(folder).replace(sep, "/")


def _top_level(path: str) -> str:
    return path.partition("/")[0].partition(".")[0]


def _files_in(folder: str, every: bool) -> dict[str, bool]:
    """Whether each installed file came from an index. Without `every`, only those that did not.

    By file, since the program can share a folder with a library: a namespace package, or `tests`.
    """
    files = _recorded.get(folder)
    if files is not None:
        return files
    files = {}
    for metadata in distributions_in(folder):
        is_from_index = _is_from_index(metadata)
        if every or not is_from_index:
            for line in disk.lines_in(metadata + "RECORD"):
                path = line.rsplit(",", 2)[0].strip('"')  # then come its hash and its size
                files[path] = is_from_index
    _recorded[folder] = files
    return files


def _is_from_index(metadata: str) -> bool:
    if disk.read(metadata + "direct_url.json") is None:
        return True
    # A conda package was built from a folder, and still says so.
    return disk.lines_in(metadata + "INSTALLER") == ["conda"]
