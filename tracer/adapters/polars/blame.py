"""From a failed query to the step or expression that caused it."""

from __future__ import annotations

from types import FrameType

import polars as pl

from ... import options
from . import functions
from .attempts import Attempts, OutOfTime, no_warnings
from .evidence import Verdict, unweighed, weigh
from .files import base_name, faulty_file, only_file
from .notes import is_built_by, report, report_function
from .query import Query
from .reruns import Reruns
from .steps import Step
from .suspects import Part, Suspect
from .trials import Trials


def blame(error: BaseException, query: Query, frame: FrameType, called: str | None) -> None:
    """`frame` received the error from the engine, under the Polars function `called` if the program waits."""
    is_panic = isinstance(error, pl.exceptions.PanicException)
    if isinstance(error, StopIteration) or not (isinstance(error, Exception) or is_panic):
        return
    if all(step.origin is None or is_built_by(called, step) for step in query.steps):
        return  # an eager function such as read_csv, or a query that was built while tracing was off
    frames = list(functions.called_frames(error, frame))
    wrapper = functions.wrapper_in(frames)
    if wrapper is not None:
        _blame_mapped_function(error, query, wrapper)
    elif frames and not functions.is_in_polars(frames[-1]):
        verdict = _holders_of(frames[-1], query)
        if verdict.suspects:  # or else it was a signal's handler
            _search(error, query, called, verdict)
    elif is_panic and options().rerun:
        _search(error, query, called)
    elif is_panic:  # which would print again if it were repeated
        report(error, unweighed(Trials(query, error, Attempts(rerun=False))), called)
    elif isinstance(error, pl.exceptions.PolarsError | OSError):
        _search(error, query, called)


def _blame_mapped_function(error: BaseException, query: Query, wrapper: object) -> None:
    origin = functions.origin_of_wrapper(wrapper)
    holders = set()
    for suspect in query.suspects():
        if isinstance(suspect, Step) and suspect.hides_steps:
            holders.add(suspect)
        elif isinstance(suspect, Part) and functions.MAPPED in suspect.own_text:
            if not suspect.built or origin in suspect.origins():
                holders.add(suspect.step)
    report_function(error, origin, list(holders))


def _holders_of(frame: FrameType, query: Query) -> Verdict:
    """A function that has no wrapper is known only by its code, which several steps may share."""
    known: list[Suspect] = []
    unknown: list[Suspect] = []  # their functions may be any
    for suspect in query.suspects():
        if isinstance(suspect, Step):
            codes = list(suspect.functions)
            if suspect.hides_steps:
                codes.append(None)
        elif functions.holds_function(suspect.own_text.replace(functions.MAPPED, "")):
            given = functions.given_to(suspect)
            if given is not None and given.is_harmless:
                continue
            codes = [given and given.code]
        else:
            continue
        if any(code is frame.f_code for code in codes):
            known.append(suspect)
        elif None in codes:
            unknown.append(suspect)
    return Verdict(known + unknown, bool(known))


def _search(error: BaseException, query: Query, called: str | None, verdict: Verdict | None = None) -> None:
    rerun = options().rerun
    trials = Trials(query, error, Attempts(rerun=rerun))
    details = {}
    try:
        with no_warnings(in_any_module=rerun):
            if verdict is None:
                verdict = _without_data(trials, may_call_functions=rerun)
            files = _faulty_files(verdict, trials, rerun=rerun)
            if files:
                verdict = Verdict(list(files), True)
            if rerun and query.runs_data and not verdict.is_certain:
                guilty = Reruns(trials).guilty_among(verdict.suspects)
                if guilty:
                    verdict = Verdict(guilty, True)
            culprit = next(iter(verdict.suspects), None)
            if verdict.is_certain and isinstance(culprit, Step):
                path = files.get(culprit) or only_file(culprit, trials)
                if path is not None:
                    details["file"] = base_name(path)
    except OutOfTime:
        if verdict is None or not verdict.is_certain:
            details["search"] = "stopped at its time limit"
    report(error, verdict or unweighed(trials), called, details)


def _faulty_files(verdict: Verdict, trials: Trials, *, rerun: bool) -> dict[Step, str]:
    found = {}
    for suspect in verdict.suspects:
        if isinstance(suspect, Step) and suspect.paths:
            path = faulty_file(suspect, trials, rerun=rerun)
            if path is not None:
                found[suspect] = path
    return found


def _without_data(trials: Trials, *, may_call_functions: bool) -> Verdict:
    culprit = trials.by_schema(may_call_functions=may_call_functions)
    if culprit is None:
        return weigh(trials)
    return Verdict([culprit], True)
