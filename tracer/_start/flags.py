"""The options, as flags on the command line or in TRACER_OPTIONS.

A module imported here would hide the program's own file of that name and slow every start, so they
are parsed by hand and not by argparse.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

QUERIES = ("-h", "--help", "--version")


class UsageError(Exception):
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


def _place_of_notes(text: str) -> str | bool:
    if text not in ("printed", "attached"):
        raise ValueError("'printed' or 'attached'")
    return True if text == "attached" else text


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
                raise UsageError(f"{self.name} takes no value")
            return not self.name.startswith("--no-")
        if not text:
            raise UsageError(f"{self.name} needs a value: {self.usage}")
        try:
            return self.convert(text)
        except ValueError as wanted:
            raise UsageError(f"{self.name} takes {wanted}, not {text!r}") from None


FLAGS = {
    flag.name: flag
    for flag in (
        _Flag(
            "--adapters NAME,...", "use only these: adapters, modules that hold one, default or none", _names
        ),
        _Flag("--builds MODULE:NAME", "a class or factory that builds ops (repeatable)", _repeatable),
        _Flag("--runs MODULE:NAME:ARG", "a function that runs the op in ARG (repeatable)", _repeatable),
        _Flag("--check-nan-inf", "stop at the first op that makes a NaN or an infinity"),
        _Flag("--context N", "show N source lines around each frame", _count),
        _Flag("--full", "hide no frames"),
        _Flag("--hide PACKAGE", "hide this package's frames too (repeatable)", _repeatable),
        _Flag(
            "--show PACKAGE", "do not fold this package's frames: it is the program (repeatable)", _repeatable
        ),
        _Flag("--notes attached", "put notes in __notes__ too; the default is 'printed'", _place_of_notes),
        _Flag("--no-notes", "add no notes to printed tracebacks"),
        _Flag("--report FILE", "append each report to FILE as one line of JSON", str),
        _Flag("--rerun", "allow parts of a failed job to run again to find the op"),
        _Flag("--no-signals", "install no handler for fatal signals"),
        _Flag("--dump-on SIGNAL", "print the pending work whenever this signal arrives", str),
        _Flag("--subprocesses", "trace every Python process that the program starts"),
    )
}


def take_options(words: list[str]) -> dict[str, Any]:
    """Removes the options from the front of `words`, which leaves the program and its arguments."""
    options: dict[str, Any] = {}
    while words and _is_flag(words[0]) and words[0] != "--" and not words[0].startswith("-m"):
        if words[0] in QUERIES:
            break
        name, equals, attached = words.pop(0).partition("=")
        if name not in FLAGS:
            raise unknown("option", name, FLAGS)
        flag = FLAGS[name]
        text = attached if equals else None
        if text is None and flag.convert and words and not _is_flag(words[0]):
            text = words.pop(0)
        value = flag.read(text)
        options[flag.option] = options.get(flag.option, []) + value if isinstance(value, list) else value
    return options


def _is_flag(word: str) -> bool:
    return word.startswith("-") and not word[1:].isdecimal()


def unknown(kind: str, word: str, known: Iterable[str]) -> UsageError:
    from difflib import get_close_matches  # only a mistake pays for this import

    nearest = get_close_matches(word, [*known, "--help", "--version"], n=1)
    advice = f"did you mean {nearest[0]}?" if nearest else "see --help"
    return UsageError(f"unknown {kind} {word!r}; {advice}")


def as_words(options: dict[str, Any]) -> list[str]:
    """The flags that give these options."""
    words = []
    for flag in FLAGS.values():
        value = options.get(flag.option)
        if flag.option == "notes" and value is True:
            value = "attached"
        if value is not None and isinstance(value, bool) == (flag.convert is None):
            values = value if isinstance(value, list) else [value]
            words += [f"{flag.name}={each}" for each in values] if flag.convert else [flag.name]
    return words
