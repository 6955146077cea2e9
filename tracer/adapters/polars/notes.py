"""From a verdict to what the note says."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from ... import Blame, Origin
from .evidence import Verdict
from .steps import Step
from .suspects import Part, Suspect, origins_at, step_at

_MOST_SHOWN = 5  # candidates, in a note
_RERUN = "To be certain, use --rerun, which runs parts of the query again."
_SPLIT = "To tell them apart, collect the query in smaller parts."

type Candidate = tuple[Suspect, Origin | None]


class Caller(NamedTuple):
    """The program's call that failed."""

    function: str | None  # of Polars, or None if the query ran in the background
    origin: Origin

    def has_built(self, step: Step) -> bool:
        if step.name != self.function or step.origin is None:
            return False
        here = self.origin.location()
        return here is not None and step.origin.location() == here


def blame_for(verdict: Verdict, caller: Caller, details: Mapping[str, str], *, rerun: bool) -> Blame | None:
    if all(caller.has_built(step_at(suspect)) for suspect in verdict.suspects):
        return None  # the ordinary traceback shows that line
    candidates = _candidates(verdict.suspects)
    is_certain = verdict.is_proved and len(candidates) == 1
    if len(candidates) > _MOST_SHOWN:
        candidates = _fewer(candidates)
    if not candidates:
        return None
    suspects = [suspect for suspect, _ in candidates]
    origins = [origin for _, origin in candidates]
    labels = [_label(suspect) for suspect in suspects]
    label = labels[0]
    if len(set(labels)) > 1:
        label = "a step of the query"
    details = dict(details)
    related = {}
    steps = {step_at(suspect) for suspect in verdict.suspects}
    if len(steps) == 1 and all(isinstance(suspect, Part) for suspect in suspects):
        step = steps.pop()
        details |= _applied_by(step)
        related = _callers_of(step, origins[0])
    advice = _RERUN
    if rerun:
        advice = _SPLIT
    return Blame(
        origins,
        label=label,
        labels=labels,
        details=details,
        certain=is_certain,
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


def _candidates(suspects: Sequence[Suspect]) -> list[Candidate]:
    """Those that were built on one line, by the same callers, count as the smallest thing that holds them."""
    by_lines: dict[object, list[Candidate]] = {}
    for suspect in suspects:
        for origin in origins_at(suspect):
            by_lines.setdefault(_lines(origin) or suspect, []).append((suspect, origin))
    found = []
    for lines, group in by_lines.items():
        if len({origin for _, origin in group}) == 1:
            found.append(group[0])
            continue
        holders = _holders_of_all([suspect for suspect, _ in group])
        on_that_line = [
            (holder, origin) for holder in holders for origin in origins_at(holder) if _lines(origin) == lines
        ]
        found += on_that_line[:1] or group
    return found


def _fewer(candidates: list[Candidate]) -> list[Candidate]:
    """A list must hold the culprit, so none is cut off.

    The calls of one helper become one candidate, then less likely parts give way to their steps. If that is
    not enough, there is no list.
    """
    merged = _without_differing_callers(candidates)
    if len(merged) <= _MOST_SHOWN:
        return merged
    for kept in reversed(range(_MOST_SHOWN)):
        steps = dict.fromkeys(step_at(suspect) for suspect, _ in candidates[kept:])
        fewer = candidates[:kept] + _without_differing_callers(_candidates(list(steps)))
        if len(fewer) <= _MOST_SHOWN:
            return fewer
    return []


def _without_differing_callers(candidates: list[Candidate]) -> list[Candidate]:
    """One for each line, with the inner frames that all on that line share."""
    by_line: dict[object, list[Candidate]] = {}
    for suspect, origin in candidates:
        by_line.setdefault(_lines(origin)[-1:] or suspect, []).append((suspect, origin))
    merged = []
    for group in by_line.values():
        suspect, origin = group[0]
        if origin is not None and len(group) > 1:
            levels = zip(*(reversed(_lines(other)) for _, other in group), strict=False)
            shared = list(takewhile(lambda lines: len(set(lines)) == 1, levels))
            origin = Origin.from_frames(origin.frames()[-len(shared) :])
        merged.append((suspect, origin))
    return merged


def _holders_of_all(suspects: Sequence[Suspect]) -> list[Suspect]:
    """Smallest first."""
    chains: list[list[Suspect]] = []
    for suspect in suspects:
        if isinstance(suspect, Part):
            chains.append([*suspect.outward(), suspect.step])
        else:
            chains.append([suspect])
    return [holder for holder in chains[0] if all(holder in chain for chain in chains)]


def _lines(origin: Origin | None) -> tuple[object, ...]:
    if origin is None:
        return ()
    return tuple((frame.filename, frame.lineno) for frame in origin.frames())


def _label(suspect: Suspect) -> str:
    name = step_at(suspect).name.lstrip("_")
    if isinstance(suspect, Part):
        return f"an expression in {name}"
    return name


def _applied_by(step: Step) -> dict[str, str]:
    location = step.origin and step.origin.location()
    if not location:
        return {}
    return {"applied by": f"{step.name}, {location[0]}:{location[1]}"}


def _callers_of(step: Step, expression: Origin | None) -> dict[str, Origin]:
    """For an expression that was built elsewhere: which call of a helper applied it is then not yet shown."""
    callers = _lines(step.origin)[:-1]
    if step.origin is None or _lines(expression)[: len(callers)] == callers:
        return {}
    return {"It was applied here:": step.origin}
