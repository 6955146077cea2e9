"""The options of a trace."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterable
from typing import Literal, TypedDict
from weakref import WeakSet

from .._capture.origin import FrameLike, Origin
from .._outputs.published import OnReport
from .._probes.adapter import Adapter, Names, listed, names_in
from .._render.settings import in_force

type Adapters = str | Adapter | Iterable[str | Adapter]
type Notes = bool | Literal["printed", "attached"]
type StackFetcher = Callable[[], Origin | Iterable[FrameLike] | None]


class Keywords(TypedDict, total=False):
    """The arguments of `Options`, for functions that pass them on."""

    adapters: Adapters | None
    builds: Names
    runs: Names
    check_nan_inf: bool
    context: int
    full: bool
    hide: Names
    show: Names
    notes: Notes
    report: str | os.PathLike[str] | None
    on_report: OnReport | None
    signals: bool
    dump_on: int | str | None
    rerun: bool
    propagate: bool
    stack_fetcher: StackFetcher | None


class Options:
    """What `tracer.trace(**options)` accepts. docs/command-line.md and docs/api.md describe each.

    One that takes names accepts a list, or one string with commas.
    """

    def __init__(
        self,
        *,
        adapters: Adapters | None = None,
        builds: Names = (),
        runs: Names = (),
        check_nan_inf: bool = False,
        context: int = 0,
        full: bool = False,
        hide: Names = (),
        show: Names = (),
        notes: Notes = "printed",
        report: str | os.PathLike[str] | None = None,
        on_report: OnReport | None = None,
        signals: bool = True,
        dump_on: int | str | None = None,
        rerun: bool = False,
        propagate: bool = False,
        stack_fetcher: StackFetcher | None = None,
    ) -> None:
        if not isinstance(context, int) or context < 0:
            raise ValueError(f"context must be a number of lines, 0 or more, not {context!r}")
        if isinstance(notes, str) and notes not in ("printed", "attached"):
            raise ValueError(f'notes must be "printed", "attached" (or True) or False, not {notes!r}')
        if on_report is not None and not callable(on_report):
            raise TypeError("on_report must be a function of an exception and its Report")
        if stack_fetcher is not None and not callable(stack_fetcher):
            raise TypeError("stack_fetcher must be a function that returns frames")
        self.adapters = None if adapters is None else _adapters_in(adapters)
        self.builds = names_in("builds", builds)
        self.runs = names_in("runs", runs)
        self._check_nan_inf = bool(check_nan_inf)
        self.context = context
        self.full = bool(full)
        self.hide = names_in("hide", hide)
        self.show = names_in("show", show)
        self.notes: bool | Literal["printed"] = "printed" if notes == "printed" else bool(notes)
        self.report = None if report is None else os.path.abspath(report)  # the program may chdir
        self.on_report = on_report
        self.signals = bool(signals)
        self.dump_on = None if dump_on is None else _signal_number(dump_on)
        self.rerun = bool(rerun)
        self.propagate = bool(propagate)
        self.stack_fetcher = stack_fetcher
        self._is_frozen = True

    @property
    def check_nan_inf(self) -> bool:
        """An engine reads it only as it is about to check, which tells whether the option had any effect."""
        if self._check_nan_inf:
            checked.add(self)
        return self._check_nan_inf

    def __setattr__(self, name: str, value: object) -> None:
        if hasattr(self, "_is_frozen"):
            raise AttributeError(f"options cannot be changed; start a trace with {name}= instead")
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise AttributeError("options cannot be changed")

    def __repr__(self) -> str:
        values = vars(self) | {"check_nan_inf": self._check_nan_inf}
        return f"Options({', '.join(f'{name}={values[name]!r}' for name in Keywords.__annotations__)})"


checked: WeakSet[Options] = WeakSet()  # those under which an engine has checked for NaNs


def options() -> Options:
    """The options of the innermost trace, or the defaults when nothing is traced."""
    return in_force().options


def _signal_number(given: int | str) -> int:
    name = str(given).upper().removeprefix("SIG")
    number = int(name) if name.isdecimal() else getattr(signal, f"SIG{name}", 0)
    fatal = [getattr(signal, f"SIG{each}", None) for each in ("KILL", "STOP", "SEGV", "BUS", "FPE", "ILL")]
    if name.startswith("_") or not 0 < number < signal.NSIG or number in fatal:
        raise ValueError(f"dump_on takes a signal that can be handled, such as USR1, not {given!r}")
    return int(number)


def _adapters_in(given: Adapters) -> tuple[str | Adapter, ...]:
    adapters: list[str | Adapter] = []
    for item in listed(given):
        if isinstance(item, Adapter):
            adapters.append(item)
        elif isinstance(item, str):
            adapters += names_in("adapters", item)
        else:
            raise TypeError(f"adapters takes names as text, and Adapter objects, not a {type(item).__name__}")
    return tuple(adapters)
