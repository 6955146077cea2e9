"""An error that an op catches and logs itself. It never leaves the op, so no adapter sees it."""

from __future__ import annotations

import sys
from types import FrameType

from .._blame.blame import Blame
from .._blame.libraries import STARTED_BY_A_LIBRARY, is_programs_work
from .._capture.core import core
from .._capture.job import HEADINGS, Job
from .._capture.origin import Origin
from .._capture.running import entered_by
from .._capture.tables import BoundedTable
from .._render.note import Note
from .._render.owners import LIBRARY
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
    if any(heading in note.related for heading in HEADINGS) or not isinstance(entered_by(root), Job | None):
        return note.text  # a job from a queue or a marked op, of which one frame may run many
    # Two handlers may format one entry, and a later exception may have the address of an earlier one.
    entry = core.ensure_state(exception)
    key = note.places(), id(root)
    if key not in _shown:
        _shown[key] = entry
    return note.text if _shown.get(key) is entry else note.in_short("as before")


def op_at_hand(exception: BaseException | None = None) -> Note | None:
    """The op of the program that is running. With an exception, only if that op caught it."""
    here = core.capture()
    if here._parent is None and not core.running_by_frame:
        return None
    own = here._own_entries()
    frames = _up_to_the_op(here)
    traceback = None if exception is None else exception.__traceback__
    if traceback is not None and traceback.tb_frame not in frames:
        return None
    deed = "" if exception is None else " that logged this"
    running = next(filter(None, map(entered_by, frames)), None)
    if isinstance(running, Job) and running.last_put is not None:
        if not is_programs_work(running.last_put, may_serve_many=False, view=in_force().view):
            return None
        label = f"the worker {running._code.co_name}"
        return Blame(None, label=label, related={running.heading: running.last_put})._note(in_force())
    origin, running = here._parent, entered_by(frames[-1])
    if origin is None or not is_programs_work(origin, here._pooled, in_force().view):
        return None
    view, label = in_force().view, _label(own[0], deed)
    if here._pooled and view.serves_many(here, [own]):
        return None
    if running is None and view.owner(origin) == LIBRARY and view.has_program(origin):
        return Blame(None, label=label, related={STARTED_BY_A_LIBRARY: origin})._note(in_force())
    if running and running.label and not isinstance(running, Job):
        label = running.label
    return Blame(origin, label=label)._note(in_force())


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
