"""Which line put each end of an axis where it is: by setting the view, or by adding data."""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType
from typing import Any

from ... import WeakTable, capture
from .changes import Candidates, Change
from .data import X_DATA, Y_DATA

type Ends = dict[float, Change | None]  # by value, since inverting an axis swaps its ends

_COLUMNS = {"x": 0, "y": 1}
_views: WeakTable[Ends] = WeakTable()  # by axis
_data: WeakTable[Ends] = WeakTable()


def view_will_change(frame: FrameType, _: object) -> None:
    """An end that has moved unseen must not be taken for this call's work."""
    axis = frame.f_locals["self"]
    _note(_views, axis, view_of(axis), None)


def view_changed(frame: FrameType, _: object) -> None:
    axis = frame.f_locals["self"]
    _note(_views, axis, view_of(axis), Change(capture()))


def data_will_grow(frame: FrameType, _: object) -> None:
    _note_data(frame.f_locals["self"], None, None)


def data_grew(frame: FrameType, _: object) -> None:
    change = Change(capture())
    _note_data(frame.f_locals["self"], change, change)


def line_was_measured(frame: FrameType, _: object) -> None:
    """`relim` and `add_line` measure data that an earlier line gave."""
    line = frame.f_locals["line"]
    _note_data(frame.f_locals["self"], X_DATA.current(line), Y_DATA.current(line))


def view_of(axis: Any) -> list[float]:
    """The public ways to ask would autoscale first."""
    return _ends(axis.axes._viewLim, axis)


def candidates(axis: Any, is_bad: Callable[[float], bool]) -> Candidates:
    """The lines that put the bad ends of the view there."""
    found: Candidates = []
    for end in filter(is_bad, view_of(axis)):
        change = _first_to_give(_views, axis, end)
        if change is not None and change.was_made_in("autoscale_view"):
            found += _data_candidates(axis, is_bad) or [None]  # or the margins have made it bad
        else:
            found.append(_if_given(change))
    return found


def _data_candidates(axis: Any, is_bad: Callable[[float], bool]) -> Candidates:
    found: Candidates = []
    for each in axis._get_shared_axis():
        for end in _ends(each.axes.dataLim, each):
            if abs(end) != float("inf") and is_bad(end):  # axes without data have infinite ends
                found.append(_if_given((_data.get(each) or {}).get(end)))
    return found


def _first_to_give(table: WeakTable[Ends], axis: Any, end: float) -> Change | None:
    """Axes that share an axis copy its limits."""
    changes = []
    for each in axis._get_shared_axis():
        ends = table.get(each) or {}
        if end in ends:
            changes.append(ends[end])
    return min(changes, key=lambda change: change.time if change else -1, default=None)


def _if_given(change: Change | None) -> Change | None:
    return None if change is None or change.is_derived() else change


def _note_data(axes: Any, for_x: Change | None, for_y: Change | None) -> None:
    for axis, change in ((axes.xaxis, for_x), (axes.yaxis, for_y)):
        _note(_data, axis, _ends(axes.dataLim, axis), change)


def _note(table: WeakTable[Ends], axis: Any, values: list[float], change: Change | None) -> None:
    ends = table.get(axis)
    if ends is None:
        ends = table[axis] = {}
    if list(ends) != values:
        kept = {value: ends.get(value, change) for value in values}
        ends.clear()
        ends.update(kept)


def _ends(box: Any, axis: Any) -> list[float]:
    column = _COLUMNS.get(getattr(axis, "axis_name", ""))
    if column is None or axis.axes.name == "3d":
        return []
    low, high = box._points.tolist()
    return [low[column], high[column]]
