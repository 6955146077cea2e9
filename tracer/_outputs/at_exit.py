"""Resources that are freed as the interpreter ends, such as one in a global variable.

By then the trace has stopped, modules are being cleared, and C code prints the warning with no event and no
frame. It still tests each warning against the filters. So the notes are made beforehand, and a filter that
never matches writes one when it is asked about that resource's warning.
"""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .. import _faults
from .._capture.core import core
from .._compat import namespace_of, warning_filters
from .._render.settings import in_force
from .unclosed import Opening, filters_that_may_warn, instances_of, opening_of

_INTRODUCTION = "A resource was still open as Python exited."
_MOST_NOTES = 100
_FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)

# Some finalisers also log their complaint, whatever the filters. By heading: will that entry be shown?
is_logged: dict[str, Callable[[], bool]] = {}


def prepare() -> None:
    """Call it as the last trace is about to stop at exit."""
    try:
        if not in_force().options.notes:
            return
        # A bystander is not told the module or line, so it cannot know if a filter that tests them applies.
        filters = [each for each in filters_that_may_warn() if not each.tests_the_place]
        headings = {heading for heading, test in is_logged.items() if test()}
        classes = _recorded_classes(bool(filters), headings)
        notes = _notes_on(instances_of(*classes)) if classes else {}
        # Each stands just before its filter, so it is not asked about a warning that an earlier one decides.
        for each in reversed(filters):
            _add_bystander(each.position, each.message, notes)
        logged = [key for key, text in notes.items() if any(heading in text for heading in headings)]
        _add_bystander(0, None, {key: notes.pop(key) for key in logged})
    except Exception as fault:
        _faults.broke("looking for unclosed resources", fault)


def _add_bystander(index: int, message: Any, notes: dict[object, str]) -> None:
    if any(notes.values()):
        warning_filters().insert(index, ("ignore", _Bystander(message, notes), ResourceWarning, None, 0))


def _recorded_classes(may_warn: bool, headings: set[str]) -> list[type]:
    entries = [entry for entry in list(core.openings.values()) if isinstance(entry, tuple)]
    ids = {kind for _, heading, kind in entries if may_warn or heading in headings}
    classes = [kind for kind in _subclasses_of(object) if id(kind) in ids] if ids else []
    if may_warn and (core.openings or core.openings_by_name):
        classes += _FILES
        for module, name in ("socket", "socket"), ("_sqlite3", "Connection"):
            classes += _subclasses_of(namespace_of(sys.modules.get(module)).get(name))
    return classes


def _notes_on(resources: list[object]) -> dict[object, str]:
    """Some of them have been closed. Those will not warn."""
    texts: dict[Opening | None, str] = {None: ""}
    notes: dict[object, str] = {}
    for resource in resources:
        key = _key_of(resource)
        opening = None if key is None else opening_of(resource)
        if opening is not None and opening not in texts and len(texts) <= _MOST_NOTES:
            texts[opening] = f"{_INTRODUCTION}\n{opening.text()}\n"
        text = texts.get(opening, "")
        if notes.setdefault(key, text) != text:
            notes[key] = ""  # two files of one path look alike in a warning
    return notes


def _key_of(resource: Any) -> object:
    """A compiled finaliser has no frame, so its resource is known by the repr that ends its warning."""
    try:
        if type(resource) in _FILES:
            return None if resource.closed else repr(resource)
    except ValueError:  # it was detached
        return None
    for kind in type(resource).__mro__:
        # Not the repr of a subclass, which is the program's code.
        if (kind.__module__, kind.__name__) in (("socket", "socket"), ("sqlite3", "Connection")):
            return vars(kind).get("__repr__", object.__repr__)(resource)
    return id(resource), id(type(resource))


def _subclasses_of(base: Any) -> Iterator[type]:
    waiting, seen = [base] if isinstance(base, type) else [], set()
    while waiting:
        kind = waiting.pop()
        if id(kind) not in seen:
            seen.add(id(kind))
            waiting += type.__subclasses__(kind)
            yield kind


class _Bystander:
    """Stands in a filter in place of a regular expression. It holds none of the program's objects."""

    def __init__(self, message: Any, notes: dict[object, str]) -> None:
        self.message = message  # the pattern of the filter that follows, if it has one
        self.notes = notes

    def match(self, text: str, sys: Any = sys, id: Any = id, type: Any = type) -> None:
        """Its globals may have been cleared, so it binds what it needs as defaults."""
        if not sys.is_finalizing():
            return  # the program may still close a resource, and open another in its place
        try:
            if self.message is not None and not self.message.match(text):
                return
            note = self.notes.get(text[text.find("<") :]) if text.startswith("unclosed ") else None
            frame = sys._getframe().f_back
            if note is None and frame is not None and frame.f_code.co_name == "__del__":
                resource = frame.f_locals.get("self")
                note = self.notes.pop((id(resource), id(type(resource))), None)
            if note:
                sys.stderr.write(note)
        except Exception:
            pass  # standard error is closed or gone
