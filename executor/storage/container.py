r"""The bytes of a graph file. The numbers in its header are unsigned and little-endian.

    12 bytes    \x89OPGRAPH\r\n\x1a\n
    4           the format version
    8           the size of the tables
    8           the size of the array data
    4           the CRC-32 of the tables and the data
    then        the tables, as one JSON object
    then        the data of each array in turn, without padding

The sizes and the checksum are checked first, a megabyte at a time. Nothing is compressed, and an array's
shape must fit the data that is there, so the memory for loading grows only with the size of the file.
"""

from __future__ import annotations

import io
import json
import struct
import zlib
from typing import Any

VERSION = 1
MOST_GRAPH_BYTES = 256 << 20
MOST_DATA_BYTES = 8 << 30

_PIECE_BYTES = 1 << 20
_MAGIC = b"\x89OPGRAPH\r\n\x1a\n"  # a transfer that rewrites line ends or drops the top bit breaks it
_HEADER = struct.Struct(f"<{len(_MAGIC)}sIQQI")  # magic, version, size of the graph and the data, CRC-32


class Unreadable(Exception):
    pass


def write(file: io.BufferedIOBase, graph: dict[str, Any], arrays: list[memoryview]) -> None:
    text = json.dumps(graph, separators=(",", ":"), allow_nan=False).encode()
    data_size = sum(array.nbytes for array in arrays)
    excess = _excess(len(text), data_size)
    if excess:
        raise ValueError(f"cannot save this graph: {excess}; feed large arrays through placeholders")
    checksum = zlib.crc32(text)
    for array in arrays:
        checksum = zlib.crc32(array, checksum)
    file.writelines([_HEADER.pack(_MAGIC, VERSION, len(text), data_size, checksum), text, *arrays])


def read(file: io.BufferedIOBase) -> tuple[dict[str, Any], bytes]:
    header = file.read(_HEADER.size)
    if not header.startswith(_MAGIC):
        raise Unreadable("it is not a graph that executor.save wrote")
    if len(header) < _HEADER.size:
        raise Unreadable("it is damaged (cut short)")
    _, version, text_size, data_size, checksum = _HEADER.unpack(header)
    if version > VERSION:
        raise Unreadable(f"its format version {version} is newer than {VERSION}; upgrade op-tracer")
    if version < 1:
        raise Unreadable("it is damaged (it has no format version)")
    excess = _excess(text_size, data_size)
    if excess:
        raise Unreadable(f"it is too large or damaged: {excess}")
    size, expected = file.seek(0, io.SEEK_END), _HEADER.size + text_size + data_size
    if size != expected:
        raise Unreadable(f"it is damaged (it has {size} bytes, and should have {expected})")
    # Under a limit on memory this fails at once, and not after reading gigabytes. It touches no page.
    bytes(size)
    file.seek(_HEADER.size)
    if _checksum_of_the_rest(file) != checksum:
        raise Unreadable("it is damaged (its checksum is wrong)")
    file.seek(_HEADER.size)
    return json.loads(file.read(text_size)), file.read(data_size)


def _checksum_of_the_rest(file: io.BufferedIOBase) -> int:
    """Piece by piece, so that a damaged file is refused without taking memory of its size."""
    piece = file.read(_PIECE_BYTES)
    if not piece.startswith(b"{"):  # spares reading gigabytes that are plainly no graph
        raise Unreadable("it is damaged (its tables are no JSON object)")
    checksum = 0
    while piece:
        checksum = zlib.crc32(piece, checksum)
        piece = file.read(_PIECE_BYTES)
    return checksum


def _excess(text_size: int, data_size: int) -> str | None:
    if text_size > MOST_GRAPH_BYTES:
        return f"its ops take more than the limit of {MOST_GRAPH_BYTES >> 20} MiB"
    if data_size > MOST_DATA_BYTES:
        return f"its arrays take more than the limit of {MOST_DATA_BYTES >> 30} GiB"
    return None
