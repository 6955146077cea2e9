"""From an error that leaves a drawing to one note."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import FrameType

from ... import attach, origin_of
from .._kit import callers_of, frames_of
from . import data, norms, texts, ticks
from .changes import Candidates, Change, all_changes
from .failure import Diagnosis, FailedFrame, class_of, is_a, name_of

type Rule = Callable[[FailedFrame], Diagnosis | None]

# Each does deferred work. Layout catches errors and tries again, so only the outermost of them reports.
DRAWINGS = (
    "matplotlib.backend_bases:FigureCanvasBase.print_figure",
    "matplotlib.figure:Figure.draw",
    "matplotlib.figure:FigureBase.get_tightbbox",
    "matplotlib.layout_engine:TightLayoutEngine.execute",
    "matplotlib.layout_engine:ConstrainedLayoutEngine.execute",
    "matplotlib.artist:allow_rasterization.<locals>.draw_wrapper",
    "matplotlib.axes._base:_AxesBase.get_tightbbox",
    "matplotlib.axes._base:_AxesBase.relim",
    "matplotlib.axis:Axis.get_tightbbox",
    "matplotlib.axis:Axis._update_ticks",
    "matplotlib.legend:Legend.get_window_extent",
    "matplotlib.text:Text.get_window_extent",
)

# The functions in which a failure tells which setting is bad.
RULES: dict[str, tuple[Rule, ...]] = {
    "matplotlib.text:Text._get_layout": (texts.blame_string,),
    "matplotlib.text:Text.draw": (data.blame_text_place_in_draw, texts.blame_string),
    "matplotlib.text:Text.get_unitless_position": (data.blame_text_place,),
    "matplotlib.text:_AnnotationBase._get_xy": (data.blame_annotated_point,),
    "matplotlib.text:_AnnotationBase._get_xy_transform": (data.blame_coordinate_system,),
    "matplotlib.lines:Line2D.recache": (data.blame_line,),
    "matplotlib.lines:_mark_every_path": (data.blame_markevery,),
    "matplotlib.patches:Rectangle._convert_units": (data.blame_rectangle,),
    "matplotlib.collections:Collection.update_scalarmappable": (data.blame_colour_array,),
    "matplotlib.axes._base:_AxesBase.autoscale_view.<locals>.handle_single_axis": (ticks.blame_helper,),
}

_ARTISTS_WORK = ("draw", "get_window_extent", "get_tightbbox")
# These hold or frame the program's artists, so their own lines say nothing of a failure.
_STRUCTURAL_ARTISTS = ("FigureBase", "_AxesBase", "Axis", "Tick", "Spine")
_UNSEEN = "The cause may also be a change that the tracer did not see, such as an assignment to an attribute."
_SEVERAL = "These settings must suit each other."


def drawing_failed(frame: FrameType, error: BaseException) -> None:
    if not isinstance(error, Exception) or _is_within_a_drawing(frame):
        return
    diagnosis = _diagnose(error)
    if diagnosis is None or not diagnosis.candidates:
        return
    is_complete = None not in diagnosis.candidates
    attach(
        error,
        [change.origin for change in diagnosis.candidates if change is not None],
        label=diagnosis.label,
        certain=is_complete,
        related=diagnosis.related,
        advice=_SEVERAL if is_complete else _UNSEEN,
    )


def _is_within_a_drawing(frame: FrameType) -> bool:
    return any(name_of(caller) in DRAWINGS for caller in callers_of(frame.f_back))


def _diagnose(error: BaseException) -> Diagnosis | None:
    """The innermost rule that knows the error decides."""
    return next(filter(None, _diagnoses(error)), None)


def _diagnoses(error: BaseException) -> Iterator[Diagnosis | None]:
    """From the innermost frame outward."""
    frames = frames_of(error)
    for index in reversed(range(len(frames))):
        failure = FailedFrame(error, frames[:index][::-1], frames[index], frames[index + 1 :])
        for rule in RULES.get(name_of(failure.frame), ()):
            yield rule(failure)
        if is_a(failure.subject, "Normalize"):
            yield norms.blame_norm(failure)
        if is_a(failure.subject, "Axis"):
            yield ticks.blame_helper(failure)
        if is_a(failure.subject, "Artist") and failure.frame.f_code.co_name in _ARTISTS_WORK:
            yield _blame_artist(failure)


def _blame_artist(failure: FailedFrame) -> Diagnosis:
    """The artist is known, but not its bad setting. Most setters have no probe, so nothing is certain."""
    artist = failure.subject
    label = f"the {class_of(artist)}"
    if (
        failure.passed_a_transform()
        or is_a(artist, *_STRUCTURAL_ARTISTS)
        or isinstance(failure.error, OSError | MemoryError)
    ):
        return Diagnosis(label, [])
    changes, origin = all_changes(artist), origin_of(artist)
    if origin is not None:
        changes.insert(0, Change(origin))
    # The program asked for none of the parts that axes begin with, or that ticks have.
    given: Candidates = [
        change
        for change in changes
        if not change.is_derived() and not change.was_made_in("__clear", "_init_axis", "_get_tick")
    ]
    return Diagnosis(label, [*given, None] if given else [])
