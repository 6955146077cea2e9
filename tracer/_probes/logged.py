"""An error that an op catches and logs itself. It never leaves the op, so no adapter sees it."""

from __future__ import annotations

import sys
from types import FrameType

from .._blame.blame import Blame
from .._blame.state import State
from .._capture.core import core
from .._capture.origin import Origin
from .._capture.running import running_in
from .._capture.tables import BoundedTable
from .._compat import AWAIT, instruction_at
from .._render.note import Note
from .._render.owners import ENGINE, LIBRARY
from .._render.settings import in_force

# By origin and by the frame that runs the op: the record of the first log entry that showed that origin.
_shown: BoundedTable[tuple[object, int], object] = BoundedTable(512)


def note_on(exception: BaseException) -> str | None:
    """Names the op that is running, if it caught this exception. A worker shows its own start only once."""
    traceback = exception.__traceback__
    note = None if traceback is None else op_at_hand(exception)
    if note is None:
        return None
    root = _up_to_the_op(core.capture())[-1]
    if running_in(root) is not None:
        return note.text  # a job from a queue or a marked op, of which one frame may run many
    # Two handlers may format one entry, and a later exception may have the address of an earlier one.
    entry = core.keep_state(exception, State())
    key = note.places(), id(root)
    if key not in _shown:
        _shown[key] = entry
    return note.text if _shown.get(key) is entry else note.in_short("as before")


def op_at_hand(exception: BaseException | None = None) -> Note | None:
    """The op of the program that is running. With an exception, only if that op caught it."""
    from .queues.workers import DOUBT, Job

    here = core.capture()
    if here._parent is None and not core.running_by_frame:
        return None
    own = here._own_entries()
    frames = _up_to_the_op(here)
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
    return Blame([origin] if is_certain else [origin, None], label=label, advice=DOUBT)._note(in_force())


def _is_the_programs(origin: Origin, may_serve_many: bool) -> bool:
    view = in_force().view
    call, owner = view.programs_call(origin), view.owner(origin)
    if call is None:
        return False
    if owner == LIBRARY:
        return not may_serve_many and instruction_at(call.code, call.offset) != AWAIT
    return owner != ENGINE


def _up_to_the_op(here: Origin) -> list[FrameType]:
    """The live frames since the last hand-off, innermost first."""
    code = next((entry.code for entry in here._own_entries() if isinstance(entry, core.Call)), None)
    frames = [sys._getframe(2)]  # this frame and its caller's hold the list, and must not be in it
    while frames[-1].f_code is not code and frames[-1].f_back is not None:
        frames.append(frames[-1].f_back)
    return frames


def _label(first: object, deed: str) -> str:
    """From a remark such as "in a pool job submitted here"."""
    if isinstance(first, str) and first.startswith("in a "):
        return f"the {first.removeprefix('in a ').rsplit(' ', 2)[0]}{deed}"
    return f"the one{deed or ' that was running'}"
