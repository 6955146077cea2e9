"""Which frame works on an item that was taken from a queue. The core then keeps its job up to date."""

from __future__ import annotations

import sys
from os import sep

from .._capture.core import core
from .._capture.hook import NO_ARGUMENT, Hook
from .._capture.running import running_in
from .._compat import (
    AWAIT,
    CO_ASYNC_GENERATOR,
    CO_COROUTINE,
    CO_GENERATOR,
    deque,
    guarded_ranges,
    instruction_at,
)
from .._reports import late
from .._reports.attach import attach
from .._reports.owners import ENGINE, PROGRAM, library_of
from .._reports.settings import in_force
from . import monitor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

    from .._capture.origin import Origin

_NEAR_FRAMES = 16  # as in the cores
_SUSPENDS = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR


class Job(core.Running):
    """Lasts until its frame takes the next item or ends. Outside the frame's loop it is not running."""

    __slots__ = ("is_in_a_loop", "line", "taker")

    def __init__(self, worker: FrameType, taker: FrameType, ledger: object, loop: bytes | None) -> None:
        self.origin = self.within = None
        self.label = "a job from a queue"
        self.is_in_a_loop = loop is not None
        self.line = worker.f_lineno
        self.taker = taker.f_code
        self._remark = "in a job queued here"
        self._pooled = self.is_in_a_loop  # an item without an origin is not the creator's either
        self._ledger = ledger
        self._scope = loop


def _find_worker(getter: FrameType, ledger: object) -> None:
    callers = _callers_of(getter)
    if not callers:
        return
    taker = callers[0]
    for frame in callers:
        job = running_in(frame)
        if isinstance(job, Job) and job.taker is not taker.f_code:
            return  # in the middle of a job, what it takes is a resource
    own = _frames_of_the_worker(callers)
    if not own:
        return
    in_loops = [(frame, _loop_around(frame.f_code, frame.f_lasti)) for frame in reversed(own)]
    worker, loop = next((each for each in in_loops if each[1] is not None), in_loops[0])
    if loop is None and core.capture()._parent is None:
        return  # the main code goes on to other things
    if not isinstance(running_in(worker), Job | None):
        return
    if _ENDS not in monitor.hooks_on(worker.f_code):
        monitor.arm(__name__, None, worker.f_code, _ENDS)
    core.enter(Job(worker, taker, ledger, loop), worker)


def _callers_of(getter: FrameType) -> list[FrameType]:
    """Those of this thread, task or op that are no engine's, innermost first. None if an engine takes."""
    owners, queues_file = in_force().view.owners, getter.f_code.co_filename
    callers: list[FrameType] = []
    frame: FrameType | None = getter
    for _ in range(_NEAR_FRAMES * 8):
        if frame is None or any(hook.resumes != NO_ARGUMENT for hook in monitor.hooks_on(frame.f_code)):
            break
        filename = frame.f_code.co_filename
        if owners.of_file(filename) != ENGINE:
            callers.append(frame)
        elif not callers and filename != queues_file and not _only_waits(frame, queues_file):
            break
        if _is_a_root(frame):
            break
        frame = frame.f_back
    return callers


def _only_waits(frame: FrameType, queues_file: str) -> bool:
    """As `wait_for(queue.get())` does."""
    folder = queues_file.rpartition(sep)[0]
    return bool(frame.f_code.co_flags & CO_COROUTINE) and frame.f_code.co_filename.startswith(folder)


def _is_a_root(frame: FrameType) -> bool:
    if not isinstance(running_in(frame), Job | None):
        return True
    is_awaited = frame.f_back is not None and frame.f_back.f_code.co_flags & _SUSPENDS
    return bool(frame.f_code.co_flags & CO_COROUTINE) and not is_awaited


def _frames_of_the_worker(callers: list[FrameType]) -> list[FrameType]:
    """The innermost callers that have one owner. None if the taker serves a request, and so is no worker."""
    names = [_owners_name(frame) for frame in callers]
    count = next((index for index, name in enumerate(names) if name != names[0]), len(names))
    parent = core.capture()._parent
    if names[0] != PROGRAM:
        return [] if PROGRAM in names else callers[:count]
    if count < len(callers) and not _was_started_by_the_program(parent):
        return []
    if parent is None:
        # Of the main code, only the function that takes, and what iterates over it.
        count = 1 + bool(callers[0].f_code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR))
    elif in_force().view.owner(parent) == ENGINE:
        return []
    return callers[:count]


def _owners_name(frame: FrameType) -> str:
    filename = frame.f_code.co_filename
    return PROGRAM if in_force().view.owners.of_file(filename) == PROGRAM else library_of(filename)


def _was_started_by_the_program(origin: Origin | None) -> bool:
    call = None if origin is None else in_force().view.programs_call(origin)
    return call is not None and instruction_at(call.code, call.offset) != AWAIT


def _loop_around(code: CodeType, offset: int) -> bytes | None:
    """A flag for each instruction: is it in the outermost loop around this offset?"""
    if not late.may_import():
        return None
    with late.importing():
        late.load("dis")
        bytecode = sys.modules["dis"].Bytecode(code)
        jumps = [range(each.argval, each.offset + 2) for each in bytecode if each.opname == "JUMP_BACKWARD"]
    # Handlers are compiled last, so a jump back from one passes over the code after the loop.
    handlers = min((entry.target for entry in guarded_ranges(bytecode)), default=len(code.co_code))
    loops = [loop for loop in jumps if offset in loop and loop.stop <= handlers]
    if not loops:
        return None
    start, stop = min(loop.start for loop in loops), max(loop.stop for loop in loops)
    lines = [line or 0 for line, *_ in code.co_positions()]
    first = min(filter(None, lines[start // 2 : stop // 2]))
    last = max(lines[start // 2 : stop // 2])
    following = min((line for line in lines[stop // 2 : handlers // 2] if line > last), default=sys.maxsize)
    return bytes(
        start <= index * 2 < stop or (index * 2 >= handlers and first <= line < following)
        for index, line in enumerate(lines)
    )


def _worker_returned(frame: FrameType, _: object) -> None:
    if isinstance(running_in(frame), Job):
        del core.running_by_frame[id(frame)]


def _worker_failed(frame: FrameType, error: BaseException) -> None:
    job = running_in(frame)
    if not isinstance(job, Job):
        return
    del core.running_by_frame[id(frame)]
    top = error.__traceback__
    if job.origin is not None and top is not None and was_doing(job, top.tb_lasti, top.tb_lineno):
        attach(error, job.origin, label=str(job.label))


def was_doing(job: Job, offset: int, line: int | None) -> bool:
    """At this place its worker was in the loop, and not asking for the next item."""
    return job._scope is not None and bool(job._scope[offset // 2]) and line != job.line


_ENDS = Hook(on_return=_worker_returned, on_raise=_worker_failed)
core.find_workers_with(_find_worker, deque)


def disarm() -> None:
    monitor.disarm(__name__)
