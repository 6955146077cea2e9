"""The command line: its options, its help and its one-line errors.

A module imported here would hide the program's own file of that name and slow every start, so the
options are parsed by hand and not by argparse.
"""

from __future__ import annotations

import sys

import tracer

from . import _launch
from ._core import CORE_NAME

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, NoReturn

_USAGE = """\
usage: python -m tracer run [options] script.py [args]
       python -m tracer run [options] -m module [args]
       python -m tracer --help | --version

Runs a program as python would. When deferred work fails, the error shows the line that built it.
The script may also be a folder, a zip file or a .pyc file.
"""
_HELP_FLAGS = ("-h", "--help")


class _UsageError(Exception):
    """A mistake in the command line. The message is one line."""


def _names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not all(names):
        raise ValueError("names with commas between them")
    return names


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ValueError("a whole number, 0 or more")
    return int(text)


def _repeatable(text: str) -> list[str]:
    return [text]


class _Flag:
    """Sets the option of `tracer.trace` that has its name. Lists add up when a flag is repeated.

    `convert` reads the flag's value, or raises a ValueError that says what it takes. A flag without
    a value turns its option on, or off if it begins with `--no-`.
    """

    def __init__(self, usage: str, summary: str, convert: Callable[[str], object] | None = None) -> None:
        self.usage = usage
        self.summary = summary
        self.convert = convert
        self.name = usage.split()[0]
        self.option = self.name.removeprefix("--").removeprefix("no-").replace("-", "_")

    def read(self, text: str | None) -> object:
        if self.convert is None:
            if text is not None:
                raise _UsageError(f"{self.name} takes no value")
            return not self.name.startswith("--no-")
        if not text:
            raise _UsageError(f"{self.name} needs a value: {self.usage}")
        try:
            return self.convert(text)
        except ValueError as wanted:
            raise _UsageError(f"{self.name} takes {wanted}, not {text!r}") from None


_FLAGS = {
    flag.name: flag
    for flag in (
        _Flag("--adapters NAME,...", "use only these adapters: built-in names, modules or none", _names),
        _Flag("--builds MODULE:NAME", "a class or factory that builds ops (repeatable)", _repeatable),
        _Flag("--runs MODULE:NAME:ARG", "a function that runs the op in ARG (repeatable)", _repeatable),
        _Flag("--check-nan-inf", "stop at the first op that makes a NaN or an infinity"),
        _Flag("--context N", "show N source lines around each frame", _count),
        _Flag("--full", "hide no frames"),
        _Flag("--hide PACKAGE", "hide this package's frames too (repeatable)", _repeatable),
        _Flag("--no-notes", "leave exceptions without notes"),
        _Flag("--report FILE", "append each report to FILE as one line of JSON", str),
        _Flag("--rerun", "allow parts of a failed job to run again to find the op"),
        _Flag("--no-signals", "install no handler for fatal signals"),
    )
}


def main() -> None:
    """Runs the command in `sys.argv`. The program takes the process over, exit status included."""
    try:
        options, program = _parse(sys.argv[1:])
    except _UsageError as error:
        _refuse(error)
    try:
        # Never stopped: threads and atexit handlers outlive the program's main code.
        tracer.trace(**options).start()
    except (ValueError, TypeError, RuntimeError) as error:
        _refuse(error)
    program.run()


def _parse(words: list[str]) -> tuple[dict[str, Any], _launch.Program]:
    if not words:
        raise _UsageError("no command given; try 'python -m tracer run script.py' or --help")
    command, *words = words
    _answer_query(command)
    if command in _FLAGS or command.startswith("-m") or command.endswith(".py"):
        raise _UsageError(f"'run' must come before {command!r}")
    if command != "run":
        raise _unknown("command", command, ["run"])
    options = _take_options(words)
    return options, _prepare_program(words)


def _take_options(words: list[str]) -> dict[str, Any]:
    """Removes the options from the front of `words`, which leaves the program and its arguments."""
    options: dict[str, Any] = {}
    while words and _is_flag(words[0]) and words[0] != "--" and not words[0].startswith("-m"):
        name, equals, attached = words.pop(0).partition("=")
        _answer_query(name)
        if name not in _FLAGS:
            raise _unknown("option", name, _FLAGS)
        flag = _FLAGS[name]
        text = attached if equals else None
        if text is None and flag.convert and words and not _is_flag(words[0]):
            text = words.pop(0)
        value = flag.read(text)
        options[flag.option] = options.get(flag.option, []) + value if isinstance(value, list) else value
    return options


def _is_flag(word: str) -> bool:
    return word.startswith("-") and not word[1:].isdecimal()


def _prepare_program(words: list[str]) -> _launch.Program:
    match words:
        case [] | ["--"]:
            raise _UsageError("nothing to run; give a script or -m module after the options")
        case ["-m"]:
            raise _UsageError("-m needs a value: -m module")
        case ["-m", module, *args]:
            return _launch.prepare_module(module, args)
        case [joined, *args] if joined.startswith("-m"):
            return _launch.prepare_module(joined.removeprefix("-m"), args)
        case ["--", path, *args]:
            return _launch.prepare_path(path, args)
        case _:
            return _launch.prepare_path(words[0], words[1:])


def _answer_query(word: str) -> None:
    """Prints the answer and exits if `word` asks for the help or the version."""
    if word in _HELP_FLAGS:
        width = max(len(flag.usage) for flag in _FLAGS.values())
        rows = (f"  {flag.usage:{width}}  {flag.summary}" for flag in _FLAGS.values())
        print(_USAGE, "options:", *rows, sep="\n")
        raise SystemExit
    if word == "--version":
        print(f"op-tracer {tracer.__version__} ({CORE_NAME.capitalize()} core)")
        raise SystemExit


def _unknown(kind: str, word: str, known: Iterable[str]) -> _UsageError:
    from difflib import get_close_matches  # no program will run, so this import hides nothing

    nearest = get_close_matches(word, [*known, "--help", "--version"], n=1)
    advice = f"did you mean {nearest[0]}?" if nearest else "see --help"
    return _UsageError(f"unknown {kind} {word!r}; {advice}")


def _refuse(error: Exception) -> NoReturn:
    print(f"tracer: {error}", file=sys.stderr)
    raise SystemExit(2)
