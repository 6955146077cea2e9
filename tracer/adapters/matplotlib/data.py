"""The data of lines and collections, and the places of texts and rectangles."""

from __future__ import annotations

from numbers import Real
from types import FrameType

from .changes import Handler, Setting, Suspects, attribute, caller_of, later_than, recorder
from .failure import Failure, Verdict, class_of, is_a
from .fingerprints import hides_its_values, identity, outline

X_DATA = Setting(lambda line: outline(line._xorig))
Y_DATA = Setting(lambda line: outline(line._yorig))
MARKEVERY = attribute("_markevery")
ARRAY = attribute("_A")
ALPHA = attribute("_alpha")
OFFSETS = Setting(lambda collection: outline(collection._offsets))
UNITS = Setting(lambda axis: (id(type(axis._converter)), identity(axis.units)))

X, Y = attribute("_x"), attribute("_y")
LEFT, BOTTOM, WIDTH, HEIGHT = map(attribute, ("_x0", "_y0", "_width", "_height"))
TARGET, TARGET_SYSTEM, TEXT_SYSTEM = map(attribute, ("xy", "xycoords", "_textcoords"))

_TEXT_PLACE = {"x": {"_x": X}, "y": {"_y": Y}}
_RECTANGLE_PLACE = {"x": {"_x0": LEFT, "_width": WIDTH}, "y": {"_y0": BOTTOM, "_height": HEIGHT}}

# Most calls of these setters are for ticks, and recording them would cost more than all else.
_PLACING_TICKS = ("update_position", "_update_label_position", "_update_offset_text_position")


def unless_for_a_tick(setting: Setting) -> Handler:
    def record(frame: FrameType, _: object) -> None:
        caller = frame.f_back
        if caller is None or caller.f_code.co_name not in _PLACING_TICKS:
            setting.record(frame.f_locals["self"])

    return record


def half_of_the_data_set(setting: Setting) -> Handler:
    def record(frame: FrameType, _: object) -> None:
        caller = frame.f_back
        if caller is not None:
            name = caller.f_code.co_name
            if name == "update_position" or (name == "set_data" and _is_making_a_tick(caller.f_back)):
                return
        setting.record(frame.f_locals["self"])

    return record


def _is_making_a_tick(frame: FrameType | None) -> bool:
    return frame is not None and caller_of(frame) == "Tick.__init__"


def markevery_set(frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    if variables["every"] is not None:
        MARKEVERY.record(variables["self"])


def units_set(frame: FrameType, _: object) -> None:
    axis = frame.f_locals["self"]
    if axis._converter is not None and UNITS.current(axis) is None:
        UNITS.record(axis)


rectangle_set = recorder(LEFT, BOTTOM, WIDTH, HEIGHT)


def blame_line(failure: Failure) -> Verdict:
    line, variables = failure.subject, failure.frame.f_locals
    for name, setting in (("x", X_DATA), ("y", Y_DATA)):
        if name not in variables:  # it is the one that could not be converted
            suspects = _with_later_units(setting.suspects(line), failure)
            return Verdict(f"the {name} data of a {class_of(line)}", suspects)
    # The two do not fit. A half that is not marked invalid did fit when the line was last computed.
    suspects = []
    if line._invalidy or variables["always"]:
        suspects += Y_DATA.suspects(line)
    if line._invalidx or variables["always"]:
        suspects += X_DATA.suspects(line)
    return Verdict(f"the data of a {class_of(line)}", suspects)


def blame_markevery(failure: Failure) -> Verdict | None:
    line = failure.enclosing("Line2D")
    if line is None:
        return None
    suspects = MARKEVERY.suspects(line)
    if isinstance(failure.error.__cause__, IndexError) and not isinstance(line._markevery, str):
        # The data may have become shorter.
        suspects += later_than(suspects, X_DATA.suspects(line) + Y_DATA.suspects(line))
    if hides_its_values(line._markevery):
        suspects.append(None)
    return Verdict(f"the markevery of a {class_of(line)}", suspects)


def blame_colour_array(failure: Failure) -> Verdict | None:
    if failure.inner:
        return None
    collection = failure.subject
    suspects = ARRAY.suspects(collection)
    if collection._A.ndim <= 1 or is_a(collection, "_MeshData"):  # then it does not fit the alpha
        suspects += ALPHA.suspects(collection)
    return Verdict(f"the array of a {class_of(collection)}", suspects)


def blame_text_place(failure: Failure) -> Verdict | None:
    return _blame_place(failure, _TEXT_PLACE)


def blame_text_place_in_draw(failure: Failure) -> Verdict | None:
    variables = failure.frame.f_locals
    return blame_text_place(failure) if "trans" in variables and "posy" not in variables else None


def blame_rectangle(failure: Failure) -> Verdict | None:
    return _blame_place(failure, _RECTANGLE_PLACE)


def blame_annotated_point(failure: Failure) -> Verdict:
    annotation = failure.subject
    suspects = _with_later_units(TARGET.suspects(annotation), failure) + TARGET_SYSTEM.suspects(annotation)
    return Verdict(f"the xy of an {class_of(annotation)}", suspects)


def blame_coordinate_system(failure: Failure) -> Verdict:
    annotation = failure.subject
    is_for_the_point = any(frame.f_code.co_name == "_get_position_xy" for frame in failure.outer)
    if is_for_the_point:
        return Verdict(f"the xycoords of an {class_of(annotation)}", TARGET_SYSTEM.suspects(annotation))
    return Verdict(f"the textcoords of an {class_of(annotation)}", TEXT_SYSTEM.suspects(annotation))


def _blame_place(failure: Failure, place: dict[str, dict[str, Setting]]) -> Verdict | None:
    artist = failure.subject
    converting = [name for name in place if failure.passed(f"matplotlib.artist:Artist.convert_{name}units")]
    suspects: Suspects = []
    for direction in converting or place:
        for name, setting in place[direction].items():
            if not isinstance(getattr(artist, name), Real):
                suspects += setting.suspects(artist)
    if not suspects:
        return None
    return Verdict(f"the position of a {class_of(artist)}", _with_later_units(suspects, failure))


def _with_later_units(suspects: Suspects, failure: Failure) -> Suspects:
    """A date is a good value until another call puts categories on its axis."""
    converting = failure.passed("matplotlib.axis:Axis.convert_units")
    units = converting and UNITS.last(converting.f_locals["self"])
    if not units or units.is_derived():
        return suspects
    return suspects + later_than(suspects, [units])
