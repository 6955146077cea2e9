"""Notices writes that bypass PyTorch's kernels, as when NumPy refills a tensor's memory.

The op that once left a NaN there is then no longer its certain source. Memory can be shared at any time, and
DLPack leaves no trace of that, so each storage gets checksums as soon as it holds a value that is not finite.
"""

from __future__ import annotations

from ctypes import c_char
from typing import Any
from zlib import crc32

from ... import WeakTable

_BLOCK_BYTES = 1 << 14  # so that checking a batch does not read its whole data set

# By storage, and then by the start of a block. A block that was refilled has no entry.
_checksums: WeakTable[dict[int, int]] = WeakTable()


def watch(values: Any, is_rewritten: bool = False) -> None:
    """Call it once their sources are recorded. Rewriting the whole storage undoes any refill."""
    storage = values.untyped_storage()
    if values.is_cpu and (is_rewritten or storage not in _checksums):
        _checksums[storage] = _checksums_between(storage, 0, storage.nbytes())


def before_write(values: Any) -> None:
    """Otherwise a write by PyTorch would hide an earlier refill of the rest of its blocks."""
    known = _known_checksums(values)
    if known:
        for start, checksum in _checksums_under(values).items():
            if known.get(start) != checksum:
                known.pop(start, None)


def after_write(values: Any) -> None:
    known = _known_checksums(values)
    if known:
        for start, checksum in _checksums_under(values).items():
            if start in known:
                known[start] = checksum


def has_changed(values: Any) -> bool:
    known = _known_checksums(values)
    return known is not None and not _checksums_under(values).items() <= known.items()


def _known_checksums(values: Any) -> dict[int, int] | None:
    if values is None or not len(_checksums):
        return None
    return _checksums.get(values.untyped_storage())


def _checksums_under(values: Any) -> dict[int, int]:
    first = values.storage_offset()
    last = first + sum((size - 1) * step for size, step in zip(values.shape, values.stride(), strict=True))
    return _checksums_between(values.untyped_storage(), first * values.itemsize, (last + 1) * values.itemsize)


def _checksums_between(storage: Any, begin: int, end: int) -> dict[int, int]:
    memory = memoryview((c_char * storage.nbytes()).from_address(storage.data_ptr()))
    starts = range(begin - begin % _BLOCK_BYTES, end, _BLOCK_BYTES)
    return {start: crc32(memory[start : start + _BLOCK_BYTES]) for start in starts}
