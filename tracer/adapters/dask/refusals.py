"""Steps on a DataFrame that Dask refuses at once, as it tries them on its metadata.

The traceback shows the step itself. The note adds only what happened to the column before it.
"""

from __future__ import annotations

from types import FrameType

from ... import Blame, attach, capture, owner_of
from .._kit.columns import ERRORS_ABOUT_VALUES, related_places
from .history import history_of_refusal
from .lineages import arguments_of, lineages_around
from .stack import dask_callers, is_instance

_LABEL = "a step on a DataFrame"


def step_refused(frame: FrameType, error: BaseException) -> None:
    if not isinstance(error, (*ERRORS_ABOUT_VALUES, NameError)):  # `query` raises the last
        return
    *_inner, entry = dask_callers(frame)
    if entry.f_back is None or owner_of(entry.f_back.f_code.co_filename) != "program":
        return  # pandas and others try many attributes on a DataFrame
    if frame.f_code.co_name == "new_collection":
        step = frame.f_locals["expr"]
        if not is_instance(step, "SingletonExpr"):
            return
        inputs = step.dependencies()
    else:
        step = None
        inputs = [each._expr for each in arguments_of(frame) if _is_a_collection(each)]
    if not inputs:
        return
    history = history_of_refusal(step, inputs, error, lineages_around(frame))
    here = capture()

    def diagnose() -> Blame | None:
        related = related_places(history(), [here])
        return Blame(None, label=_LABEL, related=related) if related else None

    attach(error, diagnose, label=_LABEL, printed=True)  # which gives way to the note of any op


def _is_a_collection(value: object) -> bool:
    return is_instance(value, "FrameBase") and "_expr" in vars(value)  # not yet, as it is unpickled
