"""Origin: an immutable snapshot of a call stack."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from traceback import FrameSummary, StackSummary
from typing import TYPE_CHECKING, Any

from .core import core
from .positions import position

if TYPE_CHECKING:
    from .._render.frames import Frame
    from .._render.settings import Settings
    from .._render.view import View


# A captured frame, one that was resolved to text, or a remark such as "in a thread started here".
type Entry = core.Call | Frame | str
type FrameLike = FrameSummary | Mapping[str, Any] | Sequence[Any]

_LEFT_OUT = "earlier work is left out here"
_MOST_LINKS = 32  # as in the cores
_KEPT_OUTER, _KEPT_INNER = 100, 150  # entries of a chain that has grown too long


class Memo:
    """What has been worked out about an origin. It must not refer to that origin: no cycle is collected."""

    __slots__ = ("abridged", "hash", "shown")

    def __init__(self) -> None:
        self.abridged: Origin | None = None
        self.hash: int | None = None
        self.shown: Any = None  # the view's own


@cache
def settings_reader() -> Callable[[], Settings]:
    """Gives `in_force`, imported only once: a lost task may be logged at exit, when imports fail."""
    from .._render.settings import in_force  # the one import that runs upward

    return in_force


def _view() -> View:
    return settings_reader()().view


def _as_the_cores_type[Methods](methods: type[Methods]) -> type[Methods]:
    """Adds the methods to that type. The garbage collector would track every instance of a subclass."""
    for name, member in vars(methods).items():
        if name != "__slots__":
            setattr(core.Snapshot, name, member)
    core.Snapshot.__name__ = core.Snapshot.__qualname__ = methods.__name__
    return core.Snapshot  # type: ignore[return-value]


@_as_the_cores_type
class Origin(core.Snapshot):
    """Where an op was built. `tracer.capture()` and `Origin.from_frames()` make one."""

    __slots__ = ()

    def frames(self) -> StackSummary:
        """The frames that a report would show, outermost first."""
        return _view().summary(self)

    def format(self) -> str:
        """The text of those frames, as in a traceback."""
        return _view().text(self)

    def location(self) -> tuple[str, int] | None:
        """The file and line of the innermost frame shown, or None. Reads no file."""
        return _view().location(self)

    def calls(self) -> list[tuple[str, str]]:
        """The file and function of each frame since the last hand-off, hidden or not, innermost first."""
        frames = [entry for entry in reversed(self._own_entries()) if not isinstance(entry, str)]
        return [(filename_of(frame), _name_of(frame)) for frame in frames]

    def continuing(self, parent: Origin | None) -> Origin:
        """The frames of `parent`, then these. A long chain keeps its outer 100 and inner 150 frames."""
        if parent is None:
            return self
        whole = self if self._parent is None else self._abridged()
        if parent._links >= _MOST_LINKS:
            parent = parent._abridged()
        # A runner hides all that comes before it, which must not include the parent.
        return Origin(_view().below_runner(whole._own_entries()), parent)

    def relative_to(self, base: Origin) -> Origin:
        """This origin without the outer frames that it shares with `base`."""
        parent = self._parent
        if parent is not None and (parent is base or parent is base._remembered().abridged):
            return Origin(self._own_entries())
        entries, shared = _view().entries(self), 0
        for mine, theirs in zip(entries, _view().entries(base), strict=False):
            if not _same_place(mine, theirs):
                break
            shared += 1
        return Origin(entries[shared:])

    def without(self, indices: Iterable[int]) -> Origin:
        """This origin without the frames at these indices of `calls()`."""
        entries = _view().entries(self)
        frames = [at for at, entry in enumerate(entries) if not isinstance(entry, str)][::-1]
        dropped = {frames[index] for index in indices}
        if not dropped:
            return self
        return Origin(tuple(entry for at, entry in enumerate(entries) if at not in dropped))

    @staticmethod
    def from_frames(frames: Iterable[FrameLike]) -> Origin:
        """From FrameSummary objects, `(filename, lineno, name[, line])` tuples, or `to_dicts()`."""
        return Origin(_view().entries_from(frames))

    def to_dicts(self) -> list[dict[str, Any]]:
        """What a report would show, source text included, as data that JSON can hold."""
        return _view().dicts(self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Origin):
            return NotImplemented
        return self is other or self._places() == other._places()

    def __hash__(self) -> int:
        memo = self._remembered()
        if memo.hash is None:
            memo.hash = hash(self._places())
        return memo.hash

    def __reduce__(self) -> tuple[object, ...]:
        return unpickle_origin, (_view().resolved(self),)

    def __deepcopy__(self, memo: object = None) -> Origin:
        return self

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"<Origin {_view().place(self) or 'with no frame to show'}>"

    def _remembered(self) -> Memo:
        if self._memo is None:
            self._memo = Memo()
        return self._memo

    def _entries(self) -> tuple[Entry, ...]:
        """Those of the origins that it continues, and then its own."""
        entries, origin = self._own_entries(), self._parent
        while origin is not None:
            entries, origin = origin._own_entries() + entries, origin._parent
        return entries

    def _kept_entries(self) -> tuple[Entry, ...]:
        """A long chain is always cut alike, whenever its parents were abridged."""
        entries = _view().entries(self)
        if self._parent is None or len(entries) <= _KEPT_OUTER + _KEPT_INNER + 1:
            return entries
        return (*entries[:_KEPT_OUTER], _LEFT_OUT, *entries[-_KEPT_INNER:])

    def _on_its_own(self) -> Origin:
        calls = [entry for entry in self._own_entries() if not isinstance(entry, str)]
        return Origin((_LEFT_OUT, *calls))

    def _places(self) -> tuple[object, ...]:
        """All that equality looks at. No option changes it."""
        return tuple(place_of(entry) for entry in self._entries() if not isinstance(entry, str))

    def _abridged(self) -> Origin:
        """Replaces a long chain of parents, so that work which respawns uses bounded memory."""
        memo = self._remembered()
        if memo.abridged is not None:
            return memo.abridged
        abridged = Origin(self._kept_entries())
        if self._links >= _MOST_LINKS:
            memo.abridged = abridged  # each capture under this origin asks again
        return abridged


def unpickle_origin(entries: tuple[Entry, ...]) -> Origin:
    return Origin(entries)


unpickle_origin.__module__ = "tracer._pickles"


def filename_of(entry: Entry) -> str:
    if isinstance(entry, core.Call):
        return entry.code.co_filename
    return "" if isinstance(entry, str) else entry.filename


def _name_of(frame: core.Call | Frame) -> str:
    return frame.code.co_name if isinstance(frame, core.Call) else frame.name


def place_of(entry: Entry) -> object:
    """What makes two entries equal. An offset does not: it can move when code is specialised."""
    if isinstance(entry, str):
        return entry
    if isinstance(entry, core.Call):
        line, last_line, column, last_column = position(entry.code, entry.offset)
        return entry.code.co_filename, entry.code.co_name, line, last_line, column, last_column
    return entry.filename, entry.name, entry.lineno, entry.end_lineno, entry.colno, entry.end_colno


def _same_place(one: Entry, other: Entry) -> bool:
    if isinstance(one, core.Call) and isinstance(other, core.Call):
        if one.code is other.code and one.offset == other.offset:
            return True
    return place_of(one) == place_of(other)
