"""The program's own functions inside a query: where each was given, and when Polars calls it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from gc import get_referents
from types import CodeType, FrameType, FunctionType, MethodDescriptorType, MethodType
from typing import Any, NamedTuple

from ... import Origin, WeakTable, capture
from .._kit import frames_of
from .parts import Part
from .steps import Step

MAPPED = "python_udf"  # how Polars prints map_batches and map_elements
PLUGIN = re.compile(r"\.(so|pyd|dll|dylib)\b|[/\\][\w.-]+:\w+\(")  # and a plugin: by its path
_NAMING = re.compile(r"name\.map\(|map_field_names|pipe_with_dtype|arr\.to_struct")
_COMPUTING = re.compile(rf"{MAPPED}|fold\(|reduce\(|rolling_map")
_CALLED_ONLY_WITH_DATA = ("map_batches", "map_groups", "python_source_with_schema")


class Given(NamedTuple):
    code: CodeType | None
    has_return_type: bool
    keeps_length: bool
    is_harmless: bool  # it runs no code of the program


_wrapped: WeakTable[Origin] = WeakTable()  # by the wrapper through which Polars calls a mapped function
_given: WeakTable[Given] = WeakTable()  # by Expr
_a_type_hides_a_function = False


def function_wrapped(frame: FrameType, _: None) -> None:
    _wrapped[frame.f_locals["self"]] = capture()


def function_given(frame: FrameType, built: object) -> None:
    variables = frame.f_locals
    function = variables.get("function", variables.get("fields"))
    _given[built] = Given(
        code_of(function),
        has_return_type=variables.get("return_dtype") is not None,
        keeps_length=variables.get("is_elementwise") is True,
        is_harmless=_is_harmless(function),
    )


def type_asked_for(frame: FrameType, _: None) -> None:
    """Polars does not print such a type, so from now on any expression may hold that function."""
    global _a_type_hides_a_function
    expression = getattr(frame.f_locals["col_or_expr"], "_pyexpr", None)
    if expression is not None and holds_function(expression.to_str()):
        _a_type_hides_a_function = True


def _is_harmless(function: Any) -> bool:
    if type(function) is MethodDescriptorType:
        return function.__objclass__ is str  # as in `rename(str.lower)`
    return not callable(function) or is_polars_own(function)


def is_polars_own(function: Any) -> bool:
    """Such as the default credential provider, a method of the plan, or a helper that wraps nothing."""
    if type(function) is not FunctionType:
        owner = type(getattr(function, "__self__", function))
        return owner.__module__.startswith("polars.") or owner.__name__ == "PyLazyFrame"
    if not str(function.__globals__.get("__name__")).startswith("polars."):
        return False
    held = [each for cell in function.__closure__ or () for each in get_referents(cell)]
    return not any(callable(each) for each in held if each is not function and not isinstance(each, type))


def given_to(part: Part) -> Given | None:
    """None if the part was built while tracing was off."""
    built = part.built
    if part.whole is not None and part.whole.call == "alias" and MAPPED not in part.own_text:
        built = built + part.whole.built  # as cum_fold names its result
    return next(filter(None, map(_given.get, built)), None)


def code_of(function: Any) -> CodeType | None:
    """The code of the first frame that a call makes."""
    while isinstance(function, partial | MethodType):
        if isinstance(function, partial):
            function = function.func
        else:
            function = function.__func__
    if not isinstance(function, FunctionType):
        function = type(function).__call__
    if not isinstance(function, FunctionType):
        return None
    return function.__code__


def called_frames(error: BaseException, collecting: FrameType) -> Iterator[FrameType]:
    """The frames that Polars' engine called, down to the first that is the program's."""
    for frame in frames_of(error):
        if frame is not collecting:
            yield frame
            if not is_in_polars(frame):
                return


def is_in_polars(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("polars.")


def wrapper_in(frames: Sequence[FrameType]) -> Any:
    for frame in frames:
        if is_in_polars(frame) and frame.f_code.co_qualname == "_map_batches_wrapper.__call__":
            return frame.f_locals["self"]
    return None


def origin_of_wrapper(wrapper: Any) -> Origin | None:
    return _wrapped.get(wrapper)


def holds_function(text: str) -> bool:
    return bool(_NAMING.search(text) or _COMPUTING.search(text))


def is_called_for_schema(step: Step, parts: Sequence[Part]) -> bool:
    """May Polars find the step's schema by calling a function of the program?"""
    if step.functions and step.kind not in _CALLED_ONLY_WITH_DATA:
        return True
    if _a_type_hides_a_function and parts:
        return True
    for part in parts:
        if _NAMING.search(part.own_text):
            given = given_to(part)
            if given is None or not given.is_harmless:
                return True
        if MAPPED in part.own_text:
            given = given_to(part)
            if given is None or not given.has_return_type:
                return True
    return False
