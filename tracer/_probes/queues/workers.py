"""Which frame works on an item that was taken from a queue. The core then keeps its job up to date."""

from __future__ import annotations

from collections import deque
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import CodeType, FrameType

from ..._blame.propagation import entries
from ..._blame.state import state_of
from ..._capture.core import core
from ..._capture.hook import NO_ARGUMENT, Hook
from ..._capture.origin import Origin
from ..._capture.running import running_in
from ..._compat import AWAIT, instruction_at
from ..._render.owners import ENGINE, PROGRAM, library_of
from ..._render.settings import in_force
from .. import monitor
from ..attach import attach
from .takes import AT_WORK, take_at
from .uses import has_moved_on

DOUBT = "The worker had taken this item last, but the line that failed may be about an earlier one, or none."

_NEAR_FRAMES = 16  # as in the cores
_SUSPENDS = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR


class Job(core.Running):
    """Lasts until its frame asks for the next item or ends. It runs only in the code that has the item."""

    __slots__ = ("is_a_batch", "is_a_token", "is_handed_on", "is_in_a_loop", "takes")

    def __init__(self, frames: list[FrameType], ledger: object, is_a_batch: bool) -> None:
        """`frames` lead from the one that takes to the worker."""
        *of_helpers, take = takes = [take_at(frame) for frame in frames]
        self.origin = self.within = None
        self.label = "a job from a queue"
        self.is_in_a_loop = bool(take.loop)
        self.is_a_batch = is_a_batch
        self.takes = {id(frame.f_code): each for frame, each in zip(frames, takes, strict=True)}
        receivers = [each for each in takes if not each.is_returned]
        self.is_a_token = bool(receivers) and receivers[0].is_dropped
        self.is_handed_on = not any(each.uses.hands_out_others for each in of_helpers)
        self._remark = "in a job queued here"
        self._pooled = self.is_in_a_loop  # an item without an origin is not the creator's either
        self._ledger = ledger
        self._scope = take.scope(is_a_batch)

    def works_at(self, code: CodeType, offset: int) -> bool:
        take = self.takes.get(id(code))
        return take is not None and offset in take.work

    def raised(self, error: BaseException) -> bool:
        """Did this error, which is on its way up the worker's stack, come from the work on the item?"""
        if self.origin is None or not self.is_in_a_loop or error.__traceback__ is None:
            return False
        places = self._places_of(error)
        is_in_scope = self._scope is not None and self._scope[places[0][1] // 2] == AT_WORK
        return is_in_scope and any(self.works_at(frame.f_code, offset) for frame, offset in places)

    def is_the_cause_of(self, error: BaseException) -> bool:
        """For an error that it `raised`: was the failing statement about its item, and no other?"""
        if self._was_put_back:
            return False  # it may be a resource
        owners = in_force().view.owners
        containers = {name for take in self.takes.values() for name in take.uses.containers}
        for frame, offset in reversed(self._places_of(error)):
            code = frame.f_code
            if self.works_at(code, offset):
                is_in_a_helper = code is not self._code
                return offset in self.takes[id(code)].uses.own and (is_in_a_helper or self.is_handed_on)
            if owners.of_file(code.co_filename) != PROGRAM:
                continue
            if has_moved_on(code, offset) or not containers.isdisjoint((*code.co_names, *code.co_freevars)):
                break
        return False

    def _places_of(self, error: BaseException) -> list[tuple[FrameType, int]]:
        """From the worker's frame to the one that raised."""
        places = [(entry.tb_frame, entry.tb_lasti) for entry in entries(error.__traceback__)]
        while places[0][0].f_code is not self._code and places[0][0].f_back is not None:
            caller = places[0][0].f_back
            places.insert(0, (caller, caller.f_lasti))
        return places


def _find_worker(getter: FrameType, ledger: object, has_origin: bool) -> None:
    """The core asks at each take that comes by other calls than the last one."""
    callers = _callers_of(getter)
    earlier = next((job for job in map(running_in, callers) if isinstance(job, Job)), None)
    if earlier is None and not has_origin:
        return
    frames = _up_to_the_worker(callers)
    if not frames or not isinstance(running_in(frames[-1]), Job | None):
        return
    is_a_batch = _is_a_batch(frames)
    if earlier is not None and _is_still_at_work(earlier, frames):
        if earlier._ledger is not ledger:
            return  # in the middle of a job, what it takes is a resource
        is_a_batch = True
    _arm(frames[-1].f_code, _ENDS)
    for helper in frames[:-1]:
        if take_at(helper).may_be_skipped:
            _arm(helper.f_code, _ASKS)
    frame = getter.f_back
    while frame is not None and frame.f_code.co_filename == getter.f_code.co_filename:
        _arm(frame.f_code, _GETS)
        frame = frame.f_back
    core.enter(Job(frames, ledger, is_a_batch), frames[-1])


def _is_a_batch(frames: list[FrameType]) -> bool:
    """Does the worker get anything but one item for each take?"""
    if take_at(frames[0]).takes_many or any(take_at(frame).is_grouped for frame in frames):
        return True
    for index, helper in enumerate(frames[:-1], start=1):
        take = take_at(helper)
        if take.fills_a_batch:
            return True
        is_a_generator = helper.f_code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR)
        if is_a_generator and (take.uses.hands_out_others or take_at(frames[index]).exhausts_a_generator):
            return True
    return False


def _arm(code: CodeType, hook: Hook) -> None:
    if hook not in monitor.hooks_on(code):
        monitor.arm(__name__, None, code, hook)


def _up_to_the_worker(callers: list[FrameType]) -> list[FrameType]:
    """The worker is the outermost of its frames that is in a loop. Empty if the take starts no job."""
    if not callers or any(frame.f_code.co_name in ("__enter__", "__aenter__") for frame in callers):
        return []  # what a `with` takes, it gives back
    frames = _frames_of_the_worker(callers)
    if any(take_at(frame).is_borrowed for frame in frames):
        return []
    for index in reversed(range(len(frames))):
        if take_at(frames[index]).loop:
            return frames[: index + 1]
    is_the_main_code = core.capture()._parent is None  # which goes on to other things
    return [] if is_the_main_code else frames


def _is_still_at_work(job: Job, frames: list[FrameType]) -> bool:
    """Do these frames take another item while they have that job's?"""
    if not job._item_id:
        return False
    if not job.is_in_a_loop and take_at(frames[-1]).loop:
        return False  # that take only prepared for this loop
    for frame in frames:
        if job.works_at(frame.f_code, frame.f_lasti):
            variable = take_at(frame).variable
            return variable is None or variable != job.takes[id(frame.f_code)].variable
    return False


def _callers_of(getter: FrameType) -> list[FrameType]:
    """Those of this thread, task or op that are no engine's, innermost first. Empty if an engine takes."""
    owners, queues_file = in_force().view.owners, getter.f_code.co_filename
    callers: list[FrameType] = []
    frame: FrameType | None = getter
    for _ in range(_NEAR_FRAMES * 8):
        if frame is None or any(hook.resumes != NO_ARGUMENT for hook in monitor.hooks_on(frame.f_code)):
            break
        filename = frame.f_code.co_filename
        if owners.of_file(filename) != ENGINE:
            callers.append(frame)
        elif not callers and filename != queues_file and frame.f_code.co_name != "wait_for":
            break
        if _is_a_root(frame):
            break
        frame = frame.f_back
    return callers


def _is_a_root(frame: FrameType) -> bool:
    if not isinstance(running_in(frame), Job | None):
        return True
    is_awaited = frame.f_back is not None and frame.f_back.f_code.co_flags & _SUSPENDS
    return bool(frame.f_code.co_flags & CO_COROUTINE) and not is_awaited


def _frames_of_the_worker(callers: list[FrameType]) -> list[FrameType]:
    """The innermost callers that have one owner. Empty if the taker serves a request: it is no worker."""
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


def _end_job(frame: FrameType, _: object) -> None:
    """The worker has asked for the next item. Until one comes, what it does is no job."""
    callers = [frame]
    while len(callers) < _NEAR_FRAMES and callers[-1].f_back is not None:
        callers.append(callers[-1].f_back)
    job = next((job for job in map(running_in, callers) if isinstance(job, Job)), None)
    if job is not None and not any(job.works_at(each.f_code, each.f_lasti) for each in callers):
        job.origin, job._item_id = None, 0


def _worker_returned(frame: FrameType, _: object) -> None:
    if isinstance(running_in(frame), Job):
        del core.running_by_frame[id(frame)]


def _worker_failed(frame: FrameType, error: BaseException) -> None:
    job = running_in(frame)
    if not isinstance(job, Job):
        return
    del core.running_by_frame[id(frame)]
    if job.origin is None or not job.raised(error) or in_force().view.owner(job.origin) == ENGINE:
        return
    if job.is_the_cause_of(error):
        attach(error, job.origin, label=str(job.label))
    elif not job.is_a_token and state_of(error) is None:
        worker = core.capture()._parent
        origins = {str(job.label): job.origin, "an earlier job": None}
        if worker is not None:
            origins["its worker"] = worker
        attach(error, origins.values(), label="a job or its worker", labels=origins, advice=DOUBT)


_ENDS = Hook(on_return=_worker_returned, on_raise=_worker_failed)
_GETS = Hook(on_raise=_end_job)
_ASKS = Hook(on_start=_end_job)
core.find_workers_with(_find_worker, deque)


def disarm() -> None:
    monitor.disarm(__name__)
    core.forget_queued_items()
