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

from .fusing.watched import LARGE, Call, Watched, plain, this_thread, watched

_DEEPEST = 4  # containers and objects within each other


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
    seen: dict[int, Any] = {}
    for value in (*args, *kwargs.values()):
        _released(value, seen, 0)
    return _released(result, seen, 0)


def _first_failure(call: Call, error: Exception) -> Exception:
    """The error that eager code would have met, with its frames. Ops may have been waiting before this one."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if call.batch is not None and call.batch.frame in frames:
        try:
            call.finish_batch(used_up_to=sys.maxsize)
        except Exception as earlier:
            error = earlier.with_traceback(error.__traceback__)
    if call.failure is not None and call.failure.error is error:
        call.failure.mend_traceback()
    return error


def _released(value: Any, seen: dict[int, Any], depth: int) -> Any:
    """With plain arrays in place of watched ones. What can be changed is changed, and stays the same object."""
    if id(value) in seen:
        return seen[id(value)][1]
    if type(value) is Watched:
        seen[id(value)] = value, plain(value)
        return seen[id(value)][1]
    if depth == _DEEPEST or isinstance(value, _LEAVES):
        return value
    seen[id(value)] = value, value
    if isinstance(value, tuple):
        items = [_released(item, seen, depth + 1) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            seen[id(value)] = value, _tuple_like(value, items)
    elif isinstance(value, list):
        if not _LEAF_TYPES.issuperset(map(type, value)):
            _release_items(value, list(enumerate(value)), seen, depth)
    elif isinstance(value, dict):
        _release_items(value, list(value.items()), seen, depth)
    elif type(value).__dictoffset__ and not callable(value) and not inspect.ismodule(value):
        _release_items(vars(value), list(vars(value).items()), seen, depth)
    return seen[id(value)][1]


_LEAVES = (ndarray, bool, int, float, str, bytes, type(None))
_LEAF_TYPES = frozenset(_LEAVES)


def _release_items(container: Any, items: list[tuple[Any, Any]], seen: dict[int, Any], depth: int) -> None:
    for key, item in items:
        released = _released(item, seen, depth + 1)
        if released is not item:
            container[key] = released


def _tuple_like(original: Any, items: list[Any]) -> Any:
    if type(original) is tuple:
        return tuple(items)
    if hasattr(original, "_make"):
        return original._make(items)
    return original
