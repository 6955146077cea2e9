"""Origin: an immutable snapshot of a call stack."""

from __future__ import annotations

from types import CodeType

from ._core import core
from ._hiding import Hiding, hiding, is_runner
from ._positions import position

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from traceback import StackSummary
    from typing import Any

    from ._frames import Entry, Frame, FrameLike

    # A captured frame, a resolved one, or a remark such as "in a thread started here".
    type Step = tuple[CodeType, int] | Frame | str

_MOST_LINKS = 32  # as in the cores
_KEPT_OUTER, _KEPT_INNER = 100, 150  # steps of a chain that has grown too long


class Origin(core.Snapshot):
    """Where an op was built. `tracer.capture()` and `Origin.from_frames()` make one."""

    __slots__ = ("__weakref__", "_hash", "_location", "_serves", "_shown", "_text")
    _hash: int
    _location: tuple[Hiding, tuple[str, int] | None]
    _serves: bool
    _shown: tuple[object, tuple[Entry, ...]]
    _text: tuple[object, str]

    def frames(self) -> StackSummary:
        """The frames that a report would show, outermost first."""
        from ._frames import summarise

        return summarise(entry for entry in self._entries() if not isinstance(entry, str))

    def format(self) -> str:
        """The text of those frames, as in a traceback."""
        from ._note import format_origin

        return format_origin(self)

    def location(self) -> tuple[str, int] | None:
        """The file and line of the innermost frame shown, or None. Reads no file."""
        rules = hiding()
        if not hasattr(self, "_location") or self._location[0] is not rules:
            self._location = rules, self._innermost(rules)
        return self._location[1]

    def calls(self) -> list[tuple[str, str]]:
        """The file and function of each frame since the last hand-off, hidden or not, innermost first."""
        return [
            (filename_of(step), step[0].co_name if len(step) == 2 else step.name)
            for step in reversed(self._own_steps())
            if not isinstance(step, str)
        ]

    def continuing(self, parent: Origin | None) -> Origin:
        """The frames of `parent`, then these."""
        if parent is None:
            return self
        steps = (self if self._parent is None else self._abridged())._own_steps()
        # A runner hides all that comes before it, which must not include the parent.
        start = max(
            (index + 1 for index, step in enumerate(steps) if is_runner(filename_of(step))), default=0
        )
        return Origin(steps[start:], parent if parent._links < _MOST_LINKS else parent._abridged())

    def relative_to(self, base: Origin) -> Origin:
        """This origin without the outer frames that it shares with `base`."""
        steps, shared = self._steps_from_top(), 0
        for mine, theirs in zip(steps, base._steps_from_top(), strict=False):
            if not _same_place(mine, theirs):
                break
            shared += 1
        return Origin(steps[shared:])

    @staticmethod
    def from_frames(frames: Iterable[FrameLike]) -> Origin:
        """From FrameSummary objects, `(filename, lineno, name[, line])` tuples, or `to_dicts()`."""
        from ._frames import entry_from

        return Origin(tuple(map(entry_from, frames)))

    def to_dicts(self) -> list[dict[str, Any]]:
        """What a report would show, source text included, as data that JSON can hold."""
        from ._frames import entry_to_dict

        return [entry_to_dict(entry) for entry in self._entries()]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Origin):
            return NotImplemented
        return self is other or self._places() == other._places()

    def __hash__(self) -> int:
        if not hasattr(self, "_hash"):
            self._hash = hash(self._places())
        return self._hash

    def __reduce__(self) -> tuple[object, ...]:
        from ._frames import resolve

        return Origin, (tuple(resolve(self._steps_from_top(), hiding())),)

    def __deepcopy__(self, memo: object = None) -> Origin:
        return self

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        location = self.location()
        return f"<Origin {location[0]}:{location[1]}>" if location else "<Origin with no frame to show>"

    def _steps_from_top(self) -> tuple[Step, ...]:
        if self._parent is None:
            return self._own_steps()
        parts = []
        origin: Origin | None = self
        while origin is not None:
            parts.append(origin._own_steps())
            origin = origin._parent
        return tuple(step for part in reversed(parts) for step in part)

    def _places(self) -> tuple[object, ...]:
        return tuple(map(_place, self._steps_from_top()))

    def _entries(self) -> tuple[Entry, ...]:
        rules = hiding()
        if not hasattr(self, "_shown") or self._shown[0] is not rules:
            from ._frames import shown

            self._shown = rules, shown(self._steps_from_top(), rules)
        return self._shown[1]

    def _innermost(self, rules: Hiding) -> tuple[str, int] | None:
        for step in reversed(self._steps_from_top()):
            if isinstance(step, str):
                continue
            filename = filename_of(step)
            if rules.starts_program(filename):
                break
            if not rules.hides(filename) and (len(step) == 2 or not step.hidden):
                return filename, (position(*step)[0] if len(step) == 2 else step.lineno) or 0
        return None

    def _serves_many(self) -> bool:
        """The cores ask this of a thread's stack: may it be a pool's worker, doing some caller's job?"""
        if not hasattr(self, "_serves"):
            from ._loops import waits_for_work

            steps = [step for step in self._own_steps() if not isinstance(step, str)]
            self._serves = any(waits_for_work(*step) for step in steps if len(step) == 2)
        return self._serves

    def _abridged(self) -> Origin:
        """Replaces a long chain of parents, so that work which respawns uses bounded memory."""
        steps = self._steps_from_top()
        if len(steps) > _KEPT_OUTER + _KEPT_INNER + 1:
            steps = (*steps[:_KEPT_OUTER], "earlier work is left out here", *steps[-_KEPT_INNER:])
        return Origin(steps)


def filename_of(step: Step) -> str:
    return "" if isinstance(step, str) else step[0].co_filename if len(step) == 2 else step.filename


def _place(step: Step) -> object:
    """What makes two steps equal. An offset does not: it can move when code is specialised."""
    if isinstance(step, str):
        return step
    if len(step) == 2:
        line, last_line, column, last_column = position(*step)
        return step[0].co_filename, line, step[0].co_name, last_line, column, last_column
    return step[:6]


def _same_place(one: Step, other: Step) -> bool:
    return (one[0] is other[0] and one == other) or _place(one) == _place(other)
