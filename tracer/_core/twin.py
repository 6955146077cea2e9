"""The capture core in Python. The C files in c/ do the same, faster, and pass the same tests."""

from __future__ import annotations

import sys
from _weakref import ref
from itertools import count
from types import CodeType, CoroutineType, FrameType, MemberDescriptorType, MethodDescriptorType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Self

    from .._origin import Origin, Step

    type Handler = Callable[[FrameType, Any], None] | None
    # Arguments are given by their index.
    type OnFailure = Callable[[Any, BaseException], None] | None
    type Spawns = tuple[int, str | None, OnFailure]  # argument, remark, handler
    type Resumes = tuple[int, str | None, str | None, bool]  # argument, remark, its attribute, pooled
    # What to do for one code object: the argument that it builds (or RESULT), a test that this op must
    # pass, an argument that must be None, the argument that it runs, its hand-offs, and three handlers.
    type Site = tuple[
        int | None,
        Callable[[object], bool] | None,
        int | None,
        int | None,
        Spawns | None,
        Resumes | None,
        Handler,
        Handler,
        Handler,
    ]

RESULT = -1
_SLOT = "__tracer_origin__"
_MOST_LINKS = 32
_RECENT = 256

activities: dict[int, Activity] = {}  # by id(frame)
_sites: dict[int, tuple[Site, ref[CodeType]]] = {}  # by id(code): equal code may be in different files
_weak_table: dict[int, tuple[Origin, ref[object]]] = {}  # by id(op): ops may be equal or unhashable
_tasks: dict[int, tuple[Origin | None, Spawns, ref[Any]]] = {}  # by the id of the coroutine's frame
_interned: dict[tuple[object, ...], ref[Origin]] = {}
_recent: list[Origin | None] = [None] * _RECENT
_snapshot_numbers = count()
_report_numbers = count(1)
_report_count = 0
_fetch: Callable[[], Origin | None] | None = None
_origin_type: type[Origin]
_on_fault: Callable[[Exception], None]
_on_homeless: Callable[[object], None]


class Snapshot:
    __slots__ = ("_links", "_parent", "_steps")
    _links: int
    _parent: Origin | None
    _steps: tuple[Step, ...]

    def __new__(cls, steps: tuple[Step, ...], parent: Origin | None = None, /) -> Self:
        self = super().__new__(cls)
        self._steps, self._parent = steps, parent
        self._links = 0 if parent is None else parent._links + 1
        return self

    def _own_steps(self) -> tuple[Step, ...]:
        return self._steps


class Activity:
    __slots__ = ("_code", "_frame_id", "_reports_before", "label", "origin", "within")
    origin: Origin | None
    label: str | None
    within: Origin | None
    _code: CodeType
    _frame_id: int
    _reports_before: int


def configure(
    origin_type: type[Origin], on_fault: Callable[[Exception], None], on_homeless: Callable[[object], None]
) -> None:
    global _origin_type, _on_fault, _on_homeless
    _origin_type, _on_fault, _on_homeless = origin_type, on_fault, on_homeless


def count_report() -> int:
    global _report_count
    _report_count = number = next(_report_numbers)
    return number


def reports_made() -> int:
    return _report_count


def fetch_with(function: Callable[[], Origin | None] | None) -> None:
    global _fetch
    _fetch = function


def capture() -> Origin:
    """The caller's stack as an Origin, traced or not."""
    return _capture_from(sys._getframe().f_back)


def _capture_from(frame: FrameType | None) -> Origin:
    if (fetch := _fetch) and (fetched := fetch()):
        return fetched
    pairs = []
    while frame is not None:
        pairs.append((frame.f_code, frame.f_lasti))
        if activities and (parent := _origin_run_by(frame)):
            return _snapshot(pairs, parent)
        if _tasks and (task := _task_run_by(frame)) and task[0]:
            return _snapshot(pairs, task[0], task[1][1])
        if (entry := _sites.get(id(frame.f_code))) and (resumes := entry[0][5]):
            index, remark, attribute, pooled = resumes
            op = _argument(frame, index, starting=True)
            parent = origin_of(op if op is None or attribute is None else getattr(op, attribute))
            if pooled and (parent is None or _snapshot(pairs)._serves_many()):
                break
            if parent is not None:
                return _snapshot(pairs, parent, remark)
        frame = frame.f_back
    return _snapshot(pairs)


def _snapshot(
    pairs: list[tuple[CodeType, int]], parent: Origin | None = None, remark: str | None = None
) -> Origin:
    if parent is not None and parent._links >= _MOST_LINKS:
        parent = parent._abridged()
    key = (id(parent), remark, *[id(code) + offset for code, offset in pairs])
    known = _interned.get(key)
    origin = known() if known else None
    if origin is None:
        origin = _origin_type((*filter(None, [remark]), *reversed(pairs)), parent)
        _interned[key] = _weak_entry(origin, _interned, key)
        _recent[next(_snapshot_numbers) % _RECENT] = origin
    return origin


def _origin_run_by(frame: FrameType) -> Origin | None:
    activity = activities.get(id(frame))
    # A generator can be closed without an event, and its address then goes to another frame.
    if activity is None or activity._code is not frame.f_code or not isinstance(activity.origin, Snapshot):
        return None
    return activity.origin if activity.within is None else activity.origin.continuing(activity.within)


def _task_run_by(frame: FrameType) -> tuple[Origin | None, Spawns, ref[Any]] | None:
    task = _tasks.get(id(frame))
    return task if task and getattr(task[2](), "cr_frame", None) is frame else None


def _record_task(coroutine: object, top: FrameType | None, spawns: Spawns) -> None:
    if type(coroutine) is CoroutineType and (frame := coroutine.cr_frame) and not _task_run_by(frame):
        origin = None if spawns[1] is None else _capture_from(top)
        _tasks[id(frame)] = origin, spawns, _weak_entry(coroutine, _tasks, id(frame))
        if origin is not None:
            _weak_table[id(coroutine)] = origin, _weak_entry(coroutine, _weak_table, id(coroutine))


def _weak_entry(target: Any, table: dict[Any, Any], key: object) -> ref[Any]:
    return ref(target, lambda _: table.pop(key, None))


def origin_of(op: object, /) -> Origin | None:
    """The Origin of an op, or None."""
    # Asking the type first keeps a proxy's __getattr__ from building an op of its own.
    held = _held_by(op) if hasattr(type(op), _SLOT) else None
    if isinstance(held, _origin_type):
        return held
    entry = _weak_table.get(id(op))
    if entry is None and type(getter := getattr(type(op), "get_coro", None)) is MethodDescriptorType:
        entry = _weak_table.get(id(getter(op)))  # an asyncio task has the origin of its coroutine
    return entry[0] if entry else None


def _held_by(op: object) -> object:
    try:
        return object.__getattribute__(op, _SLOT)
    except AttributeError:
        return None


def _record_origin(op: object, top: FrameType | None, rebuilt: bool) -> None:
    if op is None or op is NotImplemented:
        return
    slot = getattr(type(op), _SLOT, None)
    if isinstance(slot, MemberDescriptorType):
        if _held_by(op) is None:
            slot.__set__(op, _capture_from(top))
    elif not type(op).__weakrefoffset__:
        _on_homeless(op)
    elif rebuilt or id(op) not in _weak_table:
        _weak_table[id(op)] = _capture_from(top), _weak_entry(op, _weak_table, id(op))


def watch(code: CodeType, site: Site | None) -> None:
    if site is None:
        _sites.pop(id(code), None)
    else:
        _sites[id(code)] = site, _weak_entry(code, _sites, id(code))


def _argument(frame: FrameType, index: int, starting: bool) -> object:
    code = frame.f_code
    if sys.version_info >= (3, 13):
        return frame.f_locals.get(code.co_varnames[index])
    # On 3.12, f_locals refills the very dict that locals() gave to the function, which may have kept it.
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


def _callback(event: int) -> Callable[..., None]:
    def dispatch(code: CodeType, offset: int, value: Any = None) -> None:
        if id(code) not in sites and not (event == unwind and code.co_flags & 0x80):  # CO_COROUTINE
            return
        try:
            frame = sys._getframe(1)
            if frame.f_code is code and (entry := sites.get(id(code))):
                _act(event, entry[0], frame, value)
            if event == unwind and (task := _task_run_by(frame)) and task[0] and (on_failure := task[1][2]):
                on_failure(task[2](), value)
        except RecursionError:
            pass  # only C can call a probe in the program's deepest frames
        except Exception as error:
            _on_fault(error)

    sites, unwind = _sites, _UNWIND  # events still come while the interpreter clears module globals
    return dispatch


def _act(event: int, site: Site, frame: FrameType, value: object) -> None:
    builds, only, unless, runs, spawns = site[:5]
    if event == _START and spawns is not None:
        _record_task(_argument(frame, spawns[0], starting=True), frame.f_back, spawns)
    if event == _START and runs is not None:
        op = _argument(frame, runs, starting=True)
        activity = Activity()
        activity.origin, activity.within, activity._code = origin_of(op), None, frame.f_code
        activity.label = None if op is None else type(op).__name__
        activity._reports_before = _report_count
        activities[id(frame)] = activity
    if (
        event == _RETURN
        and builds is not None
        and (unless is None or _argument(frame, unless, False) is None)
    ):
        op = value if builds == RESULT else _argument(frame, builds, starting=False)
        if only is None or only(op):
            top = frame.f_back if builds == RESULT else _caller_of_constructor(frame, op)
            _record_origin(op, top, rebuilt=builds != RESULT)
    try:
        if handler := site[6:][event]:
            handler(frame, value)
    finally:
        if event != _START and runs is not None:
            activities.pop(id(frame), None)


_START, _RETURN, _UNWIND = range(3)
on_start, on_return, on_unwind = map(_callback, (_START, _RETURN, _UNWIND))
