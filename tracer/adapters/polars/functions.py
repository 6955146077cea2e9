"""The program's own functions inside a query: where each was given, and when Polars calls it."""

from __future__ import annotations

import gc
import re
from collections.abc import Iterator, Sequence
from functools import partial
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any
from weakref import WeakKeyDictionary

from polars.functions.lazy import _map_batches_wrapper

from ... import Origin, WeakTable, capture
from .steps import Step, Suspect

MAPPED = "python_udf"  # how Polars prints map_batches and map_elements
_NAMING = re.compile(r"name\.map\(|map_field_names|pipe_with_dtype")
_COMPUTING = re.compile(rf"{MAPPED}|fold\(|reduce\(|rolling_map")
_CALLED_ONLY_WITH_DATA = ("map_batches", "map_groups", "python_source_with_schema")
_MOST_ORIGINS = 8  # for one function

# For each wrapper its origin and, if it has no return type, the text of its first input.
_wrapped: WeakKeyDictionary[Any, tuple[Origin, str | None]] = WeakKeyDictionary()
_given: WeakTable[list[Origin]] = WeakTable()  # by code, for expressions that make no wrapper


def function_wrapped(frame: FrameType, _: None) -> None:
    caller = frame.f_back.f_locals if frame.f_back else {}
    untyped = None
    if caller.get("return_dtype") is None:
        untyped = "".join(first.to_str() for first in caller.get("pyexprs", [])[:1])
    _wrapped[frame.f_locals["self"]] = capture(), untyped


def function_given(frame: FrameType, _: object) -> None:
    if code := code_of(frame.f_locals["function"]):
        origins, origin = _given.get(code) or [], capture()
        if len(origins) < _MOST_ORIGINS and origin not in origins:
            _given[code] = [*origins, origin]


def code_of(function: Any) -> CodeType | None:
    """The code of the first frame that a call makes."""
    while isinstance(function, (partial, MethodType)):
        function = function.func if isinstance(function, partial) else function.__func__
    if not isinstance(function, FunctionType):
        function = type(function).__call__
    return function.__code__ if isinstance(function, FunctionType) else None


def called_frames(error: BaseException, collecting: FrameType) -> Iterator[FrameType]:
    """The frames that Polars' engine called, down to the first that is the program's."""
    entry = error.__traceback__
    while entry is not None:
        frame, entry = entry.tb_frame, entry.tb_next
        if frame is not collecting:
            yield frame
            if not is_in_polars(frame):
                return


def is_in_polars(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("polars.")


def wrapper_in(frames: Sequence[FrameType]) -> Any:
    wrappers = (
        frame.f_locals["self"] for frame in frames if frame.f_code is _map_batches_wrapper.__call__.__code__
    )
    return next(wrappers, None)


def origin_of_wrapper(wrapper: Any) -> Origin | None:
    return _wrapped[wrapper][0] if wrapper in _wrapped else None


def origins_of_code(code: CodeType) -> list[Origin]:
    """Of the expressions that were given this function, in any query."""
    return _given.get(code) or []


def holds_unwrapped_function(suspect: Suspect) -> bool:
    texts = [text.replace(MAPPED, "") for text in suspect.texts]
    return any(_NAMING.search(text) or _COMPUTING.search(text) for text in texts)


def calling_for_schema(ordered: Sequence[Step]) -> list[Suspect]:
    """Those whose schema Polars may find by calling a function of the program."""
    texts = {suspect: "\n".join(suspect.texts) for step in ordered for suspect in step.suspects()}
    untyped = _untyped_inputs() if any(MAPPED in text for text in texts.values()) else set()
    return [
        suspect
        for suspect, text in texts.items()
        if (suspect.step.functions and suspect.step.kind not in _CALLED_ONLY_WITH_DATA)
        or _NAMING.search(text)
        or (MAPPED in text and any(first in text for first in untyped))
    ]


def _untyped_inputs() -> set[str]:
    # A wrapper that was made while tracing was off may be in any expression, and may have no type.
    alive = [held for held in gc.get_referrers(_map_batches_wrapper) if type(held) is _map_batches_wrapper]
    if any(wrapper not in _wrapped for wrapper in alive):
        return {""}
    noted = (_wrapped.get(wrapper) for reference in _wrapped.keyrefs() if (wrapper := reference()))
    return {entry[1] for entry in noted if entry and entry[1] is not None}
