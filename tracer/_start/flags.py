"""The options, as flags on the command line or in TRACER_OPTIONS."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable
from typing import Any, NoReturn

from .._shadows import tracers_imports


class UsageError(Exception):
    """A mistake in the command line. The message is one line."""


class Parser(argparse.ArgumentParser):
    """Raises a one-line error where argparse would print the usage and exit."""

    def __init__(self, command: str, arguments: str, description: str) -> None:
        usage = f"python -m tracer {command} {arguments}"
        super().__init__(usage=usage, description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(message.removeprefix("argument "))

    def read(self, words: list[str], known: Iterable[str] = ()) -> dict[str, Any]:
        """A mistyped flag gets the nearest of `known` as advice."""
        values, rest = self.parse_known_args(words)
        if rest:
            raise unknown("option", rest[0].partition("=")[0], known)
        return vars(values)


def _text(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("expected one argument")
    return text


def _path(text: str) -> str:
    """No shell has seen TRACER_OPTIONS, the magic or pyproject.toml, and bash leaves `--report=~/x` alone."""
    return os.path.expanduser(_text(text))


def _names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not all(names):
        raise argparse.ArgumentTypeError(f"expected names with commas between them, not {text!r}")
    return names


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more, not {text!r}")
    return int(text)


def _place_of_notes(text: str) -> str | bool:
    if text not in ("printed", "attached"):
        raise argparse.ArgumentTypeError(f"expected 'printed' or 'attached', not {text!r}")
    return True if text == "attached" else text


def _on(summary: str) -> dict[str, Any]:
    """It also has a `--no-` form, which overrides pyproject.toml."""
    return {"action": argparse.BooleanOptionalAction, "help": summary}


def _value(metavar: str, summary: str, **more: object) -> dict[str, Any]:
    return {"metavar": metavar, "help": summary, "type": _text, **more}


def _values(metavar: str, summary: str) -> dict[str, Any]:
    return _value(metavar, f"{summary} (repeatable)", action="append")


# The arguments of `add_argument`. Each flag but the last sets the option of `tracer.trace` that has its name.
FLAGS = {
    "--adapters": _value(
        "NAME,...",
        "use only these: adapters, modules that hold one, default or none",
        type=_names,
        action="extend",
    ),
    "--builds": _values("MODULE:NAME", "a class or factory that builds ops"),
    "--runs": _values("MODULE:NAME:ARG", "a function that runs the op in ARG"),
    "--check-nan-inf": _on("stop at the first op that makes a NaN or an infinity"),
    "--context": _value("N", "show N source lines around each frame", type=_count),
    "--full": _on("hide no frames"),
    "--hide": _values("PACKAGE", "hide this package's frames too"),
    "--show": _values("PACKAGE", "do not fold this package's frames: it is the program"),
    "--notes": _value("attached", "put notes in __notes__ too; the default is printed", type=_place_of_notes),
    "--no-notes": {"action": "store_false", "dest": "notes", "help": "add no notes to printed tracebacks"},
    "--report": _value("FILE", "append each report to FILE as one line of JSON", type=_path),
    "--no-report": {"action": "store_const", "const": None, "dest": "report", "help": "write no such file"},
    "--rerun": _on("allow parts of a failed job to run again to find the op"),
    "--propagate": _on("send the origin of each queued job along in its message"),
    "--signals": _on("show the origin of a crash, through a handler for fatal signals (the default)"),
    "--dump-on": _value("SIGNAL", "print the pending work whenever this signal arrives"),
    "--subprocesses": _on("trace every Python process that the program starts"),
}
_RUN = """Runs a program as python would. When deferred work fails, the error shows the line that built it.
The script may also be a folder, a zip file, a .pyc file or a command such as uvicorn."""


def split_off_program(words: list[str]) -> tuple[list[str], list[str]]:
    """The flags, and the program with its arguments. argparse would take some of those for ours."""
    end = 0
    while end < len(words) and words[end].startswith("-"):
        if words[end] in ("--", "-") or words[end].startswith(("-m", "-c")):
            break
        takes_a_value = "metavar" in FLAGS.get(words[end], {})
        end += 2 if takes_a_value else 1
    return words[:end], words[end:]


def options_in(flags: list[str]) -> dict[str, Any]:
    """Only the options that are given, so that `trace` alone knows the defaults."""
    if not flags:
        return {}
    with tracers_imports():  # argparse imports more modules as it works
        parser = Parser("run", "[options] (script.py | -m module | -c code | -) [args]", _RUN)
        for name, arguments in FLAGS.items():
            parser.add_argument(name, default=argparse.SUPPRESS, **arguments)
        switches = [name for name in FLAGS if FLAGS[name].get("action") is argparse.BooleanOptionalAction]
        return parser.read(flags, [*FLAGS, *(f"--no-{name[2:]}" for name in switches)])


def flags_for(options: dict[str, Any]) -> list[str]:
    """The flags that `options_in` reads these options from."""
    flags = []
    for name, value in options.items():
        key = name.replace("_", "-")
        if value is False or value is None:
            flags.append(f"--no-{key}")
        elif value is True:
            flags.append("--notes=attached" if key == "notes" else f"--{key}")
        elif key == "adapters" and not value:
            flags.append("--adapters=none")
        elif isinstance(value, list):
            flags += [f"--{key}={item}" for item in value]
        else:
            flags.append(f"--{key}={value}")
    return flags


def nearest(word: str, known: Iterable[str]) -> str | None:
    with tracers_imports():
        from difflib import get_close_matches  # only a mistake pays for this import

    # The dashes would make any two flags look alike.
    by_bare_name = {each.lstrip("-"): each for each in known}
    matches = get_close_matches(word.lstrip("-"), by_bare_name, n=1)
    return by_bare_name[matches[0]] if matches else None


def unknown(kind: str, word: str, known: Iterable[str]) -> UsageError:
    likely = nearest(word, [*known, "--help"])
    advice = f"did you mean {likely}?" if likely else "see --help"
    return UsageError(f"unknown {kind} {word!r}; {advice}")
