"""Norms: which line gave an image or a collection one that cannot map its values."""

from __future__ import annotations

from math import isfinite
from types import FrameType
from typing import Any

from ... import capture
from .changes import Candidates, Change, Handler, Setting, attribute, caller_of, later_than, shares_a_line
from .data import ARRAY
from .failure import Diagnosis, FailedFrame, class_of
from .fingerprints import attributes, hides_its_values, identity

_KNOWN_APART = frozenset({"_vmin", "_vmax", "_clip", "callbacks"})

VMIN, VMAX = attribute("_vmin"), attribute("_vmax")
NORM = Setting(lambda colorizer: (identity(colorizer._norm), attributes(colorizer._norm, _KNOWN_APART)))


def norm_made(frame: FrameType, _: object) -> None:
    norm, origin = frame.f_locals["self"], capture()
    VMIN.record(norm, origin)
    VMAX.record(norm, origin)
    _mark_if_in_order(norm)


def limit_will_be_set(limit: Setting) -> Handler:
    return lambda frame, _: limit.note_if_unseen(frame.f_locals["self"])


def limit_set(limit: Setting) -> Handler:
    def record(frame: FrameType, _: object) -> None:
        norm = frame.f_locals["self"]
        if caller_of(frame).startswith("Colorbar."):  # it writes both limits back, whoever set them
            limit.note_if_unseen(norm)
        else:
            limit.record_or_repeat(norm)
        _mark_if_in_order(norm)

    return record


def norm_given(frame: FrameType, _: object) -> None:
    colorizer = frame.f_locals["self"]
    if "in_init" in frame.f_locals:  # or it had this norm already
        NORM.record(colorizer)


def blame_norm(failure: FailedFrame) -> Diagnosis | None:
    norm, artist = failure.subject, failure.enclosing("_ScalarMappable")
    if artist is None or artist._colorizer._norm is not norm:
        return None
    given = NORM.candidates(artist._colorizer)
    label = f"the {class_of(norm)} of the {class_of(artist)}"
    limits = _bad_limits(failure)
    if not limits:
        return None
    diagnosis = Diagnosis(label, [None] if None in given else [])
    for limit in limits:
        change = limit.current(norm)
        if change is not None and not change.was_found and change.is_derived():
            diagnosis.candidates += _scaled_while_drawn(artist, given, change)
        elif change is not None and not later_than(given, [change.again or change]):
            diagnosis.candidates += given  # the norm was bad before the artist had it
            if not change.was_found and not shares_a_line(change, given):
                diagnosis.related["The norm got that limit here:"] = change.origin
        else:
            diagnosis.candidates += limit.candidates(norm)
    return diagnosis


def _bad_limits(failure: FailedFrame) -> list[Setting]:
    norm, variables = failure.subject, failure.frame.f_locals
    if failure.inner or not failure.frame.f_globals["__name__"].startswith("matplotlib."):
        return []
    if "t_vmin" in variables and "t_vmax" in variables:  # the limits on the norm's scale
        scaled = {VMIN: variables["t_vmin"], VMAX: variables["t_vmax"]}
        return [limit for limit, value in scaled.items() if not isfinite(value)]
    if _are_numbers(norm) and norm._vmin > norm._vmax:
        return [limit for limit in (VMIN, VMAX) if not _was_valid(limit.current(norm))]
    return []


def _scaled_while_drawn(artist: Any, given: Candidates, scaling: Change) -> Candidates:
    """The norm took the limit from the data, so the later of the two made the pair a bad one."""
    data = ARRAY.candidates(artist)
    candidates = later_than(given, data) or list(given)
    if hides_its_values(artist._A) or later_than([scaling], data):
        candidates += [*given, None]
    return candidates


def _mark_if_in_order(norm: Any) -> None:
    if _are_numbers(norm) and norm._vmin <= norm._vmax:
        for limit in (VMIN, VMAX):
            change = limit.last(norm)
            if change is not None:
                change.was_valid = True


def _was_valid(change: Change | None) -> bool:
    return change is not None and change.was_valid


def _are_numbers(norm: Any) -> bool:
    state = vars(norm)
    return type(state.get("_vmin")) in (int, float) and type(state.get("_vmax")) in (int, float)
