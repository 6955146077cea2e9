"""From an error that leaves a drawing to one note."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from traceback import walk_tb
from types import FrameType

from ... import attach, origin_of
from . import data, norms, texts, ticks
from .changes import Change, Suspects, all_changes
from .failure import Failure, Verdict, class_of, is_a, name_of

type Rule = Callable[[Failure], Verdict | None]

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
_FURNITURE = ("FigureBase", "_AxesBase", "Axis", "Tick", "Spine")
_SHOWN_BEFORE_THE_MAKER = 4  # a note has five candidates
_UNSEEN = "The cause may also be a change that the tracer did not see, such as an assignment to an attribute."
_SEVERAL = "These settings must suit each other."


def drawing_failed(frame: FrameType, error: BaseException) -> None:
    if not isinstance(error, Exception) or _is_within_a_drawing(frame):
        return
    verdicts = filter(None, _verdicts(error))
    verdict = next(verdicts, None)
    if verdict is None or not verdict.suspects:
        return
    if not any(verdict.suspects):  # the setting's line is unknown, but the artist's may not be
        wider = next((each for each in verdicts if each.is_for_an_artist), verdict)
        verdict.suspects = wider.suspects or verdict.suspects
    origins = [None if change is None else change.origin for change in dict.fromkeys(verdict.suspects)]
    advice = _UNSEEN if None in verdict.suspects else _SEVERAL
    attach(error, origins, label=verdict.label, related=verdict.related, advice=advice)


def _is_within_a_drawing(frame: FrameType) -> bool:
    outer = frame.f_back
    while outer is not None and name_of(outer) not in DRAWINGS:
        outer = outer.f_back
    return outer is not None


def _verdicts(error: BaseException) -> Iterator[Verdict | None]:
    """From the innermost frame outward."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    for index in reversed(range(len(frames))):
        failure = Failure(error, frames[:index][::-1], frames[index], frames[index + 1 :])
        for rule in RULES.get(name_of(failure.frame), ()):
            yield rule(failure)
        if is_a(failure.subject, "Normalize"):
            yield norms.blame_norm(failure)
        if is_a(failure.subject, "Axis"):
            yield ticks.blame_helper(failure)
        if is_a(failure.subject, "Artist") and failure.frame.f_code.co_name in _ARTISTS_WORK:
            yield _blame_artist(failure)


def _blame_artist(failure: Failure) -> Verdict:
    """The artist is known, but not its bad setting. Most setters have no probe, so nothing is certain."""
    artist = failure.subject
    label = f"the {class_of(artist)}"
    if (
        failure.passed_a_transform()
        or is_a(artist, *_FURNITURE)
        or isinstance(failure.error, OSError | MemoryError)
    ):
        return Verdict(label, [], is_for_an_artist=True)
    changes, origin = all_changes(artist), origin_of(artist)
    if origin is not None:
        changes.insert(_SHOWN_BEFORE_THE_MAKER, Change(origin))
    # The program asked for none of the parts that axes begin with, or that ticks have.
    given: Suspects = [
        change
        for change in changes
        if not change.is_derived() and not change.was_made_in("__clear", "_init_axis", "_get_tick")
    ]
    return Verdict(label, [*given, None] if given else [], is_for_an_artist=True)
