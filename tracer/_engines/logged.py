"""An error that an op catches and logs itself. It never leaves the op, so no adapter sees it."""

from __future__ import annotations

import sys

from .._capture.core import core
from .._capture.running import running_in
from .._compat import AWAIT, instruction_at
from .._reports.finding import Finding
from .._reports.owners import ENGINE, LIBRARY
from .._reports.passage import entries
from .._reports.settings import in_force
from .workers import Job, was_doing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

    from .._capture.origin import Origin


def note_on(exception: BaseException) -> str | None:
    """Names the op that is running, if it is the one that caught this exception."""
    here, view = core.capture(), in_force().view
    origin = here._parent
    if origin is None or exception.__traceback__ is None or not _is_the_programs(origin, here._pooled):
        return None
    own = here._own_entries()
    frames = _up_to(next(entry.code for entry in own if isinstance(entry, core.Call)))
    if exception.__traceback__.tb_frame not in frames:
        return None
    running = running_in(frames[-1])
    if isinstance(running, Job) and not _failed_in(running, frames[-1], exception):
        return None
    label = running.label if running and running.label else _label(own[0])
    finding = Finding(view, label)
    finding.name_origins([origin], None, certain=True)
    return finding.note()


def _is_the_programs(origin: Origin, may_serve_many: bool) -> bool:
    view = in_force().view
    call, owner = view.programs_call(origin), view.owner(origin)
    if call is None:
        return False
    if owner == LIBRARY:
        return not may_serve_many and instruction_at(call.code, call.offset) != AWAIT
    return owner != ENGINE


def _up_to(code: CodeType) -> list[FrameType]:
    frames = [sys._getframe()]
    while frames[-1].f_code is not code and frames[-1].f_back is not None:
        frames.append(frames[-1].f_back)
    return frames


def _failed_in(job: Job, worker: FrameType, exception: BaseException) -> bool:
    for entry in entries(exception.__traceback__):
        if entry.tb_frame is worker:
            return was_doing(job, entry.tb_lasti, entry.tb_lineno)
    return was_doing(job, worker.f_lasti, worker.f_lineno)


def _label(first: object) -> str:
    """From a remark such as "in a pool job submitted here"."""
    if isinstance(first, str) and first.startswith("in a "):
        return f"the {first.removeprefix('in a ').rsplit(' ', 2)[0]} that logged this"
    return "the one that logged this"
