"""The ways in which a failure leaves Polars, and the query that each belongs to."""

from __future__ import annotations

from collections.abc import Collection
from types import FrameType
from typing import Any

import polars as pl

from ... import WeakTable
from .blame import blame
from .lineage import public_name
from .steps import step_of
from .trials import Query

_started: WeakTable[Query | None] = WeakTable()  # by what will hand over the result


def query_failed(frame: FrameType, error: BaseException) -> None:
    if called := public_name(frame):
        blame(error, _query_run_by(frame), frame, called)


def query_started(frame: FrameType, _: None) -> None:
    """Seen as the handle is made, since the query may fail before the call that starts it returns."""
    if frame.f_back is not None:
        _started[_key(frame.f_locals["self"])] = _query_run_by(frame.f_back)


def result_arrived(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    _finish(variables["self"], variables["obj"], frame)


def fetch_failed(frame: FrameType, error: BaseException) -> None:
    _finish(frame.f_locals["self"], error, frame)


def _finish(handle: Any, outcome: object, frame: FrameType) -> None:
    key = _key(handle)
    if query := _started.get(key):
        _started[key] = None
        if isinstance(outcome, BaseException):
            blame(outcome, query, frame, None)


def _key(handle: Any) -> Any:
    """The handles of collect_async take no weak references, but their futures do."""
    future = {"_AioDataFrameResult": "result", "_GeventDataFrameResult": "_result"}.get(type(handle).__name__)
    return getattr(handle, future) if future else handle


def _query_run_by(frame: FrameType) -> Query:
    variables = frame.f_locals
    given = next((variables[name] for name in ("lazy_frames", "lfs", "lf", "self") if name in variables), ())
    if isinstance(given, pl.LazyFrame):
        given = [given]
    # An iterator is used up, or has yet to be read by Polars.
    frames = (
        [each for each in given if isinstance(each, pl.LazyFrame)] if isinstance(given, Collection) else []
    )
    engine = variables.get("engine") or getattr(variables.get("self"), "_name", None)
    return Query(
        [step_of(each) for each in frames],
        engine if engine in ("in-memory", "streaming") else "auto",
        getattr(variables.get("optimizations"), "_pyoptflags", None),
        runs_data=frame.f_code.co_name not in ("collect_schema", "explain"),
    )
