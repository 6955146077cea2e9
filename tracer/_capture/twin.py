"""The capture core in Python. The files in c/ do the same, faster, and pass the same tests."""

from __future__ import annotations

import sys
from itertools import count
from types import CodeType, CoroutineType, FrameType, MemberDescriptorType, MethodDescriptorType

from .._compat import CO_COROUTINE, LOCALS_ARE_A_PROXY, deque, ref
from .tables import WeakTable, evicting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Self

    from .hook import Handler, Hook, OnFailure
    from .origin import Entry, Memo, Origin

_NO_ARGUMENT, _RESULT = -2, -1
_SLOT = "__tracer_origin__"
_MISSING = object()
_MOST_LINKS = 32
_MOST_QUEUED_LINKS = 16
_NEAR_FRAMES = 16
_REFUSALS = 13
_ITEMS_PER_PUT = 16
_OUTSIDE, _AT_WORK = 0, 1
_PIECE = 8
_RECENT = 256

_on_fault: Callable[[Exception], None]
_on_unfit_op: Callable[[object], None]


def configure(on_fault: Callable[[Exception], None], on_unfit_op: Callable[[object], None]) -> None:
    global _on_fault, _on_unfit_op
    _on_fault, _on_unfit_op = on_fault, on_unfit_op


# Origins: origin.c


class Call:
    __slots__ = ("code", "offset")

    def __init__(self, code: CodeType, offset: int) -> None:
        self.code = code
        self.offset = offset


class Snapshot:
    """A stack is known by its innermost piece. `_before` leads to the others, which stacks share."""

    __slots__ = ("__weakref__", "_before", "_links", "_memo", "_parent", "_piece", "_pooled")
    _before: Snapshot | None
    _links: int
    _memo: Memo | None
    _parent: Origin | None
    _piece: tuple[Entry, ...]
    _pooled: bool

    def __new__(cls, entries: tuple[Entry, ...], parent: Origin | None = None, /) -> Self:
        self = object.__new__(cls)
        self._piece, self._parent = entries, parent
        self._links = 0 if parent is None else parent._links + 1
        self._before = self._memo = None
        self._pooled = False
        return self

    def _own_entries(self) -> tuple[Entry, ...]:
        pieces = [self]
        while pieces[-1]._before is not None:
            pieces.append(pieces[-1]._before)
        return tuple(entry for piece in reversed(pieces) for entry in piece._piece)


_interned: dict[tuple[object, ...], ref[Snapshot]] = {}
_recent: list[Snapshot | None] = [None] * _RECENT
_snapshot_numbers = count()


def _intern_stack(frames: list[FrameType], running: Running) -> Any:
    """`frames` are outermost first."""
    piece: Snapshot | None = None
    is_new = False
    for start in range(0, len(frames) or 1, _PIECE):
        own = frames[start : start + _PIECE]
        positions = [id(frame.f_code) + frame.f_lasti for frame in own]
        key = (id(piece), id(running.origin), running._remark, running._pooled, *positions)
        known = _interned.get(key)
        before, piece = piece, known() if known else None
        if piece is None:
            is_new = True
            remarks = [running._remark] if running._remark and before is None else []
            piece = Snapshot((*remarks, *(Call(each.f_code, each.f_lasti) for each in own)), running.origin)
            piece._before, piece._pooled = before, running._pooled
            _interned[key] = evicting(piece, _interned, key)
    if is_new:
        _recent[next(_snapshot_numbers) % _RECENT] = piece
    return piece


# Sites: sites.c


class HookFields:
    builds: int
    unless: int
    runs: int
    spawns: int
    resumes: int
    when: int
    test: Any
    puts: bool
    takes: bool
    newest_first: bool
    pooled: bool
    calls_handlers: bool
    only: Callable[[object], bool] | None
    attribute: str | None
    remark: str | None
    on_start: Handler | None
    on_return: Handler | None
    on_raise: Handler | None
    on_failure: OnFailure | None


_sites: dict[int, tuple[Hook, ...]] = {}  # by id(code): equal code may be in different files
_watched: WeakTable[ref[CodeType]] = WeakTable()


def watch(code: CodeType, site: tuple[Hook, ...]) -> None:
    _watched[code] = evicting(code, _sites, id(code))
    _sites[id(code)] = site


# Which op a frame runs: running.c


class Running:
    origin: Origin | None
    label: str | None
    within: Origin | None
    _remark: str | None = None
    _pooled = False
    _ledger: object = None
    _item_id = 0
    _path = 0
    _scope: bytes | None = None
    _code: CodeType
    _frame_id: int
    _reports_before: int


running_by_frame: dict[int, Running] = {}  # by id(frame)
_report_numbers = count(1)
_report_count = 0


def count_report() -> int:
    global _report_count
    _report_count = number = next(_report_numbers)
    return number


def enter(running: Running, frame: FrameType) -> None:
    running._code, running._frame_id = frame.f_code, id(frame)
    running._reports_before = _report_count
    running_by_frame[id(frame)] = running


def _running(origin: Origin | None, remark: str | None = None, pooled: bool = False) -> Running:
    running = Running()
    running.origin, running.within, running._remark, running._pooled = origin, None, remark, pooled
    return running


_NOTHING = _running(None)


def _entered_by(frame: FrameType) -> Running | None:
    entered = running_by_frame.get(id(frame))
    # A generator can be closed without an event, and its address then goes to another frame.
    return entered if entered and entered._code is frame.f_code else None


def _running_in(frame: FrameType, site: tuple[Hook, ...]) -> Running | None:
    entered = _entered_by(frame)
    place = _AT_WORK
    if entered and entered._scope is not None:
        place = entered._scope[frame.f_lasti // 2]
    if entered and place != _OUTSIDE:
        if place == _AT_WORK and isinstance(entered.origin, Snapshot):
            return _running(entered.origin.continuing(entered.within), entered._remark)
        if entered._pooled:
            return _NOTHING
    for hook in site:
        if hook.resumes != _NO_ARGUMENT:
            origin = _origin_of_job(frame, hook)
            if origin is not None:
                return _running(origin, hook.remark, hook.pooled)
            if hook.pooled:
                return _NOTHING  # a forked worker still has the frames of whoever started it
    task = _task_run_by(frame)
    if task and task.spawner.remark is not None:
        return _running(_origins.get(task.coroutine()), task.spawner.remark, task.spawner.pooled)
    if task is None and frame.f_back is not None and _is_under_a_compiled_loop(frame, frame.f_back):
        return _running(capture_at(frame.f_back), "in a task whose creator was not seen")
    return None


def _is_under_a_compiled_loop(frame: FrameType, caller: FrameType) -> bool:
    site = _sites.get(id(caller.f_code), ()) if frame.f_code.co_flags & CO_COROUTINE else ()
    return any(hook.spawns != _NO_ARGUMENT and hook.remark is None for hook in site)


def _origin_of_job(frame: FrameType, hook: Hook) -> Origin | None:
    """The program may have called capture(), so only its own exceptions come out."""
    try:
        op = _argument(frame, hook.resumes, starting=True)
        if op is not None and hook.attribute is not None:
            op = getattr(op, hook.attribute, None)  # a worker may have no job yet
        return stored_origin(op)
    except RecursionError:
        raise  # as in a callback, it is no fault of the adapter
    except Exception as error:
        _on_fault(error)
        return None


# The walk: capture.c

_fetch: Callable[[], Origin | None] | None = None
_find_base: Callable[[], Origin | None] | None = None


def find_bases_with(function: Callable[[], Origin | None] | None) -> None:
    global _find_base
    _find_base = function


def fetch_with(function: Callable[[], Origin | None] | None) -> None:
    global _fetch
    _fetch = function


def capture() -> Origin:
    """The caller's stack as an Origin, traced or not."""
    return _capture_from(sys._getframe().f_back)


def _capture_from(frame: FrameType | None) -> Origin:
    fetch = _fetch
    origin = fetch() if fetch else None
    if origin is not None:
        return origin
    return _capture_stack(frame, _find_base)


def capture_at(frame: FrameType) -> Origin:
    return _capture_stack(frame, None)


def _capture_stack(frame: FrameType | None, find_base: Callable[[], Origin | None] | None) -> Origin:
    frames: list[FrameType] = []
    running = None
    while frame is not None and running is None:
        frames.append(frame)
        site = _sites.get(id(frame.f_code), ())
        if site or id(frame) in running_by_frame or frame.f_code.co_flags & CO_COROUTINE:
            running = _running_in(frame, site)
            if running is None and any(hook.calls_handlers for hook in site):
                frames.clear()  # those were an adapter's own
        frame = frame.f_back
    if running is None and find_base is not None:
        running = _running(find_base())
    if running and running.origin and running.origin._links >= _MOST_LINKS:
        running.origin = running.origin._abridged()
    interned: Origin = _intern_stack(frames[::-1], running or _NOTHING)
    return interned


# Where an op keeps its origin: store.c


class _Task:
    def __init__(self, coroutine: Any, spawner: Hook) -> None:
        self.coroutine = evicting(coroutine, _tasks, id(coroutine.cr_frame))
        self.spawner = spawner
        self.on_failure: list[OnFailure] = []


_origins: WeakTable[Origin | None] = WeakTable()
_tasks: dict[int, _Task] = {}  # by the id of the coroutine's frame


def stored_origin(op: object, /) -> Origin | None:
    origin = _origins.get(op)
    if origin is not None:
        return origin
    # Asking the type first keeps a proxy's __getattr__ from building an op of its own.
    if _type_lookup(op, _SLOT) is not _MISSING:
        held: Any = _held_by(op)
        if isinstance(held, Snapshot):
            return held  # type: ignore[return-value]
    getter = _type_lookup(op, "get_coro")
    if op not in _origins and type(getter) is MethodDescriptorType:
        return _origins.get(getter(op))  # an asyncio task has the origin of its coroutine
    return None


def set_origin(op: object, origin: Origin | None, /) -> None:
    """Gives an op this Origin, or takes its origin away with None."""
    if origin is not None and not isinstance(origin, Snapshot):
        raise TypeError("set_origin() takes an op, and an Origin or None")
    slot = _type_lookup(op, _SLOT)
    if isinstance(slot, MemberDescriptorType):
        slot.__set__(op, origin)
    elif type(op).__weakrefoffset__:
        _origins[op] = origin
    else:
        _on_unfit_op(op)


def _type_lookup(op: object, name: str) -> object:
    """Unlike `getattr`, it runs no `__getattr__` of a metaclass."""
    if type(type(op)) is type:
        return getattr(type(op), name, _MISSING)  # which is quicker
    for base in type(op).__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return _MISSING


def _held_by(op: object) -> object:
    try:
        return object.__getattribute__(op, _SLOT)
    except AttributeError:
        return None


def _record_origin(op: object, top: FrameType | None, rebuilt: bool) -> None:
    if op is None or op is NotImplemented:
        return
    if isinstance(_type_lookup(op, _SLOT), MemberDescriptorType):
        keeps_its_origin = _held_by(op) is not None
    else:
        keeps_its_origin = op in _origins and not rebuilt
    if not keeps_its_origin:
        set_origin(op, _capture_from(top))


def _record_task(coroutine: object, top: FrameType | None, spawner: Hook) -> None:
    getter = _type_lookup(coroutine, "get_coro")
    if type(getter) is MethodDescriptorType and spawner.remark is not None:
        coroutine = getter(coroutine)
    if type(coroutine) is not CoroutineType or coroutine.cr_frame is None:
        return
    task = _task_run_by(coroutine.cr_frame)
    if task is None:
        task = _tasks[id(coroutine.cr_frame)] = _Task(coroutine, spawner)
        _origins[coroutine] = None if spawner.remark is None else _capture_from(top)
    if spawner.on_failure and task.spawner.remark is not None and spawner.on_failure not in task.on_failure:
        task.on_failure.append(spawner.on_failure)


def _task_run_by(frame: FrameType) -> _Task | None:
    task = _tasks.get(id(frame))
    return task if task and getattr(task.coroutine(), "cr_frame", None) is frame else None


# The items of queues: queues.c


class _Ledger:
    def __init__(self) -> None:
        self.origins: dict[int, Any] = {}  # by id(item), a deque of origins
        self.count = 0
        self.puts_to_skip = 0
        self.refused = [0] * _REFUSALS

    def enter(self, item: object, origin: Origin | None) -> None:
        self.origins.setdefault(id(item), deque()).append(origin)
        self.count += 1

    def remove(self, item: object, newest_first: bool) -> Origin | None:
        origins = self.origins.get(id(item))
        if origins is None:
            return None
        if len(origins) == 1:
            del self.origins[id(item)]
        self.count -= 1
        origin: Origin | None = origins.pop() if newest_first else origins.popleft()
        return origin

    def clear(self) -> None:
        self.origins.clear()
        self.count = 0


_ledgers: WeakTable[_Ledger] = WeakTable()
_find_worker: Callable[[FrameType, object, bool], None]


def find_workers_with(function: Callable[[FrameType, object, bool], None], deque_type: type) -> None:
    global _find_worker
    _find_worker = function


def forget_queued_items() -> None:
    global _ledgers
    _ledgers = WeakTable()


def _open_ledger(hook: Hook, frame: FrameType, starting: bool) -> tuple[_Ledger, Any]:
    queue = _argument(frame, 0, starting)
    ledger = _ledgers.get(queue)
    if ledger is None:
        ledger = _ledgers[queue] = _Ledger()
    return ledger, getattr(queue, str(hook.attribute))


def _job_from(ledger: _Ledger, frame: FrameType | None) -> tuple[Running | None, int]:
    path = 0
    for _ in range(_NEAR_FRAMES):
        if frame is None:
            break
        path = hash((path, id(frame.f_code), frame.f_lasti))
        job = _entered_by(frame)
        if job and job._ledger is ledger:
            return job, path
        frame = frame.f_back
    return None, path


def _put_item(hook: Hook, frame: FrameType) -> None:
    ledger, items = _open_ledger(hook, frame, starting=True)
    item = _argument(frame, 1, starting=True)
    may_start_over = ledger.puts_to_skip == 0
    ledger.puts_to_skip = max(ledger.puts_to_skip - 1, 0)
    if len(items) != ledger.count:
        ledger.clear()
        if not may_start_over:
            return
        ledger.puts_to_skip = len(items) // _ITEMS_PER_PUT
        for unseen in list(items):
            ledger.enter(unseen, None)
    job, _ = _job_from(ledger, frame)
    origin = None if job and job._item_id == id(item) else _capture_from(frame.f_back)
    if origin is not None and origin._links >= _MOST_QUEUED_LINKS:
        origin = origin._on_its_own()
    ledger.enter(item, origin)


def _take_item(hook: Hook, frame: FrameType, item: object) -> None:
    ledger, items = _open_ledger(hook, frame, starting=False)
    if len(items) + 1 != ledger.count:
        ledger.clear()
    origin = ledger.remove(item, hook.newest_first)
    job, path = _job_from(ledger, frame)
    question = path + (origin is not None)
    is_settled = job._path == path if job else ledger.refused[question % _REFUSALS] == question
    if not is_settled:
        _find_worker(frame, ledger, origin is not None)
        job, path = _job_from(ledger, frame)
        if job is None:
            ledger.refused[question % _REFUSALS] = question
    if job is not None:
        job.origin, job._item_id, job._path = origin, id(item), path


# The callbacks: events.c


def _argument(frame: FrameType, index: int, starting: bool) -> object:
    code = frame.f_code
    if LOCALS_ARE_A_PROXY:
        return frame.f_locals.get(code.co_varnames[index])
    # Here f_locals refills the very dict that locals() gave to the function, which may have kept it.
    if not starting and ("locals" in code.co_names or "vars" in code.co_names):
        return None
    variables = frame.f_locals
    argument = variables.get(code.co_varnames[index])
    if starting:
        variables.clear()  # or it would keep the arguments alive until the call ends
    return argument


def _caller_of_constructor(frame: FrameType, op: object) -> FrameType | None:
    """An op is built where its class is called, so the __init__ of each subclass is left out."""
    outer = frame.f_back
    while outer and outer.f_code.co_name == frame.f_code.co_name and outer.f_code.co_argcount:
        if _argument(outer, 0, starting=False) is not op:
            break
        outer = outer.f_back
    return outer


def _build(hook: Hook, frame: FrameType, result: object) -> None:
    if hook.unless != _NO_ARGUMENT and _argument(frame, hook.unless, starting=False) is not None:
        return
    is_result = hook.builds == _RESULT
    op = result if is_result else _argument(frame, hook.builds, starting=False)
    if hook.only is None or hook.only(op):
        top = frame.f_back if is_result else _caller_of_constructor(frame, op)
        _record_origin(op, top, rebuilt=not is_result)


def _passes_test(hook: Hook, frame: FrameType) -> bool:
    if hook.when == _NO_ARGUMENT:
        return True
    subject = _argument(frame, hook.when, starting=False)
    if type(subject) is tuple:
        subject = subject[0] if subject else None
    return issubclass(type(subject), hook.test.__objclass__) and hook.test(subject) is True


def _started(site: tuple[Hook, ...], frame: FrameType, value: None) -> None:
    origin = None
    for hook in site:
        # Of the arguments that several marks say the frame runs, the first with an origin counts.
        if hook.runs != _NO_ARGUMENT and origin is None:
            op = _argument(frame, hook.runs, starting=True)
            origin = stored_origin(op)
            running = _running(origin)
            running.label = None if op is None else type(op).__name__
            enter(running, frame)
        if hook.spawns != _NO_ARGUMENT:
            _record_task(_argument(frame, hook.spawns, starting=True), frame.f_back, hook)
        if hook.puts:
            _put_item(hook, frame)
    for hook in site:
        if hook.on_start and _passes_test(hook, frame):
            hook.on_start(frame, value)


def _yielded(site: tuple[Hook, ...], frame: FrameType, result: object) -> None:
    for hook in site:
        if hook.builds == _RESULT:
            _build(hook, frame, result)


def _returned(site: tuple[Hook, ...], frame: FrameType, result: object) -> None:
    try:
        for hook in site:
            if hook.builds != _NO_ARGUMENT:
                _build(hook, frame, result)
            if hook.takes:
                _take_item(hook, frame, result)
        for hook in site:
            if hook.on_return and _passes_test(hook, frame):
                hook.on_return(frame, result)
    finally:
        _end_running(site, frame)


def _unwound(site: tuple[Hook, ...], frame: FrameType, error: BaseException) -> None:
    try:
        for hook in site:
            if hook.on_raise and _passes_test(hook, frame):
                hook.on_raise(frame, error)
    finally:
        _end_running(site, frame)
    task = _task_run_by(frame)
    if task:
        for on_failure in task.on_failure:
            on_failure(task.coroutine(), error)


def _end_running(site: tuple[Hook, ...], frame: FrameType) -> None:
    if any(hook.runs != _NO_ARGUMENT for hook in site):
        running_by_frame.pop(id(frame), None)


def _callback(act: Callable[[tuple[Hook, ...], FrameType, Any], None], flags: int = 0) -> Callable[..., None]:
    """It acts in code that has a site, or one of these flags."""
    sites = _sites  # events still come while the interpreter clears module globals

    def dispatch(code: CodeType, offset: int, value: Any = None) -> None:
        if id(code) not in sites and not code.co_flags & flags:
            return
        try:
            frame = sys._getframe(1)
            if frame.f_code is code:
                act(sites.get(id(code), ()), frame, value)
        except RecursionError:
            pass  # only C can call a probe in the program's deepest frames
        except Exception as error:
            _on_fault(error)

    return dispatch


on_start = _callback(_started)
on_yield = _callback(_yielded)
on_return = _callback(_returned)
on_unwind = _callback(_unwound, CO_COROUTINE)
