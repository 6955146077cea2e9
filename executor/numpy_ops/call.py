"""A call's arguments, for the rules that look at them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Call(NamedTuple):
    positional: Sequence[Any]
    named: Mapping[str, Any]

    @classmethod
    def from_flat(cls, args: Sequence[Any], keywords: Sequence[str]) -> Call:
        split = len(args) - len(keywords)
        if split < 0:
            raise TypeError(f"an op has {len(keywords)} keywords but only {len(args)} arguments")
        return cls(args[:split], dict(zip(keywords, args[split:], strict=True)))

    def get(self, position: int, name: str, default: Any = None) -> Any:
        """The argument that may be given by position or by name."""
        if position < len(self.positional):
            return self.positional[position]
        return self.named.get(name, default)
