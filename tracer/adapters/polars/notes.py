"""From a shortlist to what the note says."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ... import Blame, Origin
from .._kit import cells, lines_of, spelled
from .._kit.columns import Event, related_places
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
    shortlist: Shortlist, caller: Caller, details: Mapping[str, str], events: Sequence[Event], *, rerun: bool
) -> Blame | None:
    candidates = [(op, origin) for op in shortlist.ops for origin in origins_at(op)]
    ops = [op for op, _ in candidates]
    origins = [origin for _, origin in candidates]
    labels = [_label(op) for op in ops]
    upstream = related_places(events, origins)
    if all(caller.has_built(step_at(op)) for op in ops):  # the ordinary traceback shows that line
        if not upstream:
            return None
        return Blame(None, label=labels[0], details=details, related=upstream)
    label = labels[0]
    if len(set(labels)) > 1:
        label = "a step of the query"
    details = dict(details)
    related = {}
    steps = {step_at(op) for op in shortlist.ops}
    if len(steps) == 1 and all(isinstance(op, Part) for op in ops):
        step = steps.pop()
        details |= _applied_by(step, origins)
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
        related=related | upstream,
    )


def blame_for_function(
    origin: Origin | None, holders: Sequence[Step], details: Mapping[str, str], events: Sequence[Event]
) -> Blame:
    details = dict(details)
    related = {}
    if len(holders) == 1 and not holders[0].hides_steps:
        details |= _applied_by(holders[0], [origin])
        related = _callers_of(holders[0], origin)
    related |= related_places(events, [origin])
    return Blame(origin, label="a Python function", details=details, related=related)


def _label(op: Op) -> str:
    name = step_at(op).name.lstrip("_")
    if isinstance(op, Part):
        return f"an expression in {name}"
    return name


def _applied_by(step: Step, expressions: Sequence[Origin | None]) -> dict[str, str]:
    """Left out if the tracebacks of the expressions have that line."""
    location = step.origin and step.origin.location()
    lines = lines_of(step.origin)
    if not location or all(lines_of(each)[: len(lines)] == lines for each in expressions):
        return {}
    return {"applied by": f"{step.name}, {cells.as_text(*location)}"}


def _callers_of(step: Step, expression: Origin | None) -> dict[str, Origin]:
    """The step's own traceback, if the expression was built under other callers and so does not show it."""
    callers = lines_of(step.origin)[:-1]
    if step.origin is None or lines_of(expression)[: len(callers)] == callers:
        return {}
    return {"It was applied here:": step.origin}
