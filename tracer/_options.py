"""The options of a trace, and which are in force."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from ._frames import FrameLike
    from ._origin import Origin
    from ._report import Report

    type Names = str | Iterable[str]


class Options:
    """What `tracer.trace(**options)` accepts. docs/api.md describes each."""

    def __init__(
        self,
        *,
        adapters: Names | None = None,
        builds: Names = (),
        runs: Names = (),
        check_nan_inf: bool = False,
        context: int = 0,
        full: bool = False,
        hide: Names = (),
        notes: bool = True,
        report: str | os.PathLike[str] | None = None,
        on_report: Callable[[BaseException, Report], object] | None = None,
        signals: bool = True,
        rerun: bool = False,
        stack_fetcher: Callable[[], Origin | Iterable[FrameLike] | None] | None = None,
    ) -> None:
        if not isinstance(context, int) or context < 0:
            raise ValueError(f"context must be a number of lines, 0 or more, not {context!r}")
        if on_report is not None and not callable(on_report):
            raise TypeError("on_report must be a function of an exception and its Report")
        if stack_fetcher is not None and not callable(stack_fetcher):
            raise TypeError("stack_fetcher must be a function that returns frames")
        self.adapters = None if adapters is None else _names("adapters", adapters)
        self.builds = _names("builds", builds)
        self.runs = _names("runs", runs)
        self.check_nan_inf = bool(check_nan_inf)
        self.context = context
        self.full = bool(full)
        self.hide = _names("hide", hide)
        self.notes = bool(notes)
        self.report = None if report is None else os.path.abspath(report)  # the program may chdir
        self.on_report = on_report
        self.signals = bool(signals)
        self.rerun = bool(rerun)
        self.stack_fetcher = stack_fetcher

    def __repr__(self) -> str:
        return f"Options({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


def _names(option: str, given: Names) -> tuple[str, ...]:
    items = tuple(given) if hasattr(given, "__iter__") and not isinstance(given, str) else (given,)
    names: list[str] = []
    for item in items:
        if not isinstance(item, str):
            raise TypeError(f"{option} takes names as text, not a {type(item).__name__}")
        names += filter(None, map(str.strip, item.split(",")))
    return tuple(names)


_in_force = Options()
_DEFAULTS = _in_force


def options() -> Options:
    """The options of the innermost trace, or the defaults when nothing is traced."""
    return _in_force


def put_in_force(innermost: Options | None) -> None:
    global _in_force
    _in_force = innermost or _DEFAULTS


def is_tracing() -> bool:
    return _in_force is not _DEFAULTS
