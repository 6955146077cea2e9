"""One value that is kept for as long as an object lives.

In C this is much cheaper than a `WeakTable`. An object has one such value, which is its own adapter's.
"""

from typing import Any

from ..tables import WeakTable

_kept: WeakTable[Any] = WeakTable()


def keep_with(holder: object, value: object) -> None:
    """The value must not refer to its holder, or neither is ever freed."""
    _kept[holder] = value


def kept_with(holder: object) -> Any:
    """None if there is no value."""
    return _kept.get(holder)
