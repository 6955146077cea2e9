"""Notices writes that pass no kernel, in memory that a tensor shares with NumPy."""

from __future__ import annotations

from ctypes import c_char
from typing import Any
from zlib import crc32

from ... import WeakTable

_BLOCK_BYTES = 1 << 14  # so that checking a batch does not read its whole data set

_checksums: WeakTable[dict[int, int]] = WeakTable()  # by storage, and then by the start of a block


def watch(values: Any) -> None:
    """After an op has left values here that are not finite."""
    storage = values.untyped_storage()
    if values.is_cpu and not storage.resizable() and storage not in _checksums:
        _checksums[storage] = {}
    note_write(values)


def note_write(values: Any) -> None:
    known = _known_checksums(values)
    if known is not None:
        known.update(_checksums_under(values))


def has_changed(values: Any) -> bool:
    known = _known_checksums(values)
    return known is not None and not _checksums_under(values).items() <= known.items()


def _known_checksums(values: Any) -> dict[int, int] | None:
    return _checksums.get(values.untyped_storage()) if len(_checksums) and values is not None else None


def _checksums_under(values: Any) -> dict[int, int]:
    storage, first = values.untyped_storage(), values.storage_offset()
    last = first + sum((size - 1) * step for size, step in zip(values.shape, values.stride(), strict=True))
    memory = memoryview((c_char * storage.nbytes()).from_address(storage.data_ptr()))
    first_block = first * values.itemsize // _BLOCK_BYTES * _BLOCK_BYTES
    starts = range(first_block, last * values.itemsize + 1, _BLOCK_BYTES)
    return {start: crc32(memory[start : start + _BLOCK_BYTES]) for start in starts}
