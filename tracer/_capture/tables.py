"""Tables for what is known about an engine's objects. Neither keeps those objects alive."""

from collections.abc import Hashable
from types import MethodType
from typing import Any
from weakref import ref


def evicting(target: object, table: dict[Any, Any], key: Hashable) -> ref[Any]:
    """A weak reference that removes `key` from `table` when `target` dies.

    The callback runs no Python code: the exception of a signal that arrived there would be lost.
    """
    return ref(target, MethodType(table.pop, key))


class WeakTable[Value]:
    """Values by object. Keyed by identity, since engines overload `==`. An entry goes with its object."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Value, ref[Any]]] = {}
        self._ids = self._entries.keys()  # for the core's hot paths, which cannot afford a call

    def get(self, key: object) -> Value | None:
        entry = self._entries.get(id(key))
        return entry[0] if entry else None

    def __setitem__(self, key: object, value: Value) -> None:
        self._entries[id(key)] = value, evicting(key, self._entries, id(key))

    def __contains__(self, key: object) -> bool:
        return id(key) in self._entries

    def __len__(self) -> int:
        return len(self._entries)


class BoundedTable[Key: Hashable, Value]:
    """Values by key, for ops whose end nobody reports. Beyond `limit` entries, the oldest quarter goes."""

    def __init__(self, limit: int) -> None:
        if not isinstance(limit, int) or limit < 1:
            raise ValueError(f"the limit of a table is a number of entries, 1 or more, not {limit!r}")
        self._limit = limit
        self._entries: dict[Key, Value] = {}

    def get(self, key: Key) -> Value | None:
        return self._entries.get(key)

    def pop(self, key: Key) -> Value | None:
        return self._entries.pop(key, None)

    def values(self) -> list[Value]:
        """Oldest first."""
        return list(self._entries.values())

    def __setitem__(self, key: Key, value: Value) -> None:
        entries = self._entries
        entries.pop(key, None)  # so that it counts as new
        entries[key] = value
        if len(entries) > self._limit:
            # Many at once, since a dict takes ever longer to find its first key among deleted ones.
            for old in list(entries)[: 1 + self._limit // 4]:
                entries.pop(old, None)

    def __contains__(self, key: Key) -> bool:
        return key in self._entries

    def __len__(self) -> int:
        return len(self._entries)
