"""Stacks, interned in pieces."""

from __future__ import annotations

from itertools import count
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, Self
from weakref import ref

from ..tables import evicting
from .running import Running

if TYPE_CHECKING:
    from ..origin import Entry, Memo, Origin


_PIECE = 8
_RECENT = 256


class Call:
    __slots__ = ("code", "offset")

    def __init__(self, code: CodeType, offset: int) -> None:
        self.code = code
        self.offset = offset


class Snapshot:
    """A stack is known by its innermost piece. `_before` leads to the others, which stacks share."""

    __slots__ = ("__weakref__", "_before", "_links", "_memo", "_parent", "_piece", "_pooled")
    _before: Snapshot | None
    _links: int
    _memo: Memo | None
    _parent: Origin | None
    _piece: tuple[Entry, ...]
    _pooled: bool

    def __new__(cls, entries: tuple[Entry, ...], parent: Origin | None = None, /) -> Self:
        self = object.__new__(cls)
        self._piece, self._parent = entries, parent
        self._links = 0 if parent is None else parent._links + 1
        self._before = self._memo = None
        self._pooled = False
        return self

    def _own_entries(self) -> tuple[Entry, ...]:
        pieces = [self]
        while pieces[-1]._before is not None:
            pieces.append(pieces[-1]._before)
        return tuple(entry for piece in reversed(pieces) for entry in piece._piece)


_interned: dict[tuple[object, ...], ref[Snapshot]] = {}
_recent: list[Snapshot | None] = [None] * _RECENT
_snapshot_numbers = count()


def intern_stack(frames: list[FrameType], running: Running) -> Any:
    """`frames` are outermost first."""
    piece: Snapshot | None = None
    is_new = False
    for start in range(0, len(frames) or 1, _PIECE):
        own = frames[start : start + _PIECE]
        positions = [id(frame.f_code) + frame.f_lasti for frame in own]
        key = (id(piece), id(running.origin), running._remark, running._pooled, *positions)
        known = _interned.get(key)
        before, piece = piece, known() if known else None
        if piece is None:
            is_new = True
            remarks = [running._remark] if running._remark and before is None else []
            piece = Snapshot((*remarks, *(Call(each.f_code, each.f_lasti) for each in own)), running.origin)
            piece._before, piece._pooled = before, running._pooled
            _interned[key] = evicting(piece, _interned, key)
    if is_new:
        _recent[next(_snapshot_numbers) % _RECENT] = piece
    return piece
