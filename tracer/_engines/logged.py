"""An error that an op catches and logs itself. It never leaves the op, so no adapter sees it."""

from __future__ import annotations

import sys

from .._capture.core import core
from .._capture.running import running_in
from .._compat import AWAIT, instruction_at
from .._reports.finding import Finding
from .._reports.owners import ENGINE, LIBRARY
from .._reports.settings import in_force
from .queues.workers import DOUBT, Job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

    from .._capture.origin import Origin


def op_that_caught(exception: BaseException) -> Finding | None:
    return op_at_hand(exception) if exception.__traceback__ is not None else None


def op_at_hand(exception: BaseException | None = None) -> Finding | None:
    """The op of the program that is running. With an exception, only if that op caught it."""
    here, view = core.capture(), in_force().view
    if here._parent is None and not core.running_by_frame:
        return None
    own = here._own_entries()
    frames = _up_to(next((entry.code for entry in own if isinstance(entry, core.Call)), None))
    traceback = None if exception is None else exception.__traceback__
    if traceback is not None and traceback.tb_frame not in frames:
        return None
    origin, running = here._parent, running_in(frames[-1])
    remark, is_certain = own[0], True
    if isinstance(running, Job):
        # The handler may serve the take too, and so be outside the job that the error came from.
        if exception is not None and running.raised(exception):
            origin = running.origin
            is_certain = exception is sys.exception() and running.is_the_cause_of(exception)
        elif remark != running._remark:
            running = None
        elif exception is not None:
            return None
    may_serve_many = here._pooled and not isinstance(running, Job)
    if origin is None or not _is_the_programs(origin, may_serve_many):
        return None
    deed = "" if exception is None else " that logged this"
    label = running.label if running and running.label else _label(remark, deed)
    finding = Finding(view, label)
    finding.name_origins([origin] if is_certain else [origin, None], None, certain=is_certain)
    if not is_certain:
        finding.advice = DOUBT
    return finding


def _is_the_programs(origin: Origin, may_serve_many: bool) -> bool:
    view = in_force().view
    call, owner = view.programs_call(origin), view.owner(origin)
    if call is None:
        return False
    if owner == LIBRARY:
        return not may_serve_many and instruction_at(call.code, call.offset) != AWAIT
    return owner != ENGINE


def _up_to(code: CodeType | None) -> list[FrameType]:
    frames = [sys._getframe(2)]  # this frame and its caller's hold the list, and must not be in it
    while frames[-1].f_code is not code and frames[-1].f_back is not None:
        frames.append(frames[-1].f_back)
    return frames


def _label(first: object, deed: str) -> str:
    """From a remark such as "in a pool job submitted here"."""
    if isinstance(first, str) and first.startswith("in a "):
        return f"the {first.removeprefix('in a ').rsplit(' ', 2)[0]}{deed}"
    return f"the one{deed or ' that was running'}"
