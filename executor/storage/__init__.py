"""A graph with its origins as one file. Every later release must read format version 1.

`container` gives the layout of the bytes, `encode` that of the tables, and `literals` that of the values.
A pickled Array is the same format without origins, so tracing does not change a pickle.

A file can name only the pure ops of numpy_ops/catalog.py, and no argument that writes in place. It keeps the
frames that a note shows at the time of saving, without the lines that `context=` adds. Its `longdouble` data
is only meaningful on a platform with the same `longdouble`.

A loaded array has no gaps or reversed strides, so the last bits of a sum over it can differ. A named tuple
comes back as a new class with the same name and fields.
"""

from __future__ import annotations

import io
import os
import shutil
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import container
from .decode import decode
from .encode import encode

type _Path = str | os.PathLike[str]

# What tables that make no sense raise on their way through Python and NumPy.
_MALFORMED = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    SyntaxError,
    TypeError,
    ValueError,
    struct.error,
)


def save(path: _Path, outputs: Any, *, origins: bool = True, relative_to: _Path | None = None) -> None:
    """Writes the graph of `outputs`, and its arrays as they are now. On an error `path` is left as it was.

    Origins hold source lines and file paths: `origins=False` leaves them out, and `relative_to`
    makes the paths relative to that folder.
    """
    graph, arrays = encode(outputs, origins=origins, root=relative_to)
    target = Path(path).resolve()
    if target.exists() and not target.is_file():  # the rename would remove a device or a pipe
        raise ValueError(f"cannot save to {os.fspath(path)}: it is not a regular file")
    draft = target.with_name(f".{os.urandom(8).hex()}.draft")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)  # first, in case the file is private
            container.write(file, graph, arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def load(path: _Path) -> Any:
    """The outputs that were saved, in the same containers. Runs no code from the file."""
    with open(path, "rb") as file:
        return _read(file, os.fspath(path))


def to_bytes(outputs: Any) -> bytes:
    file = io.BytesIO()
    container.write(file, *encode(outputs, origins=False, root=None))
    return file.getvalue()


def from_bytes(data: bytes) -> Any:
    """Pickles name this function, so it cannot move."""
    return _read(io.BytesIO(data), "a pickled Array")


def _read(file: io.BufferedIOBase, name: str) -> Any:
    from .._array import Array  # late: an Array pickles through this module, and is unpickled by it

    try:
        return decode(*container.read(file), wrap=Array)
    except container.Unreadable as error:
        raise ValueError(f"cannot load {name}: {error}") from None
    except MemoryError:
        pass  # raised below, once the traceback has let go of all that was read
    except _MALFORMED as error:
        raise ValueError(f"cannot load {name}: it is damaged ({type(error).__name__}: {error})") from error
    raise ValueError(f"cannot load {name}: it needs more memory than the limit of this process allows")
