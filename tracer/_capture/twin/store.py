"""Where an op keeps its origin."""

from __future__ import annotations

from collections.abc import Callable
from types import CoroutineType, FrameType, MemberDescriptorType, MethodDescriptorType
from typing import TYPE_CHECKING, Any

from ..tables import WeakTable, evicting
from . import faults
from .origin import Snapshot

if TYPE_CHECKING:
    from ..hook import Hook, OnFailure
    from ..origin import Origin


_SLOT = "__tracer_origin__"
_MISSING = object()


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
        faults.on_unfit_op(op)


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


def has_origin(op: object, rebuilt: bool) -> bool:
    """Whether a probe must leave this op's origin alone."""
    if isinstance(_type_lookup(op, _SLOT), MemberDescriptorType):
        return _held_by(op) is not None
    return op in _origins and not rebuilt


def record_task(coroutine: object, spawner: Hook, capture: Callable[[], Origin]) -> None:
    getter = _type_lookup(coroutine, "get_coro")
    if type(getter) is MethodDescriptorType and spawner.remark is not None:
        coroutine = getter(coroutine)
    if type(coroutine) is not CoroutineType or coroutine.cr_frame is None:
        return
    task = task_run_by(coroutine.cr_frame)
    if task is None:
        task = _tasks[id(coroutine.cr_frame)] = _Task(coroutine, spawner)
        _origins[coroutine] = None if spawner.remark is None else capture()
    if spawner.on_failure and task.spawner.remark is not None and spawner.on_failure not in task.on_failure:
        task.on_failure.append(spawner.on_failure)


def task_run_by(frame: FrameType) -> _Task | None:
    task = _tasks.get(id(frame))
    return task if task and getattr(task.coroutine(), "cr_frame", None) is frame else None


_cancellations: WeakTable[Any] = WeakTable()  # by coroutine


def set_cancellation(coroutine: object, cancellation: object) -> None:
    """Keeps what an adapter knows of the last cancellation of a task."""
    if stored_origin(coroutine) is not None:
        _cancellations[coroutine] = cancellation


def cancellation_of(coroutine: object) -> Any:
    return _cancellations.get(coroutine)
