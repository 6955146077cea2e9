"""A table for what an adapter knows about an engine's objects."""

from __future__ import annotations

from typing import Any
from weakref import ref


class WeakTable[Value]:
    """Keyed by identity, since engines overload `==`. An entry goes when its object does."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Value, ref[Any]]] = {}

    def get(self, key: object) -> Value | None:
        entry = self._entries.get(id(key))
        return entry[0] if entry else None

    def __contains__(self, key: object) -> bool:
        return id(key) in self._entries

    def __setitem__(self, key: object, value: Value) -> None:
        entries, address = self._entries, id(key)
        entries[address] = value, ref(key, lambda _: entries.pop(address, None))
