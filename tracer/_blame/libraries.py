"""Tells the ops that a library makes for its own use from the work that the program deferred through it."""

from __future__ import annotations

from .._capture.core import core
from .._capture.origin import Origin
from .._compat import AWAIT, instruction_at
from .._render.view import View
from .propagation import passed_the_program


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
    for entry in stack._own_entries():
        if isinstance(entry, core.Call) and entry.code is call.code and entry.offset == call.offset:
            return True
    return False
