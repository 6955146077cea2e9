"""Tells the ops that a library makes for its own use from the work that the program deferred through it."""

from __future__ import annotations

from inspect import CO_COROUTINE

from .._capture.core import core
from .._capture.origin import Entry, Origin
from .._compat import AWAIT, instruction_at
from .._render.folding import passes_a_request_on
from .._render.view import View
from .propagation import passed_the_program


def is_frameworks_own(origin: Origin, view: View) -> bool:
    """For a job that a library made. True if the program's nearest line did not ask for it.

    That line only launched the framework or passed a request on, or it started other work that made this job.
    """
    call = view.programs_call(origin)
    if call is None:
        return False
    entries = view.entries(origin)
    index = max((at for at, entry in enumerate(entries) if _is_at(entry, call)), default=None)
    if index is None:
        return False
    if passes_a_request_on(entries, index):
        return True
    if not any(_is_at(entry, call) for entry in origin._own_entries()):
        return True
    # A plain call leads to a coroutine only if it runs an event loop.
    later = [entry.code for entry in entries[index + 1 :] if isinstance(entry, core.Call)]
    is_awaiting = instruction_at(call.code, call.offset) == AWAIT
    return not is_awaiting and any(code.co_flags & CO_COROUTINE for code in later)


def is_librarys_own(exception: BaseException, origin: Origin, is_job: bool, view: View) -> bool:
    """For an op that a library asked for. True if it is a detail of one call, as zarr's reads are."""
    call = view.programs_call(origin)
    if call is None:
        # With no frame of the program anywhere, the library is the application.
        return not view.has_program(origin) and passed_the_program(exception, view.owners)
    if is_job and not passed_the_program(exception, view.owners):
        return True
    return instruction_at(call.code, call.offset) == AWAIT or is_under_way(call, core.capture())


def is_under_way(call: core.Call, stack: Origin) -> bool:
    return any(_is_at(entry, call) for entry in stack._own_entries())


def _is_at(entry: Entry, call: core.Call) -> bool:
    return isinstance(entry, core.Call) and entry.code is call.code and entry.offset == call.offset
