"""Which files belong to installed distributions. `importlib.metadata` knows too, but loads 50 modules."""

from __future__ import annotations

import sys
from os import sep

from .._capture.tables import BoundedTable
from . import disk

_SITE_FOLDERS = (f"{sep}site-packages{sep}", f"{sep}dist-packages{sep}")


class Package:
    """A top-level package or module that is installed."""

    def __init__(self, name: str, is_from_index: bool) -> None:
        self.name = name
        self.is_from_index = is_from_index  # and not from a folder, a file or git


_recorded: BoundedTable[str, dict[str, Package]] = BoundedTable(64)


def name_in_site_folder(filename: str) -> str | None:
    """The top-level name of a file in site-packages. Reads no file."""
    folder = _site_folder(filename)
    return _top_level(filename.removeprefix(folder)) if folder else None


def package_of(filename: str) -> Package | None:
    folder = _site_folder(filename)
    if folder:
        name = _top_level(filename.removeprefix(folder))
        return _packages_in(folder, every=False).get(name) or Package(name, is_from_index=True)
    # `pip install --target` puts distributions among the program's own files.
    for entry in list(sys.path):
        if type(entry) is str and entry and filename.startswith(entry + sep):
            name = _top_level(filename.removeprefix(entry + sep))
            package = _packages_in(entry + sep, every=True).get(name)
            if package is not None:
                return package
    return None


def distributions_in(folder: str) -> list[str]:
    """The folders of their metadata. Each path ends in a separator, as `folder` does."""
    return [folder + name + sep for name in disk.names_in(folder) if name.endswith(".dist-info")]


def _site_folder(filename: str) -> str:
    for marker in _SITE_FOLDERS:
        before, found, _ = filename.rpartition(marker)
        if found:
            return before + marker
    return ""


def _top_level(path: str) -> str:
    return path.replace(sep, "/").partition("/")[0].partition(".")[0]


def _packages_in(folder: str, every: bool) -> dict[str, Package]:
    """Those that the folder's distributions list; without `every`, only of those that came from no index."""
    packages = _recorded.get(folder)
    if packages is not None:
        return packages
    packages = {}
    for metadata in distributions_in(folder):
        is_from_index = _is_from_index(metadata)
        if every or not is_from_index:
            for name in set(map(_top_level, disk.lines_in(metadata + "RECORD"))):
                packages[name] = Package(name, is_from_index)
    _recorded[folder] = packages
    return packages


def _is_from_index(metadata: str) -> bool:
    if disk.read(metadata + "direct_url.json") is None:
        return True
    # A conda package was built from a folder, and still says so.
    return disk.lines_in(metadata + "INSTALLER") == ["conda"]
