"""The data of lines and collections, and the places of texts and rectangles."""

from __future__ import annotations

from numbers import Real
from types import FrameType

from .changes import Candidates, Handler, Setting, attribute, caller_of, later_than, recorder
from .failure import Diagnosis, FailedFrame, class_of, is_a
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

_SIDES = {"x": {"_x0": LEFT, "_width": WIDTH}, "y": {"_y0": BOTTOM, "_height": HEIGHT}}


def unless_for_a_tick(setting: Setting) -> Handler:
    """Nearly all calls of these setters are for ticks, and recording them would cost more than all else."""

    def record(frame: FrameType, _: object) -> None:
        artist = frame.f_locals["self"]
        if artist._axes is None and artist._remove_method is None:  # nobody has added it to a figure
            if artist._parent_figure is not None or _is_making_a_tick(frame):
                return
        setting.record(artist)

    return record


def _is_making_a_tick(setter: FrameType) -> bool:
    """`Tick.__init__` calls `Line2D.__init__`, which calls `set_data`, which calls the setter."""
    set_data = setter.f_back
    constructor = set_data and set_data.f_back
    return constructor is not None and caller_of(constructor) == "Tick.__init__"


def markevery_set(frame: FrameType, _: object) -> None:
    variables = frame.f_locals
    if variables["every"] is not None:
        MARKEVERY.record(variables["self"])


def units_set(frame: FrameType, _: object) -> None:
    axis = frame.f_locals["self"]
    if axis._converter is not None and UNITS.current(axis) is None:
        UNITS.record(axis)


rectangle_set = recorder(LEFT, BOTTOM, WIDTH, HEIGHT)


def blame_line(failure: FailedFrame) -> Diagnosis:
    line, variables = failure.subject, failure.frame.f_locals
    for name, setting in (("x", X_DATA), ("y", Y_DATA)):
        if name not in variables:  # it is the one that could not be converted
            candidates = _with_later_units(setting.candidates(line), failure)
            return Diagnosis(f"the {name} data of the {class_of(line)}", candidates)
    # The two do not fit. A half that is not marked invalid did fit when the line was last computed.
    candidates = []
    if line._invalidy or variables["always"]:
        candidates += Y_DATA.candidates(line)
    if line._invalidx or variables["always"]:
        candidates += X_DATA.candidates(line)
    return Diagnosis(f"the data of the {class_of(line)}", candidates)


def blame_markevery(failure: FailedFrame) -> Diagnosis:
    line = failure.enclosing("Line2D")
    candidates = MARKEVERY.candidates(line)
    if isinstance(failure.error.__cause__, IndexError) and not isinstance(line._markevery, str):
        # The data may have become shorter.
        candidates += later_than(candidates, X_DATA.candidates(line) + Y_DATA.candidates(line))
    if hides_its_values(line._markevery):
        candidates.append(None)
    return Diagnosis(f"the markevery of the {class_of(line)}", candidates)


def blame_colour_array(failure: FailedFrame) -> Diagnosis | None:
    if failure.inner:
        return None
    collection = failure.subject
    candidates = ARRAY.candidates(collection)
    if collection._A.ndim <= 1 or is_a(collection, "_MeshData"):  # then it does not fit the alpha
        candidates += ALPHA.candidates(collection)
    return Diagnosis(f"the array of the {class_of(collection)}", candidates)


def blame_text_place(failure: FailedFrame) -> Diagnosis:
    return _blame_text_place(failure, Y if "x" in failure.frame.f_locals else X)


def blame_text_place_in_draw(failure: FailedFrame) -> Diagnosis | None:
    variables = failure.frame.f_locals
    if "trans" not in variables or "posy" in variables:
        return None  # it failed before or after converting the two
    return _blame_text_place(failure, Y if "posx" in variables else X)


def blame_rectangle(failure: FailedFrame) -> Diagnosis | None:
    rectangle = failure.subject
    converting = [name for name in "xy" if failure.passed(f"matplotlib.artist:Artist.convert_{name}units")]
    candidates: Candidates = []
    for direction in converting or "xy":
        sides = _SIDES[direction]
        for name, setting in sides.items():
            value = getattr(rectangle, name)
            if not isinstance(value, Real):
                candidates += setting.candidates(rectangle)
            if not isinstance(value, Real | str | list | None):  # a date is good with the right width
                both = [change for each in sides.values() for change in each.candidates(rectangle)]
                candidates += later_than(setting.candidates(rectangle), both)
    if not candidates:
        return None
    return Diagnosis(f"the position of the {class_of(rectangle)}", _with_later_units(candidates, failure))


def blame_annotated_point(failure: FailedFrame) -> Diagnosis | None:
    annotation = failure.subject
    if (
        failure.passed_a_transform()
        and type(annotation.xy) is tuple
        and all(isinstance(each, Real) for each in annotation.xy)
    ):
        return None
    candidates = _with_later_units(TARGET.candidates(annotation), failure) + TARGET_SYSTEM.candidates(
        annotation
    )
    return Diagnosis(f"the xy of the {class_of(annotation)}", candidates)


def blame_coordinate_system(failure: FailedFrame) -> Diagnosis:
    annotation = failure.subject
    is_for_the_point = any(frame.f_code.co_name == "_get_position_xy" for frame in failure.outer)
    system = TARGET_SYSTEM if is_for_the_point else TEXT_SYSTEM
    return Diagnosis(f"a coordinate system of the {class_of(annotation)}", system.candidates(annotation))


def _blame_text_place(failure: FailedFrame, coordinate: Setting) -> Diagnosis:
    text = failure.subject
    return Diagnosis(
        f"the position of the {class_of(text)}", _with_later_units(coordinate.candidates(text), failure)
    )


def _with_later_units(candidates: Candidates, failure: FailedFrame) -> Candidates:
    """A date is a good value until another call puts categories on its axis."""
    converting = failure.passed("matplotlib.axis:Axis.convert_units")
    units = converting and UNITS.last(converting.f_locals["self"])
    if not units or units.is_derived():
        return candidates
    return candidates + later_than(candidates, [units])
