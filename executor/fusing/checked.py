"""The NaN and infinity check, for a NumPy call that runs at once."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
from numpy import ndarray

import tracer

from ..graph.nodes import Kernel, current_scope
from ..runtime.failures import label_of
from ..runtime.nan_check import check_result, held_before_writing, without_warnings

_INSTALLED_PACKAGES = f"{Path(np.__file__).parents[1]}{os.sep}"


def is_exempt(frame: FrameType) -> bool:
    """A library that turns NumPy's warnings off, as `np.ma.log` does, deals with such values itself."""
    if not current_scope.get().checked:
        return True
    modes = np.geterr()
    is_silenced = "ignore" in (modes["divide"], modes["over"], modes["invalid"])
    return is_silenced and frame.f_code.co_filename.startswith(_INSTALLED_PACKAGES)


def call_checked(caller: Any, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    read = {name: value for name, value in kwargs.items() if name != "out"}
    operands = [*args, *read.values()]
    owner = getattr(function, "__self__", None)
    name = f"{owner.__name__}.{function.__name__}" if isinstance(owner, np.ufunc) else function.__name__
    kernel = Kernel(name, function, tuple(read), key=f"numpy.{name}")
    if "out" in kwargs:  # it may be an operand too
        operands = [each.copy() if isinstance(each, ndarray) else each for each in operands]
    held = held_before_writing(operands)
    with without_warnings():
        result = caller(function, args, kwargs)
        try:
            check_result(kernel, operands, result, held)
        except FloatingPointError as error:
            tracer.attach(error, tracer.capture(), label=label_of(kernel, operands))
            raise
    return result
