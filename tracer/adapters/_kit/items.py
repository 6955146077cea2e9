"""Which item of a `gather` or a `map` has failed. Items are counted from 1."""

from __future__ import annotations

import sys
from types import CodeType, FunctionType
from typing import Any

from ... import Origin, WeakTable
from ..._blame.state import state_of
from ..._outputs import attached
from . import codes_in

# They are found at the first failure, since this module must not import asyncio.
_current_task: Any = None
_gathers_callback: CodeType | None = None
_return_exceptions = 0  # the index of that variable in the callback's closure

# By a gather's callback: the index of each child, by its id. A search for each failure would be quadratic.
_indices: WeakTable[dict[int, int]] = WeakTable()


def which_item(start: int, count: int = 1, total: int | None = None) -> str:
    """Words for a failure among the `count` items from index `start`, which were run as one chunk."""
    last = start + count
    of_total = ""
    if total is not None:
        last = min(last, total)
        of_total = f" of {total}"
    if last == start + 1:
        return f"item {last}{of_total}"
    return f"one of items {start + 1} to {last}{of_total}"


def place_in_a_gather(coroutine: object) -> dict[str, str] | None:
    """The detail for a task that is failing now, if a `gather` waits to raise its error.

    Nothing is recorded for a gather that succeeds: it is found through the callback that it gave the task.
    Every failing task comes here, so the cheapest tests come first.
    """
    if _current_task is None and not _find_gather():
        return None
    try:
        callbacks = _current_task()._callbacks
    except (RuntimeError, AttributeError):  # another kind of event loop, or of task
        return None
    for callback, _ in callbacks or ():
        if type(callback) is FunctionType and callback.__code__ is _gathers_callback:
            # With `return_exceptions` the program finds the error at its item's place in the results.
            if callback.__closure__[_return_exceptions].cell_contents is False:  # type: ignore[index]
                return _place_among_children(coroutine, callback)
    return None


def _find_gather() -> bool:
    global _current_task, _gathers_callback, _return_exceptions
    gather = getattr(sys.modules.get("asyncio.tasks"), "gather", None)
    if "_asyncio" not in sys.modules or type(gather) is not FunctionType:
        return False
    _gathers_callback = next(
        (code for code in codes_in(gather.__code__) if code.co_name == "_done_callback"), None
    )
    if _gathers_callback is not None:
        _return_exceptions = _gathers_callback.co_freevars.index("return_exceptions")
    _current_task = sys.modules["_asyncio"].current_task
    return True


def _place_among_children(coroutine: object, callback: Any) -> dict[str, str] | None:
    task = _current_task()
    if task.get_coro() is not coroutine:
        return None
    children = callback.__closure__[callback.__code__.co_freevars.index("children")].cell_contents
    indices = _indices.get(callback)
    if indices is None:
        indices = _indices[callback] = {id(child): index for index, child in enumerate(children)}
    if len(children) < 2 or id(task) not in indices:
        return None
    return {"gather": which_item(indices[id(task)], total=len(children))}


def add_details(error: BaseException, origin: Origin, details: dict[str, str]) -> None:
    """Adds to the error's report, but only if that names `origin`, and not some op inside the job."""
    state = state_of(error)
    if state is None or state.report is None or not state.report.certain:
        return
    note = state.report._note()
    if note.view.places(note.origins[0]) != note.view.places(origin):
        return
    state.report = state.report._with(details=note.details | details)
    if state.is_attached:
        attached.update(error, state, is_wanted=True)
