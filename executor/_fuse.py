"""The `fuse` decorator."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections.abc import Callable
from functools import wraps
from typing import Any

from numpy import ndarray

import tracer

from .fusing.release import release
from .fusing.watched import LARGE, Call, this_thread, watched


def fuse[**Arguments, Result](function: Callable[Arguments, Result], /) -> Callable[Arguments, Result]:
    """Speeds up a function of NumPy arrays. Its results have the bits that the plain call gives."""
    if not callable(function):
        raise TypeError(f"fuse takes a function, not a {type(function).__name__}")
    pauses = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    if any(test(function) for test in pauses):
        raise TypeError("fuse cannot follow a generator or a coroutine; fuse the functions that it calls")

    @wraps(function)
    def fused(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        checks = tracer.options().check_nan_inf
        for value in (*args, *kwargs.values()):
            if type(value) is ndarray and (checks or value.size >= LARGE):
                result: Result = _call(function, args, kwargs, Call(checks))
                return result
        return function(*args, **kwargs)

    return fused


def _call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], call: Call) -> Any:
    outer, this_thread.call = this_thread.call, call
    try:
        views = {id(value): watched(value) for value in (*args, *kwargs.values())}
        result = function(
            *[views[id(value)] for value in args], **{key: views[id(kwargs[key])] for key in kwargs}
        )
    except Exception as error:
        first = _first_failure(call, error)
        if first is error:
            raise
        raise first from None
    finally:
        this_thread.call = outer
        call.batch = call.failure = None
    return release(result, (*args, *kwargs.values()))


def _first_failure(call: Call, error: Exception) -> Exception:
    """The error that eager code would have met, with its frames: earlier ops may have been waiting."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if call.batch is not None and call.batch.frame in frames:
        try:
            call.batch.context.run(call.finish_batch, used_up_to=sys.maxsize)
        except Exception as earlier:
            error = earlier.with_traceback(error.__traceback__)
    if call.failure is not None and call.failure.error is error:
        call.failure.mend_traceback()
    return error
