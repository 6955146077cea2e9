"""From a shortlist to what the note says."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ... import Blame, Origin
from .._kit import cells, spelled
from .elimination import Shortlist
from .parts import Op, Part, origins_at, step_at
from .steps import Step

_RERUN = "To be certain, use {}, which runs parts of the query again."
_SPLIT = "To tell them apart, collect the query in smaller parts."


class Caller(NamedTuple):
    """The program's call that failed."""

    function: str | None  # of Polars, or None if the query ran in the background
    origin: Origin

    def has_built(self, step: Step) -> bool:
        if step.name != self.function or step.origin is None:
            return False
        here = self.origin.location()
        return here is not None and step.origin.location() == here


def blame_for(
    shortlist: Shortlist, caller: Caller, details: Mapping[str, str], *, rerun: bool
) -> Blame | None:
    if all(caller.has_built(step_at(op)) for op in shortlist.ops):
        return None  # the ordinary traceback shows that line
    candidates = [(op, origin) for op in shortlist.ops for origin in origins_at(op)]
    ops = [op for op, _ in candidates]
    origins = [origin for _, origin in candidates]
    labels = [_label(op) for op in ops]
    label = labels[0]
    if len(set(labels)) > 1:
        label = "a step of the query"
    details = dict(details)
    related = {}
    steps = {step_at(op) for op in shortlist.ops}
    if len(steps) == 1 and all(isinstance(op, Part) for op in ops):
        step = steps.pop()
        details |= _applied_by(step)
        related = _callers_of(step, origins[0])
    advice = _RERUN.format(spelled("rerun"))
    if rerun:
        advice = _SPLIT
    return Blame(
        origins,
        label=label,
        labels=labels,
        details=details,
        certain=shortlist.is_complete,
        advice=advice,
        related=related,
    )


def blame_for_function(origin: Origin | None, holders: Sequence[Step]) -> Blame:
    details = {}
    related = {}
    if len(holders) == 1 and not holders[0].hides_steps:
        details = _applied_by(holders[0])
        related = _callers_of(holders[0], origin)
    return Blame(origin, label="a Python function", details=details, related=related)


def _lines(origin: Origin | None) -> tuple[object, ...]:
    if origin is None:
        return ()
    return tuple((frame.filename, frame.lineno) for frame in origin.frames())


def _label(op: Op) -> str:
    name = step_at(op).name.lstrip("_")
    if isinstance(op, Part):
        return f"an expression in {name}"
    return name


def _applied_by(step: Step) -> dict[str, str]:
    location = step.origin and step.origin.location()
    if not location:
        return {}
    return {"applied by": f"{step.name}, {cells.as_text(*location)}"}


def _callers_of(step: Step, expression: Origin | None) -> dict[str, Origin]:
    """The step's own traceback, if the expression was built under other callers and so does not show it."""
    callers = _lines(step.origin)[:-1]
    if step.origin is None or _lines(expression)[: len(callers)] == callers:
        return {}
    return {"It was applied here:": step.origin}
