"""The two marks. Each returns its target unchanged, and does nothing until tracing is on."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any
from weakref import ref

from .. import _faults
from .._capture.hook import NO_ARGUMENT, RESULT, Hook
from .._capture.running import entered_by
from .._capture.tables import evicting
from .._compat import dataclass_maker
from . import imports, monitor
from .attach import attach
from .targets import DoesNotFit, argument_index, code_of, constructors

# By the id of the class or code, and the argument that it runs; None stands for `builds`.
_marks: dict[tuple[int, str | None], ref[Any]] = {}
_unsaid: set[str] = set()  # warnings that wait for a trace
_are_armed = False


def builds[Target](target: Target) -> Target:
    """Marks a class, or a factory function, whose results are ops. One that has an origin keeps it.

    Under decorators that set `__wrapped__`, either mark watches the innermost function.
    """
    _mark(target, None)
    return target


def runs[Target](argument: str) -> Callable[[Target], Target]:
    """Marks a function whose failures belong to the op that it is given as `argument`.

    It may be a generator or a coroutine function. Ops that are built meanwhile continue that op's origin.
    """
    if not isinstance(argument, str):
        raise TypeError('tracer.runs takes the name of the argument that holds the op: @tracer.runs("node")')

    def mark(target: Target) -> Target:
        _mark(target, argument)
        return target

    return mark


def builds_hooks(
    target: object, is_op: Callable[[object], bool], unless: str | None = None
) -> list[tuple[CodeType, Hook]]:
    """`is_op` tells the ops from the other objects that an inherited constructor makes."""

    def hook_on(
        code: CodeType, is_init: bool, only: Callable[[object], bool] | None
    ) -> tuple[CodeType, Hook]:
        unless_index = NO_ARGUMENT if unless is None else argument_index(code, unless)
        return code, Hook(builds=0 if is_init else RESULT, only=only, unless=unless_index)

    if not isinstance(target, type):
        code = code_of(target)
        return [hook_on(code, code.co_name == "__init__" and code.co_argcount > 0, None)]
    return [
        hook_on(each.code, each.is_init, is_op if each.is_inherited else None)
        for each in constructors(target)
    ]


def runs_hook(code: CodeType, argument: str) -> Hook:
    return Hook(runs=argument_index(code, argument), on_raise=_blame_running_op)


def arm_marks() -> None:
    global _are_armed
    _are_armed = True
    _say_unsaid()
    imports.when_imported(__name__, "dataclasses", _watch_dataclasses)
    for (_, argument), reference in list(_marks.items()):
        subject = reference()
        if subject is not None:
            _arm(subject, argument)


def disarm_marks() -> None:
    global _are_armed
    _are_armed = False
    imports.cancel(__name__)
    monitor.disarm(__name__)


def _blame_running_op(frame: FrameType, exception: BaseException) -> None:
    running = entered_by(frame)
    if running is not None and running.label is not None:
        attach(exception, running.origin, label=running.label)


def _mark(target: object, argument: str | None) -> None:
    try:
        subject = target if isinstance(target, type) and argument is None else code_of(target)
    except DoesNotFit as reason:
        _unsaid.add(f"cannot probe {getattr(target, '__qualname__', type(target).__name__)}: {reason}")
        return _say_unsaid()
    if isinstance(subject, CodeType) and argument is not None:
        try:
            argument_index(subject, argument)
        except DoesNotFit as reason:
            raise ValueError(str(reason)) from None
    key = id(subject), argument
    with monitor.lock:
        if key not in _marks:
            _marks[key] = evicting(subject, _marks, key)
            if _are_armed:
                _arm(subject, argument)


def _watch_dataclasses() -> None:
    """The constructor of a dataclass does not call its base's, so a later one needs its own probe."""
    make_dataclass = dataclass_maker(sys.modules["dataclasses"])
    if make_dataclass is not None:
        monitor.arm(__name__, "dataclasses", code_of(make_dataclass), Hook(on_return=_dataclass_defined))


def _dataclass_defined(frame: object, cls: type) -> None:
    if _is_marked(cls) and "__init__" in vars(cls):
        _arm(cls, None)


def _say_unsaid() -> None:
    while _unsaid and _are_armed:
        _faults.warn_once(_unsaid.pop())


def _arm(subject: type | CodeType, argument: str | None) -> None:
    try:
        if argument is None:
            hooks = builds_hooks(subject, lambda op: _is_marked(type(op)))
        else:
            hooks = [(code_of(subject), runs_hook(code_of(subject), argument))]
    except DoesNotFit as reason:
        return _faults.warn_once(f"cannot probe {getattr(subject, '__qualname__', subject)}: {reason}")
    for code, hook in hooks:
        monitor.arm(__name__, (argument, hook.only is None), code, hook)


def _is_marked(cls: type) -> bool:
    return any((id(base), None) in _marks for base in cls.__mro__)
