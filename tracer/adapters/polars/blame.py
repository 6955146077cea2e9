"""From a failed query to the step or expression that caused it."""

from __future__ import annotations

from contextlib import suppress
from types import CodeType, FrameType

import polars as pl

from ... import Blame, Origin, attach, capture, options
from .._kit import lines_of
from .._kit.columns import ERRORS_ABOUT_VALUES, Event
from . import functions
from .attempts import Attempts, OutOfTime, no_warnings
from .elimination import Shortlist, eliminate, without_elimination
from .files import base_name, faulty_file, files_with_bad_value, only_file
from .history import History
from .messages import Error
from .notes import Caller, blame_for, blame_for_function
from .parts import Op, Part
from .query import Query
from .reruns import Reruns
from .steps import Step
from .trials import Trials

_LABEL = "a Polars query"
_ABOUT_COLUMNS = (pl.exceptions.PolarsError, *ERRORS_ABOUT_VALUES)
_MOST_WITH_A_HISTORY = 5  # candidates


def blame(error: BaseException, query: Query, frame: FrameType, called: str | None) -> None:
    """`frame` received the error from the engine, under the Polars function `called` if the program waits.

    This only stores facts. The core asks for the diagnosis once the note is wanted.
    """
    is_panic = isinstance(error, pl.exceptions.PanicException)
    if isinstance(error, StopIteration) or not (isinstance(error, Exception) or is_panic):
        return
    caller = Caller(called, capture())
    if all(step.origin is None or caller.has_built(step) for step in query.steps):
        return  # an eager function such as read_csv, or a query that was built while tracing was off
    frames = list(functions.called_frames(error, frame))
    wrapper = functions.wrapper_in(frames)
    raised_in = None
    if frames and (wrapper is not None or not functions.is_in_polars(frames[-1])):
        raised_in = frames[-1].f_code
    elif not is_panic and not isinstance(error, pl.exceptions.PolarsError | OSError):
        return

    rerun = options().rerun
    text = ""
    if raised_in is None or rerun:  # the program's own exception may have its own `__str__`
        text = str(error)
    query.take_snapshots()
    facts = Error(type(error), text)
    is_mapped = wrapper is not None
    origin = functions.origin_of_wrapper(wrapper) if is_mapped else None

    def diagnose() -> Blame | None:
        # A notebook may ask again, with the option. A rerun knows the error by its text, so it needs that.
        may_rerun = rerun or (options().rerun and bool(text))
        if is_mapped:
            return _diagnose_mapped_function(query, facts, origin, rerun=may_rerun)
        return _diagnose(query, facts, caller, raised_in, rerun=may_rerun)

    if rerun:
        # A rerun cannot wait: it needs the data, and the state of the program's functions, as they are now.
        answer = diagnose()
        attach(error, lambda: answer, label=_LABEL)
    else:
        attach(error, diagnose, label=_LABEL)


def _diagnose(
    query: Query, error: Error, caller: Caller, raised_in: CodeType | None, *, rerun: bool
) -> Blame | None:
    """`raised_in` is the code of the program's function, if the error came from one."""
    trials = Trials(query, error, Attempts(rerun=rerun))
    if raised_in is not None:
        shortlist = _holders_of(raised_in, query)
        if not shortlist.ops:
            return None  # it was a signal's handler
        shortlist, details = _search(trials, shortlist, rerun=rerun)
    elif issubclass(error.kind, pl.exceptions.PanicException) and not rerun:
        # A panic would print again if it were repeated.
        return blame_for(without_elimination(trials), caller, {}, [], rerun=False)
    else:
        shortlist, details = _search(trials, None, rerun=rerun)
    events, files = _upstream(trials, shortlist.ops, rerun=rerun)
    return blame_for(shortlist, caller, details | files, events, rerun=rerun)


def _diagnose_mapped_function(query: Query, error: Error, origin: Origin | None, *, rerun: bool) -> Blame:
    holders = set()
    calls: list[Op] = []
    for op in query.ops():
        if isinstance(op, Step) and op.hides_steps:
            holders.add(op)
        elif isinstance(op, Part) and functions.MAPPED in op.own_text:
            if not op.built or lines_of(origin) in map(lines_of, op.origins()):
                holders.add(op.step)
                calls.append(op)
    events, files = _upstream(Trials(query, error, Attempts(rerun=rerun)), calls, rerun=rerun)
    return blame_for_function(origin, list(holders), files, events)


def _upstream(trials: Trials, ops: list[Op], *, rerun: bool) -> tuple[list[Event], dict[str, str]]:
    """What happened to the columns that the ops read, and which files hold the value that failed."""
    if len(ops) > _MOST_WITH_A_HISTORY or not issubclass(trials.error.kind, _ABOUT_COLUMNS):
        return [], {}
    events: list[Event] = []
    files: dict[str, str] = {}
    with suppress(OutOfTime), no_warnings():
        if not trials.resolved:
            trials.resolve(rerun=False)
        history = History(trials)
        # Candidates that disagree would bury the one column that matters.
        stories = {tuple(history.before(op)) for op in ops} - {()}
        if len(stories) == 1:
            events = list(stories.pop())
        if rerun and len(ops) == 1:
            files = files_with_bad_value(ops[0], history, trials)
    return events, files


def _holders_of(raised_in: CodeType, query: Query) -> Shortlist:
    """A function that has no wrapper is known only by its code, which several steps may share."""
    known: list[Op] = []
    unknown: list[Op] = []  # their functions may be any
    for op in query.ops():
        if isinstance(op, Step):
            codes = list(op.functions)
            if op.hides_steps:
                codes.append(None)
        elif functions.holds_function(op.own_text.replace(functions.MAPPED, "")):
            given = functions.given_to(op)
            if given is not None and given.is_harmless:
                continue
            codes = [given and given.code]
        else:
            continue
        if any(code is raised_in for code in codes):
            known.append(op)
        elif None in codes:
            unknown.append(op)
    return Shortlist(known + unknown, bool(known))


def _search(trials: Trials, shortlist: Shortlist | None, *, rerun: bool) -> tuple[Shortlist, dict[str, str]]:
    """The shortlist, and the details for the note."""
    details = {}
    try:
        with no_warnings():
            if shortlist is None:
                shortlist = _without_data(trials, rerun=rerun)
            files = _faulty_files(shortlist, trials, rerun=rerun)
            if files:
                shortlist = Shortlist(list(files), True)
            if rerun and trials.query.runs_data and not shortlist.is_certain:
                failing = Reruns(trials).failing_among(shortlist.ops)
                if failing:
                    shortlist = Shortlist(failing, True)
            first = next(iter(shortlist.ops), None)
            if shortlist.is_certain and isinstance(first, Step):
                path = files.get(first) or only_file(first, trials)
                if path is not None:
                    details["file"] = base_name(path)
    except OutOfTime:
        if shortlist is None or not shortlist.is_certain:
            details["search"] = "stopped at its time limit"
    return shortlist or without_elimination(trials), details


def _faulty_files(shortlist: Shortlist, trials: Trials, *, rerun: bool) -> dict[Step, str]:
    found = {}
    for op in shortlist.ops:
        if isinstance(op, Step) and op.paths:
            path = faulty_file(op, trials, rerun=rerun)
            if path is not None:
                found[op] = path
    return found


def _without_data(trials: Trials, *, rerun: bool) -> Shortlist:
    failing = trials.by_schema(rerun=rerun)
    if failing is None:
        return eliminate(trials)
    return Shortlist([failing], True)
