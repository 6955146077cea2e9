"""The ways in which a failure leaves Polars, and the query that each belongs to."""

from __future__ import annotations

from collections.abc import Collection
from types import FrameType
from typing import Any

import polars as pl

from ... import WeakTable, capture
from . import sql
from .blame import blame
from .functions import called_frames, is_in_polars
from .lineage import public_name
from .query import Query
from .steps import SQL, Step, step_of

_RUNNING = ("collect", "collect_all", "collect_schema")
_PLANNING = ("collect_schema", "explain", "explain_all", "show_graph")

_started: WeakTable[Query | None] = WeakTable()  # by what will hand over the result


def query_failed(frame: FrameType, error: BaseException) -> None:
    called = public_name(frame)
    if called and not _was_seen_further_in(error, frame):
        blame(error, _query_run_by(frame), frame, called)


def statement_failed(frame: FrameType, error: BaseException) -> None:
    """SQL asks for the schemas of its tables at once."""
    called = public_name(frame)
    if called and not _was_seen_further_in(error, frame):
        statement = Step(called, SQL, capture(), None)
        sql.read_statement(statement, frame.f_locals)
        blame(error, Query([statement], "auto", None, runs_data=False), frame, called)


def query_started(frame: FrameType, _: None) -> None:
    """Seen as the handle is made, since the query may fail before the call that starts it returns."""
    if frame.f_back is not None:
        _started[_key(frame.f_locals["self"])] = _query_run_by(frame.f_back)


def result_arrived(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    _finish(variables["self"], variables["obj"], frame)


def fetch_failed(frame: FrameType, error: BaseException) -> None:
    _finish(frame.f_locals["self"], error, frame)


def _was_seen_further_in(error: BaseException, frame: FrameType) -> bool:
    """One probed function may call another, as `LazyFrame.collect` calls its engine's."""
    for inner in called_frames(error, frame):
        if is_in_polars(inner) and inner.f_code.co_name in _RUNNING:
            return True
        if inner.f_code.co_name == "__call__":
            break  # the rest is the work of a mapped function
    return False


def _finish(handle: Any, outcome: object, frame: FrameType) -> None:
    key = _key(handle)
    query = _started.get(key)
    if query is not None:
        _started[key] = None
        if isinstance(outcome, BaseException):
            blame(outcome, query, frame, None)


def _key(handle: Any) -> Any:
    """The handles of collect_async take no weak references, but their futures do."""
    if type(handle).__name__ == "_AioDataFrameResult":
        return handle.result
    if type(handle).__name__ == "_GeventDataFrameResult":
        return handle._result
    return handle


def _query_run_by(frame: FrameType) -> Query:
    variables = frame.f_locals
    given = next((variables[name] for name in ("lazy_frames", "lfs", "lf", "self") if name in variables), ())
    if isinstance(given, pl.LazyFrame):
        given = [given]
    if not isinstance(given, Collection):
        given = []  # an iterator is used up, or has yet to be read by Polars
    roots = [step_of(each) for each in given if isinstance(each, pl.LazyFrame)]
    engine = variables.get("engine") or getattr(variables.get("self"), "_name", None)
    if engine not in ("in-memory", "streaming"):
        engine = "auto"
    optimizations = getattr(variables.get("optimizations"), "_pyoptflags", None)
    return Query(roots, str(engine), optimizations, runs_data=frame.f_code.co_name not in _PLANNING)
