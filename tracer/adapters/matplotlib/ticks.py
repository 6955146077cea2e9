"""Formatters and locators, and the tick labels that they make anew in each drawing."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from types import FrameType
from typing import Any

from ... import WeakTable, capture, owner_of
from . import limits
from .changes import Candidates, Change, Handler, Setting, later_than
from .data import UNITS
from .failure import Diagnosis, FailedFrame, class_of, is_a, name_of, subject_of
from .fingerprints import attributes, identity

# A formatter sets these itself, from the ticks.
_WORKED_OUT = frozenset(
    {"axis", "locs", "_locs", "offset", "format", "_format", "orderOfMagnitude", "_orderOfMagnitude"}
)
_TEMPLATES = ("FuncFormatter", "FixedFormatter", "FormatStrFormatter", "StrMethodFormatter")
_READING_DATES = ("matplotlib.dates:num2date", "matplotlib.dates:_from_ordinalf")
_FIRST_DAY, _END_OF_DAYS = -719_162, 2_932_897  # the years 1 to 9999, counted from 1970
_HUGE = 1e100

FORMATTER = Setting(lambda ticker: _with_state(ticker._formatter))
LOCATOR = Setting(lambda ticker: _with_state(ticker._locator))

copied_labels: WeakTable[dict[str, Candidates]] = WeakTable()  # by formatter
_box_labels: WeakTable[dict[str, Change]] = WeakTable()  # by formatter
_categories: WeakTable[list[Change | None]] = WeakTable()  # by UnitData, in the order of their numbers


def helper_given(setting: Setting, argument: str) -> Handler:
    def record(frame: FrameType, _: object) -> None:
        variables = frame.f_locals
        ticker, earlier = variables["self"], setting.last(variables["self"])
        value: Any = earlier and earlier.value
        # A colorbar gives its axis the same ones again whenever its image changes.
        if not value or value[0] != identity(variables[argument]):
            setting.record(ticker)

    return record


def boxes_labelled(frame: FrameType, _: object) -> None:
    """A box plot appends its labels to a formatter that the axis has already."""
    variables = frame.f_locals
    if "formatter" in variables:
        change, formatter = Change(capture()), variables["formatter"]
        new = {label: change for label in variables["datalabels"] if isinstance(label, str)}
        _box_labels[formatter] = new | (_box_labels.get(formatter) or {})


def categories_will_grow(frame: FrameType, _: object) -> None:
    _note_categories(frame.f_locals["self"], None)


def categories_grew(frame: FrameType, _: object) -> None:
    _note_categories(frame.f_locals["self"], Change(capture()))


def ticker_of(axis: Any, text: Any) -> Any:
    """`axis.major` or `axis.minor`, if that makes this text."""
    for ticker, name in ((axis.major, "majorTicks"), (axis.minor, "minorTicks")):
        ticks = vars(axis).get(name, ())  # asking the axis would make a first tick
        if any(text is tick.label1 or text is tick.label2 for tick in ticks):
            return ticker
    return None


def label_candidates(axis: Any, ticker: Any, label: str) -> Candidates:
    formatter = ticker._formatter
    if is_a(formatter, "StrCategoryFormatter"):
        return _category_candidates(axis, formatter, label)
    box_labels = _box_labels.get(formatter) or {}
    if label in box_labels:
        return [box_labels[label]]
    given = FORMATTER.candidates(ticker)
    copied = (copied_labels.get(formatter) or {}).get(label)
    return list(copied) if copied and None not in given else given


def blame_helper(failure: FailedFrame) -> Diagnosis | None:
    """For a frame of an axis, or of autoscaling, that has called a formatter or a locator."""
    axis: Any = failure.subject or failure.frame.f_locals.get("axis")
    helper = next((each for each in map(subject_of, failure.inner) if is_a(each, "TickHelper")), None)
    if helper is None or not is_a(axis, "Axis"):
        return None
    for level, ticker in (("major", axis.major), ("minor", axis.minor)):
        if helper is ticker._formatter:
            return _blame_helper_or_limits(
                failure, axis, helper, f"{level} formatter", FORMATTER.candidates(ticker)
            )
        if helper is ticker._locator:
            return _blame_helper_or_limits(
                failure, axis, helper, f"{level} locator", LOCATOR.candidates(ticker)
            )
    return None


def _blame_helper_or_limits(
    failure: FailedFrame, axis: Any, helper: Any, role: str, given: Candidates
) -> Diagnosis:
    """Was it the helper, or the limits that it had to work with?"""
    of_the_axis = f"of the {class_of(axis)}"
    label = f"the {role} {of_the_axis}"
    either = f"the limits or {label}"
    runs_the_programs_code = any(owner_of(frame.f_code.co_filename) == "program" for frame in failure.inner)
    if any(name_of(frame) in _READING_DATES for frame in failure.inner):
        no_dates, units = limits.candidates(axis, _is_no_date), UNITS.current(axis)
        if no_dates and units is not None and _counts_days(axis._converter):
            return Diagnosis(f"the limits {of_the_axis}", no_dates + later_than(no_dates, [units]))
        if no_dates or not runs_the_programs_code:
            return Diagnosis(either, given + (no_dates or [None]))
    extreme = limits.candidates(axis, _is_extreme_for(axis))
    if all(change is not None and change.was_made_in("__clear") for change in given):
        return Diagnosis(f"the limits {of_the_axis}", extreme)  # the axes began with this helper
    if runs_the_programs_code and isinstance(failure.error, LookupError):
        # A table of labels may have had an entry for each tick, until the ticks were moved.
        move = LOCATOR.last(axis.minor if helper is axis.minor._formatter else axis.major)
        later = later_than(given, [move] if move else [])
        return Diagnosis(f"the ticks or {label}" if later else label, given + later)
    if runs_the_programs_code or is_a(helper, *_TEMPLATES):
        return Diagnosis(label, given)
    others = extreme or later_than(given, limits.candidates(axis, lambda end: True))
    if not limits.view_of(axis):
        others = [None]
    return Diagnosis(either if others else label, given + others)


def _counts_days(converter: object) -> bool:
    """pandas' converter for periods derives from that for dates, but may count minutes."""
    return type(converter).__module__ == "matplotlib.dates" or class_of(converter) == "DatetimeConverter"


def _is_no_date(end: float) -> bool:
    return not _FIRST_DAY <= end < _END_OF_DAYS


def _is_extreme_for(axis: Any) -> Callable[[float], bool]:
    lowest = 0 if is_a(axis._scale, "LogScale") else -_HUGE
    return lambda end: not lowest < end < _HUGE


def _category_candidates(axis: Any, formatter: Any, label: str) -> Candidates:
    if vars(axis.units or axis).get("_mapping") is not formatter._units:
        return [None]
    changes = chain(_categories.get(axis.units) or (), [None])
    for category, change in zip(formatter._units, changes, strict=False):
        if category == (label.encode(errors="replace") if isinstance(category, bytes) else label):
            return [None if change is None or change.is_derived() else change]
    return [None]


def _note_categories(units: Any, change: Change | None) -> None:
    changes = _categories.get(units)
    if changes is None:
        changes = _categories[units] = []
    changes += [change] * (len(units._mapping) - len(changes))


def _with_state(helper: object) -> object:
    return identity(helper), attributes(helper, _WORKED_OUT)
