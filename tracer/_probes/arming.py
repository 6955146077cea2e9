"""The one path from an offered adapter to probes at work."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

from .. import _faults
from .._capture.core import core
from .._capture.hook import NO_ARGUMENT, Hook
from .._compat import namespace_of
from .._render.settings import in_force
from . import imports, monitor
from .adapter import Adapter, Handoff, Probe, Puts, Reliance, Spawns, Takes
from .marks import builds_hooks, runs_hook
from .registry import Offer
from .targets import (
    DoesNotFit,
    argument_index,
    check_frame,
    check_member,
    check_variables,
    code_of,
    find,
    find_all,
)

type Handler = Callable[[Any, Any], None]


class Armed:
    """An adapter at work. If one part breaks or does not fit, all step aside: the rest could mislead.

    `on_change` is called when it has been loaded, and when it steps aside.
    """

    def __init__(self, offer: Offer, on_change: Callable[[Armed], None]) -> None:
        self.offer = offer
        self.adapter: Adapter | None = None  # once it is loaded
        self.is_active = True
        self.left_out: list[Probe] = []  # optional ones that do not fit
        self._on_change = on_change
        self._has_started = False
        self._is_checking = False
        self._guards: dict[int, Handler] = {}

    def arm(self) -> None:
        if self.offer.engine is None:
            self._wake()
        else:
            imports.when_imported(self, self.offer.engine, self._wake)

    def disarm(self) -> None:
        with monitor.lock:
            self.is_active = False
            imports.cancel(self)
            monitor.disarm(self)
            has_started, self._has_started = self._has_started, False
            if has_started and self.adapter is not None:
                self._call(self.adapter._stop)
                for probe in self.adapter.probes:
                    self._call(probe._on_disarm)

    def follow_options(self) -> None:
        is_wanted = in_force().options._check_nan_inf  # reading the property would count as a check
        switch = self.adapter and self.adapter._switch_check
        if switch and self._has_started and is_wanted != self._is_checking:
            self._is_checking = is_wanted
            self._call(lambda: switch(is_wanted))

    def missing_modules(self) -> list[str]:
        return imports.awaited_by(self)

    def _wake(self) -> None:
        if self.offer.met_a_namesake():
            return self._step_aside()
        try:
            adapter = self.offer.load()
            _check_version(adapter)
            modules = [probe._module for probe in adapter.probes]
            modules += [reliance.module for reliance in adapter._relies_on]
            _check_modules(adapter)
        except DoesNotFit as reason:
            return self._step_aside(f"{self.offer.name} is off: {reason}")
        except Exception as error:
            _faults.broke(f"loading the adapter {self.offer.name}", error)
            return self._step_aside()
        with monitor.lock:
            if not self.is_active:
                return
            self.adapter, self._has_started = adapter, True
            self._on_change(self)
            self._call(adapter._start)
            self.follow_options()
            for module in dict.fromkeys(modules):
                self._await(adapter, module)

    def _await(self, adapter: Adapter, module: str) -> None:
        if self.is_active:
            imports.when_imported(self, module, lambda: self._arm_in(adapter, module))

    def _arm_in(self, adapter: Adapter, module: str) -> None:
        hooks = []
        for probe in adapter.probes:
            try:
                if probe._module == module:
                    targets = find_all(sys.modules[module], probe._path)
                    hooks += [hook for target in targets for hook in self._hooks(probe, target)]
            except Exception as error:
                _faults.raise_if_interruption(error)
                if not probe._optional:
                    return self._step_aside(
                        f"{adapter.name} is off: cannot probe {probe.target}: {_why(error)}"
                    )
                self.left_out.append(probe)
        for reliance in adapter._relies_on:
            try:
                if reliance.module == module:
                    _check_reliance(reliance)
            except Exception as error:
                _faults.raise_if_interruption(error)
                return self._step_aside(
                    f"{adapter.name} is off: it relies on {reliance.target}: {_why(error)}"
                )
        with monitor.lock:
            for code, hook in hooks:
                if self.is_active:
                    monitor.arm(self, hook, code, hook)

    def _hooks(self, probe: Probe, target: object) -> list[tuple[CodeType, Hook]]:
        hooks: list[tuple[CodeType, Hook]] = []
        if probe._builds:
            builders = builds_hooks(target, lambda op: target in type(op).__mro__, probe._unless)
            hooks += {id(code): (code, hook) for code, hook in builders}.values()  # subclasses share code
        if probe._reads:
            check_variables(code_of(target), probe._reads)
        if probe._runs:
            hooks.append((code_of(target), runs_hook(code_of(target), probe._runs)))
        if probe._opens:
            resource = argument_index(code_of(target), probe._opens[0])
            hooks.append((code_of(target), Hook(opens=resource, remark=probe._opens[1])))
        if probe._handoff:
            hooks.append((code_of(target), self._handoff_hook(code_of(target), probe._handoff)))
        if probe._on_start or probe._on_return or probe._on_raise:
            hook = Hook(
                on_start=self._guarded(probe._on_start),
                on_return=self._guarded(probe._on_return),
                on_raise=self._guarded(probe._on_raise),
                when=argument_index(code_of(target), probe._when[0]) if probe._when else NO_ARGUMENT,
                test=_test_of(probe),
            )
            hooks.append((code_of(target), hook))
        return hooks

    def _handoff_hook(self, code: CodeType, handoff: Handoff) -> Hook:
        if isinstance(handoff, Puts):
            if code.co_argcount < 2:
                raise DoesNotFit(f"{code.co_qualname} does not take a queue and an item")
            return Hook(puts=True, attribute=handoff.items)
        if isinstance(handoff, Takes):
            if code.co_argcount < 1:
                raise DoesNotFit(f"{code.co_qualname} does not take a queue")
            return Hook(takes=True, attribute=handoff.items, newest_first=handoff.newest_first)
        if isinstance(handoff, Spawns):
            coroutine = argument_index(code, handoff.argument)
            on_failure = self._guarded(handoff.on_failure)
            return Hook(spawns=coroutine, remark=handoff.remark, pooled=handoff.pooled, on_failure=on_failure)
        variable, _, attribute = handoff.job.partition(".")
        # A loop over jobs has each in a local variable. It can be read, since only a capture asks for it.
        is_local = variable in code.co_varnames
        job = code.co_varnames.index(variable) if is_local else argument_index(code, variable)
        return Hook(resumes=job, attribute=attribute or None, remark=handoff.remark, pooled=handoff.pooled)

    def _call(self, hook: Callable[[], None] | None) -> None:
        if hook is not None:
            try:
                hook()
            except Exception as error:
                self.broke(error)

    def _guarded(self, handler: Handler | None) -> Handler | None:
        """One guard for each handler, so that the core calls it once for a task that two probes saw."""
        if handler is None:
            return None
        return self._guards.setdefault(id(handler), _guard(handler, self))

    def broke(self, error: Exception) -> None:
        _faults.broke(self.offer.name, error)
        self._step_aside()

    def _step_aside(self, warning: str | None = None) -> None:
        if warning is not None:
            _faults.warn_once(warning)
        with monitor.lock:
            self.disarm()
            self._on_change(self)


def _test_of(probe: Probe) -> object:
    """One test, or a tuple of which any may pass."""
    if probe._when is None:
        return None
    return probe._when[1] if len(probe._when) == 2 else probe._when[1:]


def _guard(handler: Handler, armed: Armed) -> Handler:
    def guarded(subject: object, value: object) -> None:
        try:
            if armed.is_active:
                handler(subject, value)
        except RecursionError:
            pass  # the program is at its limit, which is no fault of the adapter
        except Exception as error:
            armed.broke(error)

    return guarded


core.watch(code_of(find(sys.modules[__name__], "_guard.<locals>.guarded")), (Hook(calls_handlers=True),))


def version_of(package: str) -> str:
    """A `__version__` that is computed on demand is not asked for, since that may warn or import."""
    for module in (package, f"{package}._version"):
        namespace = namespace_of(sys.modules.get(module))
        version = namespace.get("__version__", namespace.get("version"))
        if isinstance(version, str):
            return version
    return ""


def _check_version(adapter: Adapter) -> None:
    if adapter._oldest is None:
        return
    engine = adapter._packages[0]
    if _numbers(version_of(engine)) < _numbers(adapter._oldest):
        found = version_of(engine) or "a module of that name without a version"
        raise DoesNotFit(f"it needs {engine} {adapter._oldest} or later, not {found}")


def _numbers(version: str) -> list[int]:
    """The first three, as in 2.14.0 of "2.14.0a0+git"."""
    numbers = []
    for part in version.split(".")[:3]:
        digits = part.removesuffix(part.lstrip("0123456789"))
        numbers.append(int(digits or 0))
    return numbers + [0] * (3 - len(numbers))


def _check_modules(adapter: Adapter) -> None:
    """A module that was renamed is never imported, so its probes would be left out in silence."""
    if adapter._oldest is None:
        return  # such an adapter may list the modules of several versions
    needed = [probe._module for probe in adapter.probes if not probe._optional]
    for module in dict.fromkeys([*needed, *(reliance.module for reliance in adapter._relies_on)]):
        if imports.is_missing_from_its_package(module):
            raise DoesNotFit(f"there is no module named {module!r}")


def _check_reliance(reliance: Reliance) -> None:
    module = sys.modules[reliance.module]
    if reliance.variables is None:
        check_member(module, reliance.path)
    else:
        check_frame(module, reliance.path, reliance.variables)


def _why(error: Exception) -> str:
    if isinstance(error, DoesNotFit):
        return str(error)
    return f"looking for it raised {type(error).__name__}"
