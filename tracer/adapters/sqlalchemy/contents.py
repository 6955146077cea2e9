"""The ORM does not see a change inside a `dict` or a `list`. A fingerprint shows that there was none."""

from __future__ import annotations

from typing import Any

_CONTAINERS = (dict, list, set, tuple)
_MOST_ITEMS = 2000
_MOST_TYPES = 512

other_types: set[type] = set()  # seen to be no containers, so that most objects take one quick test


def is_a_container(value: object) -> bool:
    """A relationship's collection is none: its changes have events."""
    kind = type(value)
    if kind in other_types:
        return False
    if issubclass(kind, _CONTAINERS) and not hasattr(kind, "_sa_adapter"):
        return True
    # A function's own class may hold that function's variables, so it must be free to go.
    if len(other_types) < _MOST_TYPES and "<locals>" not in kind.__qualname__:
        other_types.add(kind)
    return False


def fingerprint(value: object) -> int | None:
    """Of the identities of all that a container holds. None if that is too much to read."""
    items: list[Any] = [value]
    for item in items:
        if is_a_container(item):
            kind: Any = next(kind for kind in _CONTAINERS if issubclass(type(item), kind))
            if len(items) + kind.__len__(item) > _MOST_ITEMS:
                return None
            items += kind.__iter__(item)  # the base class's, since an override is the program's code
            if kind is dict:
                items += kind.values(item)
    return hash((*map(id, items), *map(id, map(type, items))))
