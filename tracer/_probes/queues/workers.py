"""Which frame an item goes to when it is taken from a queue, and the report on an error that leaves it.

The worker is the outermost function of its thread or task. So it makes no difference whether it takes
the item itself, or through a helper, a generator or `wait_for`.
"""

from __future__ import annotations

from collections import deque
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import CodeType, FrameType
from typing import Protocol

from ..._blame.state import state_of
from ..._capture.core import core
from ..._capture.hook import NO_ARGUMENT, Hook
from ..._capture.job import AN_ENGINE, REMARK, Job, Put, functions_in
from ..._capture.origin import Origin
from ..._capture.running import entered_by, innermost_running
from ..._compat import AWAIT, instruction_at
from ..._render.owners import ENGINE, PROGRAM, library_of
from ..._render.settings import in_force
from .. import monitor
from ..attach import attach

_MOST_FRAMES = 128
_MOST_LINKS = 16  # work that queues more work would make a chain without end
_MOST_HELPERS = 10  # the cores look for a job in 16 frames, and some of those are the queue's
_GENERATES = CO_GENERATOR | CO_ASYNC_GENERATOR
_WRAPPERS = ("wait_for", "__anext__")  # functions of engines that only pass the item on to their caller


class Ledger(Protocol):
    # The id of the outermost function's code, for each thread or task that has taken from the queue.
    # None stands for all takers that were no workers, such as a request's handler or a `with` statement.
    takers: set[int | None]


def put_by(sender: FrameType, ledger: Ledger, item_id: int) -> Put:
    """For a ledger outside the core. It follows the rules of `origin_of_put` in queues.c."""
    origin = core.capture_at(sender)
    if origin._links >= _MOST_LINKS:
        origin = origin._on_its_own()
    job = innermost_running(sender)
    if isinstance(job, Job) and job._ledger is ledger and job._item_id == item_id:
        return job.give_back(origin)
    return origin


def give_to_worker(getter: FrameType, ledger: Ledger, put: Put, item_id: int) -> bool | None:
    """`getter` is the queue's method.

    Returns None if no worker took the item, or else whether the core may handle the next such take by itself.
    """
    method = _outermost_method(getter)
    if _drops_the_item(method):
        return None
    callers = _callers_of(method)
    if not callers:
        _taken_by_an_engine(ledger)
        return None
    creator = core.capture()._parent
    frames = _frames_of_one_owner(callers)
    worker = _find_worker(frames, callers, creator)
    job = None if worker is None else entered_by(worker)
    if worker is None or not isinstance(job, Job | None):
        ledger.takers.add(None)
        return None
    if job is not None and job._ledger is ledger:
        return job.take_again(put, item_id)

    # Main code that takes one item is no worker: all the rest of the program would continue that put.
    continues = job is not None or creator is not None
    function = id(frames[-1].f_code)
    if put and _may_be_returned(put, ledger, frames, job, is_main_code=creator is None):
        # Whoever returned a connection is no caller of its next user, and only a second take shows that this
        # is a worker. Until then an error shows no more than a line of its own function, such as a retry.
        continues = False
        if function not in functions_in(put._own_entries()):
            put = False
        elif put._parent is not None:
            put = put._on_its_own()
    ledger.takers.add(function)
    if job is None and put is None:
        return None
    if job is None:
        job = Job()
        _arm(worker.f_code, _WORKS)
        core.enter(job, worker)
    job.queues_file = getter.f_code.co_filename
    _arm(method.f_code, _TAKES)
    job.take_first(ledger, put, item_id, continues)
    return False


def _taken_by_an_engine(ledger: Ledger) -> None:
    """The item may go on to any worker of this queue, as from `to_thread(queue.get)`."""
    has_workers = bool(ledger.takers)
    ledger.takers.add(AN_ENGINE)
    if has_workers:
        for job in core.running_by_frame.copy().values():
            if isinstance(job, Job):
                job.allow_for_unseen_takes()


def _may_be_returned(
    put: Origin, ledger: Ledger, frames: list[FrameType], job: Job | None, is_main_code: bool
) -> bool:
    """True if the item may have been put by one who takes from this queue, or by work that they started."""
    own = put._own_entries()
    # All work was started by the main code, so that says nothing when the main code is the taker.
    functions = functions_in(own if is_main_code else put._entries())
    if None in ledger.takers or not ledger.takers.isdisjoint(functions):
        return True
    if job is None and own[:1] == (REMARK,):
        return False  # the stages of a pipeline may all run one function
    # A pool that grows on demand gets its first connection from a function that has not taken one yet.
    return not {id(frames[0].f_code), id(frames[-1].f_code)}.isdisjoint(functions_in(own))


def _outermost_method(getter: FrameType) -> FrameType:
    """Of the queue's methods that led to this one, as `get` leads to `get_nowait` and `_get`."""
    method = getter
    while method.f_back and method.f_back.f_code.co_filename == getter.f_code.co_filename:
        method = method.f_back
    return method


def _drops_the_item(method: FrameType) -> bool:
    """`shutdown` empties a standard queue through the method that takes an item."""
    code = method.f_code
    return code.co_name == "shutdown" and in_force().view.owners.of_file(code.co_filename) == ENGINE


def _callers_of(method: FrameType) -> list[FrameType]:
    """The frames of this thread, task or op that are no engine's, innermost first.

    Empty if an engine takes the item for itself, as `asyncio.as_completed` does.
    """
    owners = in_force().view.owners
    callers: list[FrameType] = []
    frame = method
    for _ in range(_MOST_FRAMES):
        if frame.f_back is None or _is_outermost(frame):
            break
        frame = frame.f_back
        if any(hook.resumes != NO_ARGUMENT for hook in monitor.hooks_on(frame.f_code)):
            break
        owner = owners.of_file(frame.f_code.co_filename)
        if not callers and owner != PROGRAM and frame.f_code.co_name in _WRAPPERS:
            continue
        if owner != ENGINE:
            callers.append(frame)
        elif not callers:
            break
    return callers


def _is_outermost(frame: FrameType) -> bool:
    """True for the frame of a marked op, and for the coroutine of a task."""
    if not isinstance(entered_by(frame), Job | None):
        return True
    if not frame.f_code.co_flags & CO_COROUTINE or frame.f_back is None:
        return False
    caller = frame.f_back.f_code
    if caller.co_flags & CO_GENERATOR:
        return caller.co_name != "__await__"  # Trio runs its tasks from a generator
    return not caller.co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR)


def _frames_of_one_owner(callers: list[FrameType]) -> list[FrameType]:
    """The innermost callers, as far as they belong to the program or to one library."""
    owner = _owners_name(callers[0])
    for index, frame in enumerate(callers):
        if _owners_name(frame) != owner:
            return callers[:index]
    return callers


def _find_worker(
    frames: list[FrameType], callers: list[FrameType], creator: Origin | None
) -> FrameType | None:
    """The outermost of `frames`, unless they serve a request or a call of the program."""
    if any(frame.f_code.co_name in ("__enter__", "__aenter__") for frame in callers):
        return None  # what a `with` statement takes is a resource
    for frame in frames:
        if entered_by(frame) is not None:
            return frame
    if _owners_name(frames[0]) != PROGRAM:
        if PROGRAM in map(_owners_name, callers):
            return None  # a library uses a queue within one call
    else:
        if len(frames) < len(callers) and not _was_started_by_the_program(creator):
            return None  # a framework called this handler
        if creator is not None and in_force().view.owner(creator) == ENGINE:
            return None
        if creator is None:
            # The main code outlives any job, so this one ends with the function that took it.
            frames = frames[: 2 if frames[0].f_code.co_flags & _GENERATES else 1]
    if creator is not None and not isinstance(core.capture()._own_entries()[0], str):
        # The stack of a thread or task begins with a remark. This one runs an engine's op, whose own
        # origin says more than a put.
        return None
    return frames[:_MOST_HELPERS][-1]


def _owners_name(frame: FrameType) -> str:
    filename = frame.f_code.co_filename
    return PROGRAM if in_force().view.owners.of_file(filename) == PROGRAM else library_of(filename)


def _was_started_by_the_program(origin: Origin | None) -> bool:
    """A program that awaits a library, as a middleware does, has not asked for the tasks that it starts."""
    call = None if origin is None else in_force().view.programs_call(origin)
    return call is not None and instruction_at(call.code, call.offset) != AWAIT


def _arm(code: CodeType, hook: Hook) -> None:
    if hook not in monitor.hooks_on(code):
        monitor.arm(__name__, None, code, hook)


def _take_failed(frame: FrameType, _: BaseException) -> None:
    """The worker asked for the next item and got none. What it does until one comes is no job."""
    job = innermost_running(frame)
    if isinstance(job, Job) and job.queues_file == frame.f_code.co_filename:
        job.end()


def _worker_returned(frame: FrameType, _: object) -> None:
    if isinstance(entered_by(frame), Job):
        del core.running_by_frame[id(frame)]


def _worker_failed(frame: FrameType, error: BaseException) -> None:
    job = entered_by(frame)
    if not isinstance(job, Job):
        return
    del core.running_by_frame[id(frame)]
    put = job.last_put
    # An error that has a report already is the failure of an op that the worker ran, which says more.
    if put is not None and state_of(error) is None and in_force().view.owner(put) != ENGINE:
        # An empty list of origins, unlike None, makes this the report on an op. So it takes the place of
        # the report on the worker's thread or task, and does not join it.
        attach(error, (), label=f"the worker {frame.f_code.co_name}", related={job.heading: put})


_WORKS = Hook(on_return=_worker_returned, on_raise=_worker_failed)
_TAKES = Hook(on_raise=_take_failed)
core.find_workers_with(give_to_worker, deque)


def disarm() -> None:
    monitor.disarm(__name__)
    core.forget_queued_items()
