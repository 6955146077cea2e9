"""Did the program ask for this op, or did a library make it for its own use?

`View.owner` settles that for an op that the program or an engine built. These functions judge the rest.
"""

from __future__ import annotations

from inspect import CO_COROUTINE

from .._capture.core import core
from .._capture.origin import Entry, Origin
from .._compat import AWAIT, instruction_at
from .._render.folding import passes_a_request_on
from .._render.owners import ENGINE, LIBRARY, PROGRAM
from .._render.view import View
from .propagation import passed_the_program
from .report import Priority

# Such a call may have asked for the work, or only have launched a framework, and nothing tells which.
STARTED_BY_A_LIBRARY = "A library started it during a call that was made here:"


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
    return not _is_awaiting(call) and any(code.co_flags & CO_COROUTINE for code in later)


def priority_of(exception: BaseException, origin: Origin | None, is_job: bool, view: View) -> Priority:
    """For an op that has just failed. The report on a library's own op gives way to any other."""
    if origin is not None and view.owner(origin) == LIBRARY and _is_a_detail(exception, origin, is_job, view):
        return Priority.LIBRARY
    return Priority.PROGRAM


def _is_a_detail(exception: BaseException, origin: Origin, is_job: bool, view: View) -> bool:
    """True if a library made the op as a part of one call, as zarr does for a read."""
    call = view.programs_call(origin)
    if call is None:
        # With no frame of the program anywhere, the library is the application.
        return not view.has_program(origin) and passed_the_program(exception, view.owners)
    if is_job and not passed_the_program(exception, view.owners):
        return True
    return _is_awaiting(call) or is_under_way(call, core.capture())


def failed_within_one_call(origin: Origin | None, stack: Origin, view: View) -> bool:
    """True if a library built the op during a call of the program that `stack` still shows."""
    if origin is None or view.owner(origin) != LIBRARY:
        return False
    call = view.programs_call(origin)
    return call is not None and is_under_way(call, stack)


def is_programs_work(origin: Origin, may_serve_many: bool, view: View) -> bool:
    """For an op that has not failed, but logs an error or gives a warning."""
    call, owner = view.programs_call(origin), view.owner(origin)
    if call is None:
        return owner != ENGINE and view.has_program(origin)  # its frames came from another process
    if owner == LIBRARY:
        return not may_serve_many and not _is_awaiting(call)
    return owner == PROGRAM


def is_under_way(call: core.Call, stack: Origin) -> bool:
    return any(_is_at(entry, call) for entry in stack._own_entries())


def _is_awaiting(call: core.Call) -> bool:
    return instruction_at(call.code, call.offset) == AWAIT


def _is_at(entry: Entry, call: core.Call) -> bool:
    return isinstance(entry, core.Call) and entry.code is call.code and entry.offset == call.offset
