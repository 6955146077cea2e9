"""From a failed query to the step or expression that caused it."""

from __future__ import annotations

from collections.abc import Sequence
from types import FrameType

import polars as pl

import tracer

from . import functions
from .evidence import weigh
from .messages import quoted_expression
from .steps import Step, Suspect, upstream
from .trials import OutOfTime, Query, Trials, no_warnings


def blame(error: BaseException, query: Query, frame: FrameType, called: str | None) -> None:
    """`frame` received the error from the engine, under the Polars function `called` if the program waits."""
    is_panic = isinstance(error, pl.exceptions.PanicException)
    if (
        tracer.explain(error)
        or isinstance(error, StopIteration)
        or not (isinstance(error, Exception) or is_panic)
    ):
        return
    ordered = upstream(query.roots)
    if all(step.origin is None or _is_built_by(called, step) for step in ordered):
        return  # an eager function such as read_csv, or a query that was built while tracing was off
    frames = list(functions.called_frames(error, frame))
    if wrapper := functions.wrapper_in(frames):
        _blame_mapped_function(error, functions.origin_of_wrapper(wrapper), ordered)
    elif frames and not functions.is_in_polars(frames[-1]):
        _blame_other_function(error, frames[-1], query, called)
    elif is_panic:  # which would print again if it were repeated
        _report(error, weigh(error, ordered, ())[0], False, called, {})
    elif isinstance(error, (pl.exceptions.PolarsError, OSError)):
        _blame_step(error, query, called)


def _blame_mapped_function(error: BaseException, origin: tracer.Origin | None, ordered: list[Step]) -> None:
    sign = quoted_expression(error) or functions.MAPPED
    holders = [step for step in ordered if any(functions.MAPPED in text for text in Suspect(step).texts)]
    # A selector prints differently once it is expanded.
    holders = [step for step in holders if any(sign in text or "cs." in text for text in Suspect(step).texts)]
    is_known = len(holders) == 1 and not any(step.hides_steps for step in ordered)
    tracer.attach(
        error, origin, label="a Python function", details=_applied_by(holders[0]) if is_known else None
    )


def _blame_other_function(error: BaseException, frame: FrameType, query: Query, called: str | None) -> None:
    """It is known only by its code, which several steps may share."""
    ordered = upstream(query.roots)
    given = [Suspect(step) for step in ordered if any(code is frame.f_code for code in step.functions)]
    holders = [
        each for step in ordered for each in step.suspects() if functions.holds_unwrapped_function(each)
    ]
    unseen = [Suspect(step) for step in ordered if step.hides_steps and Suspect(step) not in given]
    origins = functions.origins_of_code(frame.f_code) if holders else []
    if len(origins) == 1 and not given and not unseen:
        details = _applied_by(holders[0].step) if len(holders) == 1 else None
        tracer.attach(error, origins, label="a Python function", details=details)
        return
    suspects, certain = given + (holders if origins else []), True
    if not suspects:
        suspects, certain = holders + [Suspect(step) for step in ordered if step.functions], False
    suspects += unseen
    if len(suspects) > 1 and tracer.options().rerun:
        _blame_step(error, query, called, (suspects, certain))
    else:
        _report(error, suspects, certain, called, _RERUN_ADVICE)


_RERUN_ADVICE = {"to be certain": "use --rerun, which runs parts of the query again"}


def _blame_step(
    error: BaseException, query: Query, called: str | None, known: tuple[list[Suspect], bool] | None = None
) -> None:
    rerun = tracer.options().rerun
    trials = Trials(query, error, rerun=rerun)
    verdict, advice = None, {} if rerun else _RERUN_ADVICE
    try:
        with no_warnings(in_any_thread=rerun):
            if culprit := trials.by_schema():
                verdict = [culprit], True
            else:
                known = known or weigh(error, trials.ordered, trials.resolved)
                if rerun and query.runs_data:
                    verdict = trials.by_running(known[0])
                    # A filter that is pushed down can make an earlier step fail, which alone would not.
                    if known[1] and not {each.step for each in verdict[0]} <= {
                        each.step for each in known[0]
                    }:
                        verdict = None
    except OutOfTime:
        advice = {"search": "stopped at its time limit", **advice}
    if verdict is None or not verdict[0]:
        verdict = known or weigh(error, trials.ordered, trials.resolved)
    _report(error, *verdict, called, advice)


def _report(
    error: BaseException,
    suspects: Sequence[Suspect],
    certain: bool,
    called: str | None,
    advice: dict[str, str],
) -> None:
    if all(_is_built_by(called, suspect.step) for suspect in suspects):
        return  # the ordinary traceback shows that line
    first, origins = suspects[0], [suspect.origin for suspect in suspects]
    names = {suspect.step.name for suspect in suspects}
    label = first.step.name.lstrip("_") if len(names) == 1 else "a step of the query"
    details: dict[str, str] = {}
    if all(suspect.step is first.step for suspect in suspects):
        if first.index is not None:
            label, details = f"an expression in {label}", _applied_by(first.step)
        elif len(own := first.step.expression_origins) == 1 and _place(own[0]) not in (
            "",
            _place(first.origin),
        ):
            details = {"its expression": _place(own[0])}
    if not certain or len({origin and origin.format() for origin in origins}) > 1:
        details |= advice
    tracer.attach(error, origins, label=label, details=details, certain=certain)


def _is_built_by(called: str | None, step: Step) -> bool:
    """Was the step built by the very call that has failed?"""
    here = tracer.capture().location() if step.name == called else None
    return here is not None and step.origin is not None and step.origin.location() == here


def _applied_by(step: Step) -> dict[str, str]:
    return {"applied by": f"{step.name}, {place}"} if (place := _place(step.origin)) else {}


def _place(origin: tracer.Origin | None) -> str:
    location = origin.location() if origin else None
    return f"{location[0]}:{location[1]}" if location else ""
