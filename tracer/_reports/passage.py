"""What an exception's traceback tells of the way that it came."""

from __future__ import annotations

import sys

from .._capture.core import core
from .._capture.positions import position
from .._compat import CO_COROUTINE, RAISE, instruction_at
from .owners import ENGINE, PROGRAM, Owners

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import TracebackType

    from .claims import Claim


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


def hidden_original(exception: BaseException) -> BaseException | None:
    """What a wrapper caught, if it then raised `exception` from None."""
    context = exception.__context__
    if context is None or not exception.__suppress_context__ or exception.__cause__ is not None:
        return None
    if context.__traceback__ is None or exception.__traceback__ is None:
        return None
    *_, raised_at = entries(exception.__traceback__)
    return context if raised_at.tb_frame is context.__traceback__.tb_frame else None


def note_the_way(claim: Claim, exception: BaseException, has_ended_a_job: bool) -> None:
    """Remembers how far the exception has come. Holding its traceback would keep frames alive."""
    top = exception.__traceback__
    claim.top_id = claim.top_code = None
    if top is not None:
        frame = top.tb_frame
        claim.top_id, claim.top_code = id(top), frame.f_code
        if has_ended_a_job and _is_a_coroutine(top) and sys.exception() is not exception:
            # The frame has run its last line. This idle flag tells it from a later one at its address.
            frame.f_trace_lines = False
        claim.top_traces_lines = frame.f_trace_lines


def is_raised_anew(exception: BaseException, claim: Claim, owners: Owners) -> bool:
    """False if it has only travelled outward since the claim. True if it was kept, and fails another op."""
    raising_files: set[str] = set()
    for entry in entries(exception.__traceback__):
        if _is_top_of(claim, entry):
            return _any_is_a_source(raising_files, entry, owners)
        if _raises_a_kept_exception(entry, claim):
            raising_files.add(_file_of(entry))
    return claim.top_id is not None or _any_is_a_source(raising_files, None, owners)


def has_not_moved(exception: BaseException, claim: Claim) -> bool:
    return exception.__traceback__ is not None and _is_top_of(claim, exception.__traceback__)


def _is_top_of(claim: Claim, entry: TracebackType) -> bool:
    if id(entry) != claim.top_id:
        return False
    return entry.tb_frame.f_code is claim.top_code and entry.tb_frame.f_trace_lines == claim.top_traces_lines


def _raises_a_kept_exception(entry: TracebackType, claim: Claim) -> bool:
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
    if earlier is not None and not _is_a_coroutine(earlier):
        earlier = earlier.tb_next  # that frame is the worker's, and not the job's
    return any(_file_of(entry) in files for entry in entries(earlier))


def _is_a_coroutine(entry: TracebackType) -> bool:
    return bool(entry.tb_frame.f_code.co_flags & CO_COROUTINE)


def _file_of(entry: TracebackType) -> str:
    """Generated code and Cython's frames name no real file, and go by their module's."""
    filename = entry.tb_frame.f_code.co_filename
    if filename.endswith(".py"):
        return filename
    return str(entry.tb_frame.f_globals.get("__file__") or filename)
