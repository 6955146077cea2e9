"""Which item of a `gather` or a `map` has failed. Items are counted from 1."""

from __future__ import annotations

import sys
from types import FunctionType

from ... import Origin, WeakTable
from ..._blame.state import state_of
from ..._outputs import attached

_GATHERS_CALLBACK = "gather.<locals>._done_callback"

# By a gather's callback: the index of each child, by its id. A search for each failure would be quadratic.
_indices: WeakTable[dict[int, int]] = WeakTable()
_cell_of: dict[str, int] = {}  # by name, the index of each variable in that callback's closure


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
    """
    asyncio = sys.modules.get("_asyncio")
    if asyncio is None:
        return None
    loop = asyncio._get_running_loop()
    if loop is None:
        return None
    task = asyncio.current_task(loop)
    if type(task) is not asyncio.Task:
        return None
    for callback, _ in task._callbacks or ():
        if type(callback) is FunctionType and callback.__qualname__ == _GATHERS_CALLBACK:
            if callback.__module__ != "asyncio.tasks":
                return None
            cells = callback.__closure__ or ()
            if not _cell_of:
                _cell_of.update({name: index for index, name in enumerate(callback.__code__.co_freevars)})
            if cells[_cell_of["return_exceptions"]].cell_contents is not False:
                return None  # the program finds the error at its item's place in the results
            if task.get_coro() is not coroutine:
                return None
            return _place_among(cells[_cell_of["children"]].cell_contents, task, callback)
    return None


def _place_among(children: list[object], task: object, callback: FunctionType) -> dict[str, str] | None:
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
