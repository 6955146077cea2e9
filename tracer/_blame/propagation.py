"""What an exception's traceback shows of how it has propagated, above all since its report was stored."""

from __future__ import annotations

from collections.abc import Iterator
from inspect import CO_COROUTINE, CO_GENERATOR
from os.path import isabs
from types import TracebackType

from .._capture.core import core
from .._capture.positions import position
from .._compat import RAISE, instruction_at
from .._render.owners import ENGINE, PROGRAM, Owners
from .state import State


def entries(traceback: TracebackType | None) -> Iterator[TracebackType]:
    while traceback is not None:
        yield traceback
        traceback = traceback.tb_next


def passed_the_program(exception: BaseException, owners: Owners) -> bool:
    return any(owners.of_file(_file_of(entry)) == PROGRAM for entry in entries(exception.__traceback__))


def shows(exception: BaseException, call: core.Call) -> bool:
    """Does the ordinary traceback have this line?"""
    line = position(call.code, call.offset)[0]
    for entry in entries(exception.__traceback__):
        if entry.tb_frame.f_code is call.code and entry.tb_lineno == line:
            return True
    return False


def shows_exactly(exception: BaseException, call: core.Call) -> bool:
    """Does it have this very call, and not only another part of its line?"""
    place = position(call.code, call.offset)
    for entry in entries(exception.__traceback__):
        if entry.tb_frame.f_code is call.code and position(call.code, entry.tb_lasti) == place:
            return True
    return False


def hidden_context(exception: BaseException) -> BaseException | None:
    """The exception that a wrapper caught, and then hid by raising this one `from None`."""
    context = exception.__context__
    if context is None or not exception.__suppress_context__ or exception.__cause__ is not None:
        return None
    if context.__traceback__ is None or exception.__traceback__ is None:
        return None
    frames = [entry.tb_frame for entry in entries(exception.__traceback__)]
    if len(frames) > 1 and frames[-1].f_code.co_name in ("__exit__", "__aexit__"):
        catchers = frames[-2:]  # the frame with the `with` statement caught it
    else:
        catchers = frames[-1:]
    return context if context.__traceback__.tb_frame in catchers else None


def is_raised_anew(exception: BaseException, state: State, owners: Owners) -> bool:
    """False if it has only travelled outward since then. True if it was kept, and fails another op."""
    raising_files: set[str] = set()
    for entry in entries(exception.__traceback__):
        if _was_stored_at(state, entry):
            return _any_is_a_source(raising_files, entry, owners)
        if _raises_a_kept_exception(entry):
            raising_files.add(_file_of(entry))
    return state.top_id != 0 or _any_is_a_source(raising_files, None, owners)


def was_not_delivered(exception: BaseException, state: State, owners: Owners) -> bool:
    """A second job has failed with the first one's exception. True if it did not get it from that job."""
    since: list[TracebackType] = []
    for entry in entries(exception.__traceback__):
        if _was_stored_at(state, entry):
            return not since or _was_in_two_threads(since, entry, owners) or _was_thrown_in(since, owners)
        since.append(entry)
    return False


def _was_stored_at(state: State, entry: TracebackType) -> bool:
    frame = entry.tb_frame
    if id(entry) != state.top_id or frame.f_code is not state.top_code:
        return False
    return frame.f_trace_lines == state.top_traces_lines


def _was_in_two_threads(since: list[TracebackType], top: TracebackType, owners: Owners) -> bool:
    """Threads that raise one exception at once write into one traceback, which then has frames of both."""
    can_pause = top.tb_frame.f_code.co_flags & (CO_COROUTINE | CO_GENERATOR)
    if not can_pause and owners.of_file(_file_of(top)) != ENGINE:
        return True  # no job ends in such a frame
    later = {entry.tb_frame for entry in since} - {top.tb_frame}
    return any(entry.tb_frame.f_back in later for entry in entries(top.tb_next))


def _was_thrown_in(since: list[TracebackType], owners: Owners) -> bool:
    """By a compiled library or by `generator.throw`, where no `raise` instruction shows."""
    code = since[-1].tb_frame.f_code
    if code.co_filename.endswith(".pyx"):
        return owners.of_file(_file_of(since[-1])) != ENGINE
    if code.co_flags & CO_GENERATOR:
        for entry in reversed(since):
            if not entry.tb_frame.f_code.co_flags & (CO_COROUTINE | CO_GENERATOR):
                return owners.of_file(_file_of(entry)) != ENGINE
    return False


def _raises_a_kept_exception(entry: TracebackType) -> bool:
    frame, inner = entry.tb_frame, entry.tb_next
    if inner is not None and inner.tb_frame is frame:
        return False  # `except Error as error: raise error`
    return instruction_at(frame.f_code, entry.tb_lasti) == RAISE


def _any_is_a_source(files: set[str], earlier: TracebackType | None, owners: Owners) -> bool:
    """An engine raises a job's exception to deliver it, unless it gave that job the exception too."""
    if not files:
        return False
    if any(owners.of_file(file) != ENGINE for file in files):
        return True
    if earlier is not None and not earlier.tb_frame.f_code.co_flags & CO_COROUTINE:
        earlier = earlier.tb_next  # that frame is the worker's, and not the job's
    return any(_file_of(entry) in files for entry in entries(earlier))


def _file_of(entry: TracebackType) -> str:
    """Generated code and Cython's frames name no real file, and go by their module's."""
    filename = entry.tb_frame.f_code.co_filename
    if filename.endswith(".py") and isabs(filename):
        return filename
    return str(entry.tb_frame.f_globals.get("__file__") or filename)
