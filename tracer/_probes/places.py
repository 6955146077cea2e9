"""Place: remembers a line for an object at one call, and shows it at another."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from .. import _faults
from .._blame.blame import check_heading
from .._capture.core import core
from .._capture.origin import Origin
from .._capture.tables import WeakTable
from .._outputs.unclosed import being_finalised, opening_of
from .._render.settings import in_force
from .adapter import Probe, Test
from .attach import attach
from .printers import unraisable

RESULT = "return"


class Place(WeakTable[Origin]):
    """Where one thing last happened to each object, such as "The pool was shut down here:".

    Its methods make the probes of an adapter. In each, `of` names the object: a variable of the target,
    "variable.attribute", or "return". With `when`, the probe acts only if `when(object)` is true.
    It is a WeakTable of origins, so a handler can also read and set it. The newest line counts, until the
    trace ends.
    """

    def __init__(self, heading: str) -> None:
        super().__init__()
        check_heading(heading)
        self.heading = heading

    def remembered_at(self, target: str, of: str = "self", *, when: Test | None = None) -> Probe:
        """Records the stack as `target` starts, since other threads may see its effect before it returns."""

        def remember(subject: object, _: object) -> None:
            if type(subject).__weakrefoffset__:
                self[subject] = core.capture()
            else:
                _faults.op_is_unfit(subject)

        probe = _probe(target, of, when, remember)
        probe._on_disarm = self._entries.clear  # or a later trace might show a line that is not the newest
        return probe

    def opened_at(self, target: str, of: str = "self", *, optional: bool = False) -> Probe:
        """Records who calls `target`, for the ResourceWarning or the error of the object's finaliser.

        `of` is an argument. Every object of its class must pass through `target`, as through `__init__`.
        It needs no weak references.
        """
        if not of.isidentifier() or of == RESULT:
            raise ValueError(f"opened_at takes the name of an argument, such as 'self', not {of!r}")
        probe = Probe(target, optional=optional)
        probe._opens = of, self.heading
        probe._on_disarm = core.openings.clear  # from then on, new objects take these addresses unseen
        return probe

    def get(self, key: object) -> Origin | None:
        origin = super().get(key)
        opening = opening_of(key) if origin is None and id(key) in core.openings else None
        return opening.origin if opening and opening.heading == self.heading else origin

    def forgotten_at(self, target: str, of: str = "self", *, when: Test | None = None) -> Probe:
        """For a call that undoes what was remembered, as reopening does."""

        def forget(subject: object, _: object) -> None:
            self._entries.pop(id(subject), None)

        return _probe(target, of, when, forget)

    def shown_at(
        self,
        target: str,
        of: str = "self",
        *,
        raising: type[BaseException] | tuple[type[BaseException], ...],
        label: str,
        when: Test | None = None,
    ) -> Probe:
        """Adds the object's line to an exception of the class or classes `raising` that leaves `target`."""
        if of == RESULT:
            raise ValueError("a call that raises has no result: name the variable that holds the object")

        def show(subject: object, error: BaseException) -> None:
            if issubclass(type(error), raising):
                self.show(error, subject, label=label)

        return _probe(target, of, when, show, on_raise=True)

    def show(self, exception: BaseException, subject: object, *, label: str) -> None:
        """Adds the line of `subject`, if it has one, beside whatever op the exception's note names."""
        origin = self.get(subject)
        if origin is not None and in_force().view.location(origin) is not None:
            attach(exception, None, label=label, related={self.heading: origin})
        # The collector may have dropped that line, but the object that is finalised may have its own.
        if being_finalised(sys._getframe()) is not None:
            unraisable.watch()


def _probe(
    target: str, of: str, when: Test | None, act: Callable[[Any, Any], None], on_raise: bool = False
) -> Probe:
    variable, *attributes = of.split(".")
    if not all(name.isidentifier() for name in (variable, *attributes)):
        raise ValueError(f"{of!r} names no object: write 'variable', 'variable.attribute' or 'return'")
    if when is not None and not callable(when):
        raise TypeError("when takes a test of the object, such as lambda pool: not pool.closed")

    def handler(frame: FrameType, value: object) -> None:
        subject = value if variable == RESULT else frame.f_locals.get(variable)
        for attribute in attributes:
            subject = getattr(subject, attribute, None)
        if subject is not None and (when is None or when(subject)):
            act(subject, value)

    if variable == RESULT:
        return Probe(target, on_return=handler)
    if on_raise:
        return Probe(target, on_raise=handler, reads=variable)
    return Probe(target, on_start=handler, reads=variable)
