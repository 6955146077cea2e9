"""Errors that Python can only print, as "Exception ignored": a finaliser's, or Ctrl-C while it exits.

No event follows the default hook, and its audit event comes before it. So the note stands above its text.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from ... import _faults
from ..._blame.state import state_of
from ..._capture.core import core
from ..._compat import IGNORED_ERRORS_ARE_PRINTED_IN_C, WAITS_FOR_THREADS
from ..._outputs import printed, unclosed
from ..._render.settings import in_force
from ..attach import attach
from ..pending import threads_that_block_exit


def watch() -> None:
    """It adds an audit hook, which slows the process a little for good. So call it only when it is needed."""
    core.watch_audit_event("sys.unraisablehook", _hook_is_due)


def _hook_is_due(arguments: tuple[Any, ...], is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
    if is_finalizing():
        return  # the interpreter may have cleared this module's globals, so that test is bound above
    try:
        if not (in_force().is_tracing and in_force().options.notes):
            return
        hook, unraisable = arguments
        error, opening = unraisable.exc_value, unclosed.opening_behind_error(unraisable)
        if opening is not None and _is_named(error, opening):
            opening = None
        if _interrupted_the_exit(unraisable):
            _write("Python was waiting for these threads to end.\n", threads_that_block_exit())
        elif hook is not sys.__unraisablehook__:
            # Such a hook, as pytest's, mostly formats the traceback, which then gains the note.
            if opening is not None:
                attach(
                    error, None, label="a finaliser", related={opening.heading: opening.origin}, printed=True
                )
        else:
            notes = [opening.text()] if opening else []
            if IGNORED_ERRORS_ARE_PRINTED_IN_C:
                notes.append(printed.notes_for(error).get(id(error), "").lstrip("\n"))
            _write("About the ignored exception below:", "\n".join(filter(None, notes)))
    except RecursionError:
        pass  # the program is at its limit, which is no fault
    except Exception as fault:
        _faults.broke("explaining an ignored exception", fault)


def _is_named(error: BaseException, opening: unclosed.Opening) -> bool:
    """An adapter has shown that stack already, and under a heading that says more."""
    state, places = state_of(error), in_force().view.places
    if state is None or state.report is None:
        return False
    return any(set(places(each)) <= set(places(opening.origin)) for each in state.report.origins)


def _interrupted_the_exit(unraisable: Any) -> bool:
    if not isinstance(unraisable.exc_value, KeyboardInterrupt) or unraisable.exc_traceback is None:
        return False
    frame = unraisable.exc_traceback.tb_frame
    return (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("threading", WAITS_FOR_THREADS)


def _write(introduction: str, text: str) -> None:
    try:
        if text:
            sys.stderr.write(f"{introduction}\n{text.rstrip()}\n")
    except Exception as error:  # standard error is closed or gone
        _faults.raise_if_interruption(error)
