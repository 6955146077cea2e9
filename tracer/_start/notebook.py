"""IPython and Jupyter: `%load_ext tracer`, and the `%tracer` magic."""

from __future__ import annotations

import os
import shlex
import sys
from typing import Any

from .._blame.lookup import exceptions_in, explain
from .._blame.report import Priority, Report
from .._outputs.printed import waiting_report
from .._probes.pending import pending, pending_of_the_program
from .._render import colours
from .._render.advice import StartedBy
from .._render.settings import in_force, is_switched_off
from . import config, environment
from .flags import FLAGS, UsageError, flags_for, options_in, unknown
from .trace import trace

_OPTIONS_OF_A_NOTE = ("full", "rerun", "context", "hide", "show")


class _Magic:
    """Sets the options of op-tracer, and shows what it knows.

    %tracer                 the options in force
    %tracer FLAG...         change options, such as --check-nan-inf, --context 2 or --no-rerun
    %tracer reset           go back to those of pyproject.toml and TRACER_OPTIONS
    %tracer last [FLAG...]  the note of the last error; --full hides no frames, --rerun may settle candidates
    %tracer pending         your unfinished threads and tasks, and where each started; --full lists all
    %unload_ext tracer      stop tracing

    The flags are those that `!python -m tracer run --help` lists.
    """

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.configured = config.options_for()
        self.variables = {name: os.environ.get(name) for name in ("TRACER", "TRACER_OPTIONS")}
        self.options = self.configured
        self.trace: trace = config.start(self.options, StartedBy.NOTEBOOK)

    def run(self, line: str) -> None:
        match environment.split(line.partition(" #")[0]):
            case _ if is_switched_off():
                print(f"Not tracing, since TRACER={os.environ['TRACER']}")
            case []:
                print("Tracing, with", shlex.join(flags_for(self.options)) or "the default options")
            case ["-h" | "--help" | "help", *_]:
                print(str(self.__doc__).replace("\n    ", "\n").strip())
            case ["reset"]:
                self._restart(self.configured)
            case ["pending"]:
                print(pending_of_the_program() or "No work of yours is pending; --full lists all.")
            case ["pending", "--full"]:
                print(pending())
            case ["last", *flags]:
                self._show_last_note(_options_in(flags))
            case ["reset", *_]:
                raise UsageError("%tracer reset takes no arguments")
            case ["pending", *_]:
                raise UsageError("%tracer pending takes only --full")
            case [word, *_] if not word.startswith("-"):
                raise unknown("command", word, ["last", "pending", "reset", *FLAGS])
            case flags:
                self._restart(self.options | _options_in(flags))

    def _restart(self, options: dict[str, Any]) -> None:
        """The new trace starts before the old one stops, so adapters keep what they have recorded."""
        old, self.trace = self.trace, config.start(options, StartedBy.NOTEBOOK)
        old.stop()
        if self.options.get("subprocesses") and not options.get("subprocesses"):
            self._restore_variables()
        self.options = options

    def stop(self) -> None:
        self.trace.stop()
        if self.options.get("subprocesses"):
            self._restore_variables()

    def _restore_variables(self) -> None:
        """Undoes what `--subprocesses` did to the environment."""
        for name, value in self.variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    def _show_last_note(self, options: dict[str, Any]) -> None:
        if not options.keys() <= set(_OPTIONS_OF_A_NOTE):
            raise UsageError(f"%tracer last takes only --{', --'.join(_OPTIONS_OF_A_NOTE)}")
        error = getattr(sys, "last_value", None)
        if not isinstance(error, BaseException):
            print("No cell has failed yet.")
            return
        reports = [explain(each) or _aside_on(each) for each in exceptions_in(error)]
        if not any(reports):
            print(f"The last error ({type(error).__name__}) has no note. No deferred work was seen to fail.")
            print("If it came from work that was built before tracing started, run that cell again.")
            return
        inner = config.start(self.options | options, StartedBy.NOTEBOOK)
        try:
            text = "\n".join(_note_made_again(report) for report in reports if report)
        finally:
            inner.stop()
        if self.shell.InteractiveTB.has_colors:
            text = colours.as_ipython(text)
        print(text.lstrip("\n"))


def _note_made_again(report: Report) -> str:
    """The note as the options that are now in force would have made it."""
    settings = in_force()
    note = report._note()
    if report._diagnosis is not None and settings.options.rerun:
        note = report._diagnosis(settings) or note
    return note.seen_through(settings.view).text


def _aside_on(error: BaseException) -> Report | None:
    """Such as that on a cancellation, which is printed but which `explain` leaves out."""
    report = waiting_report(error)
    return report if report is not None and report._final_priority() == Priority.ASIDE else None


def _options_in(flags: list[str]) -> dict[str, Any]:
    if "-h" in flags or "--help" in flags:  # argparse would try to end the process
        raise UsageError("see %tracer --help")
    return options_in(flags)


_loaded: list[_Magic] = []


def load_ipython_extension(shell: Any) -> None:
    from IPython.core.error import UsageError as ShownWithoutTraceback

    def tracer(line: str) -> None:
        try:
            _loaded[0].run(line)
        except UsageError as error:
            shell.show_usage_error(error)  # raised, it would become the last error

    try:
        if not _loaded:
            _loaded.append(_Magic(shell))
    except UsageError as error:
        raise ShownWithoutTraceback(str(error)) from None
    tracer.__doc__ = _Magic.__doc__
    shell.register_magic_function(tracer, "line")


def unload_ipython_extension(shell: Any) -> None:
    shell.magics_manager.magics["line"].pop("tracer", None)
    while _loaded:
        _loaded.pop().stop()
