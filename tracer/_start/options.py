"""The options of a trace."""

from __future__ import annotations

import os

from .._compat import signal
from .._engines.adapter import Adapter, listed, names_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Literal

    from typing_extensions import ReadOnly, TypedDict

    from .._capture.origin import Origin
    from .._engines.adapter import Names
    from .._reports.frames import FrameLike
    from .._reports.report import Report

    type Adapters = str | Adapter | Iterable[str | Adapter]
    type Notes = bool | Literal["printed"]
    type OnReport = Callable[[BaseException, Report], object]
    type StackFetcher = Callable[[], Origin | Iterable[FrameLike] | None]

    class Keywords(TypedDict, total=False):
        """The arguments of `Options`, for functions that pass them on."""

        adapters: ReadOnly[Adapters | None]
        builds: ReadOnly[Names]
        runs: ReadOnly[Names]
        check_nan_inf: ReadOnly[bool]
        context: ReadOnly[int]
        full: ReadOnly[bool]
        hide: ReadOnly[Names]
        show: ReadOnly[Names]
        notes: ReadOnly[Notes]
        report: ReadOnly[str | os.PathLike[str] | None]
        on_report: ReadOnly[OnReport | None]
        signals: ReadOnly[bool]
        dump_on: ReadOnly[int | str | None]
        rerun: ReadOnly[bool]
        stack_fetcher: ReadOnly[StackFetcher | None]


class Options:
    """What `tracer.trace(**options)` accepts. docs/api.md describes each."""

    __module__ = "tracer"
    __slots__ = ("__dict__", "__weakref__", "_was_asked_to_check")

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
        stack_fetcher: StackFetcher | None = None,
    ) -> None:
        if not isinstance(context, int) or context < 0:
            raise ValueError(f"context must be a number of lines, 0 or more, not {context!r}")
        if isinstance(notes, str) and notes != "printed":
            raise ValueError(f'notes must be True, False or "printed", not {notes!r}')
        if on_report is not None and not callable(on_report):
            raise TypeError("on_report must be a function of an exception and its Report")
        if stack_fetcher is not None and not callable(stack_fetcher):
            raise TypeError("stack_fetcher must be a function that returns frames")
        self.adapters = None if adapters is None else _adapters_in(adapters)
        self.builds = names_in("builds", builds)
        self.runs = names_in("runs", runs)
        self.check_nan_inf = bool(check_nan_inf)
        self.context = context
        self.full = bool(full)
        self.hide = names_in("hide", hide)
        self.show = names_in("show", show)
        self.notes: Notes = "printed" if notes == "printed" else bool(notes)
        self.report = None if report is None else os.path.abspath(report)  # the program may chdir
        self.on_report = on_report
        self.signals = bool(signals)
        self.dump_on = None if dump_on is None else _signal_number(dump_on)
        self.rerun = bool(rerun)
        self.stack_fetcher = stack_fetcher

    @property
    def check_nan_inf(self) -> bool:
        """An engine reads it only as it is about to check, which tells whether the option had any effect."""
        self._was_asked_to_check = True
        return bool(vars(self)["check_nan_inf"])

    @check_nan_inf.setter
    def check_nan_inf(self, value: bool) -> None:
        self._was_asked_to_check = False
        vars(self)["check_nan_inf"] = value

    def __repr__(self) -> str:
        return f"Options({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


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
