"""In a PyInstaller app a module's `__file__` is absolute, but its code's file name is not."""

from __future__ import annotations

import sys
from os import sep
from os.path import dirname, isabs

_in_code = dirname(sys._getframe().f_code.co_filename)
_on_disk = dirname(__file__)

IS_BUNDLED = not isabs(_in_code) and _on_disk.endswith(sep + _in_code)
_ROOT = _on_disk.removesuffix(_in_code) if IS_BUNDLED else ""


def as_in_code(path: str) -> str:
    """A module's file or a package's folder, as the file names of its code begin."""
    return path.removeprefix(_ROOT)


def package_of(filename: str) -> str | None:
    """The top-level name of a bundled module."""
    if not IS_BUNDLED or isabs(filename):
        return None
    return filename.partition(sep)[0].removesuffix(".py")
