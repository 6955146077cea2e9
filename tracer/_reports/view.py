"""How origins are shown under one set of options. Each answer is worked out once, and kept on the origin.

`frames` and `tracebacks` load much of the standard library, so they wait until text is asked for.
"""

from __future__ import annotations

from os import sep

from .._capture.core import core
from .._capture.origin import Origin, filename_of
from .._capture.positions import position
from .._capture.tables import BoundedTable
from .owners import TRACER_FOLDER, Owners

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from traceback import StackSummary
    from typing import Any

    from .._capture.origin import Entry
    from .frames import FrameLike, Resolved
    from .owners import Owner

STAND_IN = "<op>"  # the name of a frame that an engine places at an op's line, for warnings to point at
LAUNCHER = f"{TRACER_FOLDER}_start{sep}launch.py"
_MOST_FILES = 4096


class _Answers:
    __slots__ = ("entries", "location", "owner", "text", "view")

    def __init__(self, view: View) -> None:
        self.view = view
        self.entries: tuple[Resolved, ...] | None = None
        self.location: tuple[str, int] | None = None
        self.owner: Owner | None = None
        self.text: str | None = None


class View:
    """`runners` are the ends of file names. Whatever called such a file is plumbing, and is hidden."""

    def __init__(self, owners: Owners, runners: Iterable[str], full: bool, context: int) -> None:
        self.owners = owners
        self.runners = (LAUNCHER, *(sep + runner.replace("/", sep) for runner in runners))
        self.full = full
        self.context = context
        self._hidden: BoundedTable[str, bool] = BoundedTable(_MOST_FILES)

    def hides(self, filename: str) -> bool:
        if self.full:
            return filename.startswith(TRACER_FOLDER)
        is_hidden = self._hidden.get(filename)
        if is_hidden is None:
            is_hidden = self._hidden[filename] = self.owners.is_engines(filename)
        return is_hidden

    def program_starts(self) -> tuple[str, ...]:
        return (LAUNCHER,) if self.full else self.runners

    def below_runner(self, entries: tuple[Entry, ...]) -> tuple[Entry, ...]:
        return entries[_after_last(self.runners, entries) :]

    def owner(self, origin: Origin) -> Owner:
        answers = self._answers(origin)
        if answers.owner is None:
            answers.owner = self.owners.of_op(origin.calls())
        return answers.owner

    def location(self, origin: Origin) -> tuple[str, int] | None:
        answers = self._answers(origin)
        if answers.location is None:
            answers.location = self._innermost(origin._own_entries())
        if answers.location is None:
            answers.location = self._innermost(origin._entries())
        return answers.location

    def resolved(self, origin: Origin) -> tuple[Resolved, ...]:
        """Its frames as plain data, the hidden ones too, and its remarks."""
        from . import frames

        entries = origin._entries()
        start = _after_last(self.program_starts(), entries)
        resolved: list[Resolved] = []
        for index, entry in enumerate(entries):
            if not isinstance(entry, str):
                resolved.append(frames.resolve(entry, index < start or self._is_hidden(entry), self.context))
            elif index >= start:
                resolved.append(entry)
        return tuple(resolved)

    def shown(self, origin: Origin) -> tuple[Resolved, ...]:
        answers = self._answers(origin)
        if answers.entries is None:
            entries = [each for each in self.resolved(origin) if isinstance(each, str) or not each.hidden]
            while entries and isinstance(entries[-1], str):
                entries.pop()  # a remark is about the frames after it
            answers.entries = tuple(entries)
        return answers.entries

    def text(self, origin: Origin) -> str:
        answers = self._answers(origin)
        if answers.text is None:
            from . import tracebacks

            answers.text = tracebacks.format_entries(self.shown(origin))
        return answers.text

    def summary(self, origin: Origin) -> StackSummary:
        from . import tracebacks

        return tracebacks.summarise(self.shown(origin))

    def dicts(self, origin: Origin) -> list[dict[str, Any]]:
        from . import frames

        return [frames.to_dict(entry) for entry in self.shown(origin)]

    def entries_from(self, given: Iterable[FrameLike]) -> tuple[Resolved, ...]:
        from . import frames

        return tuple(map(frames.entry_from, given))

    def _answers(self, origin: Origin) -> _Answers:
        memo = origin._remembered()
        answers: _Answers | None = memo.shown
        if answers is None or answers.view is not self:
            answers = memo.shown = _Answers(self)
        return answers

    def _is_hidden(self, entry: Entry) -> bool:
        if isinstance(entry, core.Call):
            return entry.code.co_name == STAND_IN or self.hides(entry.code.co_filename)
        return isinstance(entry, str) or entry.hidden or self.hides(entry.filename)

    def _innermost(self, entries: tuple[Entry, ...]) -> tuple[str, int] | None:
        for entry in reversed(entries):
            if filename_of(entry).endswith(self.program_starts()):
                break
            if isinstance(entry, str) or self._is_hidden(entry):
                continue
            if isinstance(entry, core.Call):
                return entry.code.co_filename, position(entry.code, entry.offset)[0] or 0
            return entry.filename, entry.lineno or 0
        return None


def _after_last(files: tuple[str, ...], entries: tuple[Entry, ...]) -> int:
    """The index that follows the innermost frame in one of these files, or 0."""
    for index in reversed(range(len(entries))):
        if filename_of(entries[index]).endswith(files):
            return index + 1
    return 0
