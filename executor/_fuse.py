"""The `fuse` decorator."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from numpy import ndarray

import tracer

from .fusing.call import Call, this_thread
from .fusing.layouts import LARGE
from .fusing.release import release
from .fusing.watched import watched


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
    outer = this_thread.call
    try:
        this_thread.call = call
        views = {id(value): watched(value) for value in (*args, *kwargs.values())}
        result = function(
            *[views[id(value)] for value in args], **{key: views[id(kwargs[key])] for key in kwargs}
        )
        del views  # the search ends as soon as no watched array is left
        result = release(result, call)
        return result
    except Exception as error:
        first = call.first_failure(error)
        if first is error:
            raise
        raise first from None
    finally:
        this_thread.call = outer
        call.batch = call.failure = None
        for holder in (*args, *kwargs.values(), function):
            release(holder, call)
