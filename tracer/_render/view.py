"""How origins are shown under one set of options. Each answer is worked out once, and kept on the origin."""

from __future__ import annotations

from collections.abc import Iterable
from inspect import CO_COROUTINE
from os import sep
from traceback import StackSummary
from typing import Any

from .._capture.core import core
from .._capture.origin import Entry, FrameLike, Origin, filename_of, place_of
from .._capture.positions import position
from .._capture.tables import BoundedTable, WeakTable
from .._faults import TRACER_FOLDER
from . import cells, frames, tracebacks
from .folding import fold
from .frames import Frame, Resolved
from .owners import PROGRAM, Owner, Owners

STAND_IN = "<op>"  # the name of a frame that an engine places at an op's line, for warnings to point at
LAUNCHER = f"{TRACER_FOLDER}_start{sep}launch.py"
_MOST_FILES = 4096


class _Answers:
    __slots__ = ("entries", "location", "owner", "places", "programs", "view")

    def __init__(self, view: View) -> None:
        self.view = view
        self.entries: tuple[Resolved, ...] | None = None
        self.location: tuple[str, int] | None = None
        self.owner: Owner | None = None
        self.places: tuple[object, ...] | None = None
        self.programs: tuple[core.Call | Frame, ...] | None = None  # its innermost frame, if any


class View:
    """`runners` are the ends of file names. Whatever called such a file is plumbing, and is hidden."""

    def __init__(self, owners: Owners, runners: Iterable[str], full: bool, context: int) -> None:
        self.owners = owners
        self.runners = (LAUNCHER, *(sep + runner.replace("/", sep) for runner in runners))
        self.full = full
        self.context = context
        self._hidden: BoundedTable[str, bool] = BoundedTable(_MOST_FILES)
        self._frames: WeakTable[dict[int, Frame]] = WeakTable()  # by code, and then by offset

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

    def entries(self, origin: Origin) -> tuple[Entry, ...]:
        """Outermost first. They begin at a worker that serves many, if the origin continues one."""
        parts: list[tuple[Entry, ...]] = []
        link: Origin | None = origin
        while link is not None:
            own = link._own_entries()
            if link._pooled and self.serves_many(link, [*parts, own]):
                parts.append(tuple(entry for entry in own if not isinstance(entry, str)))
                break
            parts.append(own)
            link = link._parent
        return tuple(entry for part in reversed(parts) for entry in part)

    def serves_many(self, worker: Origin, parts: list[tuple[Entry, ...]]) -> bool:
        """True for a thread or task that a library made: its first user is not the caller of its later work.

        `parts` has the entries of the work that it started, and last its own.
        """
        creator = worker._parent
        if creator is None:
            return False
        root = next((entry for entry in parts[-1] if isinstance(entry, core.Call)), None)
        if root is None or not root.code.co_flags & CO_COROUTINE:
            return any(self.owners.of_file(file) != PROGRAM for file, _ in creator.calls()[:1])
        if self.owner(creator) == PROGRAM:
            return False
        # A task that runs none of the program's code is a part of one call into its library.
        files = {filename_of(entry) for part in parts for entry in part if not isinstance(entry, str)}
        return any(self.owners.of_file(file) == PROGRAM for file in files)

    def owner(self, origin: Origin) -> Owner:
        answers: Any = origin._memo and origin._memo.shown  # asked at each failure, so spared two calls
        if answers is None or answers.view is not self:
            answers = self._answers(origin)
        if answers.owner is None:
            answers.owner = self.owners.of_op(origin.calls())
        owner: Owner = answers.owner
        return owner

    def location(self, origin: Origin) -> tuple[str, int] | None:
        answers = self._answers(origin)
        if answers.location is None:
            answers.location = self._innermost(origin._own_entries())
        if answers.location is None:
            answers.location = self._innermost(self.entries(origin))
        return answers.location

    def place(self, origin: Origin) -> str | None:
        """Its location as text."""
        location = self.location(origin)
        return None if location is None else cells.as_text(*location)

    def has_program(self, origin: Origin) -> bool:
        return bool(self._programs_frame(origin))

    def programs_call(self, origin: Origin) -> core.Call | None:
        """The innermost frame of the program, if it has one that was captured in this process."""
        for frame in self._programs_frame(origin):
            if isinstance(frame, core.Call):
                return frame
        return None

    def programs_entries(self, origin: Origin) -> list[core.Call | Frame]:
        frames = [entry for entry in self._visible(origin) if not isinstance(entry, str)]
        return [frame for frame in frames if self.owners.of_file(filename_of(frame)) == PROGRAM]

    def places(self, origin: Origin) -> tuple[object, ...]:
        """Equal for origins that are shown alike. Reads no file."""
        answers = self._answers(origin)
        if answers.places is None:
            answers.places = tuple(map(place_of, self._visible(origin)))
        return answers.places

    def resolved(self, origin: Origin) -> tuple[Resolved, ...]:
        """Its frames as plain data, the hidden ones too, and its remarks."""
        entries = origin._kept_entries()
        start = _after_last(self.program_starts(), entries)
        # The frames that started a shared worker are never shown. They are kept as hidden ones, or the
        # origin would not equal its unpickled copy.
        every = [entry for entry in origin._entries() if not isinstance(entry, str)]
        count = len(every) - sum(not isinstance(entry, str) for entry in self.entries(origin))
        entries, start = (*every[:count], *entries), start + count
        resolved: list[Resolved] = []
        for index, entry in enumerate(entries):
            if isinstance(entry, str):
                resolved += [entry] * (index >= start)
            elif index >= start and not self._is_hidden(entry):
                resolved.append(self._with_source(entry))
            elif isinstance(entry, Frame):
                resolved.append(entry._replace(hidden=True))
            else:
                resolved.append(frames.without_source(entry, hidden=True))
        return tuple(resolved)

    def shown(self, origin: Origin) -> tuple[Resolved, ...]:
        answers = self._answers(origin)
        if answers.entries is None:
            answers.entries = tuple(map(self._with_source, self._visible(origin)))
        return answers.entries

    def folded(self, origin: Origin) -> tuple[Resolved, ...]:
        """As shown, but with a remark in place of each run of libraries' frames."""
        if self.full or not self.has_program(origin):
            return self.shown(origin)
        return tuple(map(self._with_source, self.outline(origin)))

    def outline(self, origin: Origin) -> list[Entry]:
        """What `folded` gives, before any source is looked up."""
        if self.full or not self.has_program(origin):
            return self._visible(origin)
        return fold(self._visible(origin), self.owners, origin)

    def text(self, origin: Origin) -> str:
        return tracebacks.format_entries(self.shown(origin))

    def summary(self, origin: Origin) -> StackSummary:
        return tracebacks.summarise(self.shown(origin))

    def dicts(self, origin: Origin) -> list[dict[str, Any]]:
        return [frames.to_dict(entry) for entry in self.shown(origin)]

    def entries_from(self, given: Iterable[FrameLike]) -> tuple[Resolved, ...]:
        return tuple(map(frames.entry_from, given))

    def _visible(self, origin: Origin) -> list[Entry]:
        entries = origin._kept_entries()
        entries = entries[_after_last(self.program_starts(), entries) :]
        visible = [entry for entry in entries if isinstance(entry, str) or not self._is_hidden(entry)]
        # Two like hand-offs with only hidden frames between them read as one.
        visible = [
            entry
            for index, entry in enumerate(visible)
            if not isinstance(entry, str) or visible[index + 1 : index + 2] != [entry]
        ]
        while visible and isinstance(visible[-1], str):
            visible.pop()  # a remark is about the frames after it
        return visible

    def _with_source(self, entry: Entry) -> Resolved:
        if isinstance(entry, frames.SentFrame):
            return entry.with_source()
        if not isinstance(entry, core.Call):
            return entry
        known = self._frames.get(entry.code)
        if known is None:
            known = self._frames[entry.code] = {}
        if entry.offset not in known:
            known[entry.offset] = frames.with_source(entry, self.context)
        return known[entry.offset]

    def _programs_frame(self, origin: Origin) -> tuple[core.Call | Frame, ...]:
        answers = self._answers(origin)
        if answers.programs is None:
            answers.programs = tuple(self.programs_entries(origin)[-1:])
        return answers.programs

    def _answers(self, origin: Origin) -> _Answers:
        memo = origin._remembered()
        answers: _Answers | None = memo.shown
        if answers is None or answers.view is not self:
            answers = memo.shown = _Answers(self)
        return answers

    def _is_hidden(self, entry: core.Call | Frame) -> bool:
        if isinstance(entry, core.Call):
            return entry.code.co_name == STAND_IN or self.hides(entry.code.co_filename)
        return entry.hidden or self.hides(entry.filename)

    def _innermost(self, entries: tuple[Entry, ...]) -> tuple[str, int] | None:
        for entry in reversed(entries):
            if filename_of(entry).endswith(self.program_starts()):
                break
            if isinstance(entry, str) or self._is_hidden(entry):
                continue
            if isinstance(entry, core.Call):
                return cells.line_in_cell(entry.code, position(entry.code, entry.offset)[0] or 0)
            return entry.filename, entry.lineno or 0
        return None


def _after_last(files: tuple[str, ...], entries: tuple[Entry, ...]) -> int:
    """The index that follows the innermost frame in one of these files, or 0."""
    for index in reversed(range(len(entries))):
        if filename_of(entries[index]).endswith(files):
            return index + 1
    return 0
