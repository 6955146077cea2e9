"""Probe and Adapter: what an engine's tracing declares, and how it is armed."""

from __future__ import annotations

import sys
from types import CodeType, FrameType

from . import _faults, _imports, _monitor
from ._core import core
from ._monitor import RESULT, Hook
from ._report import attach
from ._targets import Misfit, argument_index, code_of, constructors, find

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    from ._monitor import Handler


class Spawns:
    """The probed function makes a task of the coroutine in `argument`.

    The coroutine is then an op, and what it builds continues its origin after `remark`. With no
    remark it runs at once, and no other probe makes it an op. `on_failure(coroutine, exception)` is
    called as an exception leaves it.
    """

    def __init__(
        self,
        argument: str,
        remark: str | None,
        on_failure: Callable[[Any, BaseException], None] | None = None,
    ) -> None:
        self.argument, self.remark, self.on_failure = argument, remark, on_failure


class Resumes:
    """The probed function runs the op `job`, which is "argument" or "argument.attribute".

    What it builds continues that op's origin after `remark`. If `pooled`, it may be a worker that
    serves many callers; then it continues nothing while it is in a loop that may wait for work.
    """

    def __init__(self, job: str, remark: str, *, pooled: bool = False) -> None:
        self.job, self.remark, self.pooled = job, remark, pooled


class Probe:
    """Watches the function or class `target`, written "module:Qualified.name".

    `builds` and `runs` are the two marks; a call builds no op if its argument `unless` is not None.
    Each handler is called with the function's frame and a
    value: None as it starts, its result as it returns, or the exception that leaves it.
    """

    def __init__(
        self,
        target: str,
        *,
        builds: bool = False,
        unless: str | None = None,
        runs: str | None = None,
        handoff: Spawns | Resumes | None = None,
        on_start: Handler | None = None,
        on_return: Handler | None = None,
        on_raise: Handler | None = None,
    ) -> None:
        self._module, _, self._path = target.partition(":")
        names = [*self._module.split("."), *self._path.replace(".<locals>", "").split(".")]
        if not all(name.isidentifier() for name in names):
            raise ValueError(f"{target!r} is not of the form MODULE:NAME, such as jobs.queue:Job")
        if self._module == "__main__":
            raise ValueError(f"{target}: in the program itself, use @tracer.builds and @tracer.runs")
        self.target = target
        self._builds, self._unless, self._runs, self._handoff = builds, unless, runs, handoff
        self._handlers = on_start, on_return, on_raise

    def __repr__(self) -> str:
        return f"<Probe on {self.target}>"


class Adapter:
    """The probes for one engine, and the packages whose frames its reports hide.

    `start` and `stop` are for an engine's own hooks: they are called as the adapter turns on and off.
    """

    def __init__(
        self,
        name: str,
        probes: Iterable[Probe],
        *,
        hide: Iterable[str] = (),
        start: Callable[[], None] | None = None,
        stop: Callable[[], None] | None = None,
    ) -> None:
        self.name = name
        self.probes = tuple(probes)
        self._start, self._stop = start, stop
        self.hide = (hide,) if isinstance(hide, str) else tuple(hide)

    def __repr__(self) -> str:
        return f"<Adapter {self.name}>"


class Armed:
    """An adapter at work. If one probe breaks or does not fit, all step aside: the rest could mislead."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self._active = True
        self._call(adapter._start)
        for probe in adapter.probes:
            self._await(probe)

    def disarm(self) -> None:
        with _monitor.lock:
            was_active, self._active = self._active, False
            self._call(self.adapter._stop if was_active else None)
            for probe in self.adapter.probes:
                _imports.cancel((self, probe))
                for part in range(3):
                    _monitor.disarm((self, probe, part))

    def missing_modules(self) -> list[str]:
        return [probe._module for probe in self.adapter.probes if _imports.is_awaited((self, probe))]

    def _call(self, hook: Callable[[], None] | None) -> None:
        if hook is not None:
            self._guarded(lambda *_: hook())(None, None)

    def _await(self, probe: Probe) -> None:
        if self._active:
            _imports.when_imported((self, probe), probe._module, lambda: self._arm(probe))

    def _arm(self, probe: Probe) -> None:
        try:
            target = find(sys.modules[probe._module], probe._path)
            parts = self._hooks(probe, target)
        except Exception as error:
            reason = error if isinstance(error, Misfit) else f"looking for it raised {type(error).__name__}"
            _faults.warn_once(f"{self.adapter.name} is off: cannot probe {probe.target}: {reason}")
            self.disarm()
            return
        with _monitor.lock:
            for part, hooks in enumerate(parts if self._active else ()):
                for code, hook in hooks:
                    _monitor.arm((self, probe, part), code, hook)

    def _hooks(self, probe: Probe, target: object) -> list[list[tuple[CodeType, Hook]]]:
        builders = list(builds_hooks(target, lambda op: target in type(op).__mro__)) if probe._builds else []
        for code, hook in builders if probe._unless else ():
            hook.unless = argument_index(code, str(probe._unless))
        others = []
        if any(probe._handlers) or probe._handoff:
            code = code_of(target)
            on_start, on_return, on_raise = (
                handler and self._guarded(handler) for handler in probe._handlers
            )
            hook = Hook(on_start=on_start, on_return=on_return, on_raise=on_raise)
            if isinstance(given := probe._handoff, Spawns):
                on_failure = given.on_failure and self._guarded(given.on_failure)
                hook.spawns = argument_index(code, given.argument), given.remark, on_failure
            elif given is not None:
                argument, _, attribute = given.job.partition(".")
                hook.resumes = argument_index(code, argument), given.remark, attribute or None, given.pooled
            others.append((code, hook))
        return [builders, [runs_hook(target, probe._runs)] if probe._runs else [], others]

    def _guarded(self, handler: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
        def guarded(frame: object, value: object) -> None:
            try:
                handler(frame, value)
            except RecursionError:
                pass  # the program is at its limit, which is no fault of the adapter
            except Exception as error:
                _faults.broke(self.adapter.name, error)
                self.disarm()

        return guarded


def builds_hooks(target: object, is_op: Callable[[object], bool]) -> Iterator[tuple[CodeType, Hook]]:
    """`is_op` tells the ops from the other objects that an inherited constructor makes."""
    if not isinstance(target, type):
        code = code_of(target)
        yield code, Hook(builds=0 if code.co_name == "__init__" and code.co_argcount else RESULT)
        return
    for code, is_init, shared in constructors(target):
        yield code, Hook(builds=0 if is_init else RESULT, only=is_op if shared else None)


def runs_hook(target: object, argument: str) -> tuple[CodeType, Hook]:
    code = code_of(target)
    return code, Hook(runs=argument_index(code, argument), on_raise=_blame_running_op)


def _blame_running_op(frame: FrameType, exception: BaseException) -> None:
    activity = core.activities.get(id(frame))
    if activity is not None and activity._code is frame.f_code and activity.label is not None:
        attach(exception, activity.origin, label=activity.label)
