"""The two marks. Each returns its target unchanged, and does nothing until tracing is on."""

from __future__ import annotations

import sys
from _weakref import ref
from types import CodeType

from . import _faults, _imports, _monitor
from ._probes import builds_hooks, runs_hook
from ._targets import Misfit, argument_index, code_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# By the id of the class or code, and the argument that it runs; None stands for `builds`.
_marks: dict[tuple[int, str | None], ref[Any]] = {}
_misfits: set[str] = set()


def builds[Target](target: Target) -> Target:
    """Marks a class, or a factory function, whose results are ops."""
    _mark(target, None)
    return target


def runs[Target](argument: str) -> Callable[[Target], Target]:
    """Marks a function whose failures belong to the op that it is given as `argument`."""
    if not isinstance(argument, str):
        raise TypeError('tracer.runs takes the name of the argument that holds the op: @tracer.runs("node")')

    def mark(target: Target) -> Target:
        _mark(target, argument)
        return target

    return mark


def _mark(target: object, argument: str | None) -> None:
    try:
        subject = target if isinstance(target, type) and argument is None else code_of(target)
    except Misfit as misfit:
        _misfits.add(f"cannot probe {getattr(target, '__qualname__', type(target).__name__)}: {misfit}")
        return _say_misfits()
    if isinstance(subject, CodeType) and argument is not None:
        try:
            argument_index(subject, argument)
        except Misfit as misfit:
            raise ValueError(str(misfit)) from None
    key, marks = (id(subject), argument), _marks
    with _monitor.lock:
        if key not in marks:
            marks[key] = ref(subject, lambda _: marks.pop(key, None))
            if _monitor.is_open():
                _arm(subject, argument)


def arm_marks() -> None:
    _say_misfits()
    _imports.when_imported(__name__, "dataclasses", _watch_dataclasses)
    for (_, argument), reference in list(_marks.items()):
        if (subject := reference()) is not None:
            _arm(subject, argument)


def forget_marks() -> None:
    _imports.cancel(__name__)


def _watch_dataclasses() -> None:
    """The constructor of a dataclass does not call its base's, so a later one needs its own probe."""
    if make_dataclass := getattr(sys.modules["dataclasses"], "_process_class", None):
        _monitor.arm(__name__, code_of(make_dataclass), _monitor.Hook(on_return=_dataclass_defined))


def _dataclass_defined(frame: object, cls: type) -> None:
    if any((id(base), None) in _marks for base in cls.__mro__) and "__init__" in vars(cls):
        _arm(cls, None)


def _say_misfits() -> None:
    for message in list(_misfits) if _monitor.is_open() else ():
        _misfits.discard(message)
        _faults.warn_once(message)


def _arm(subject: type | CodeType, argument: str | None) -> None:
    try:
        for code, hook in [runs_hook(subject, argument)] if argument else builds_hooks(subject, _is_marked):
            _monitor.arm((__name__, argument, hook.only), code, hook)
    except Misfit as misfit:
        _faults.warn_once(f"cannot probe {getattr(subject, '__qualname__', subject)}: {misfit}")


def _is_marked(op: object) -> bool:
    return any((id(cls), None) in _marks for cls in type(op).__mro__)
