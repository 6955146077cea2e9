"""Which steps can have raised an error, judged from its message and without running anything."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence

import polars as pl

from .functions import MAPPED
from .messages import quoted_expression
from .steps import TABLE, Step, Suspect

# These only pick rows or columns, so once their schema is known they cannot fail.
_PICKING = frozenset((TABLE, "clone", "cache", "slice", "tail", "reverse", "drop", "rename"))
_PLAIN_COLUMN = re.compile(r'col\("[^"]*"\)(\.alias\("[^"]*"\))?')
_NAME_ERRORS = (pl.exceptions.DuplicateError, pl.exceptions.ColumnNotFoundError)
_LAST_CALL = re.compile(r"\.(\w+)\([^()]*\)$")


def _reads_files(suspect: Suspect) -> bool:
    step = suspect.step
    return step.kind == "sql" or bool(step.functions) or not (step.parents or step.kind == TABLE)


def _is_python_source(suspect: Suspect) -> bool:
    return suspect.step.kind.startswith("python_source")


def _prints(pattern: str) -> Callable[[Suspect], bool]:
    return lambda suspect: any(re.search(pattern, text) for text in [suspect.step.name, *suspect.texts])


# The start of a message, who gives it, and whether nothing else does.
_SIGNS: list[tuple[str, Callable[[Suspect], bool], bool]] = [
    (r"join keys did not fulfill", lambda suspect: suspect.step.validates, True),
    (r"UDF called without return type", _prints(f"{MAPPED}|pipe_with_dtype"), True),
    (r"caught exception during execution of a Python source", _is_python_source, True),  # Polars 1
    (r"could not parse .* as dtype .* at column", _reads_files, True),
    (r"conversion from|casting from", _prints(r"cast|strptime|\.to_|replace|sql"), False),
    (r"gather indices|get index", _prints(r"gather|get|sql"), False),
    (
        r".*(length|height)",
        _prints(
            r"drop_n|filter\(|slice|head|tail|unique|explode|gather|Series|range|append|concat|top_k|sql"
        ),
        False,
    ),
]


def weigh(
    error: BaseException, ordered: Sequence[Step], resolved: Collection[Step]
) -> tuple[list[Suspect], bool]:
    """The suspects, likeliest first, and whether all others are ruled out and not merely unlikely."""
    possible = [
        each for step in ordered for each in step.suspects() if _can_fail(each, error, step in resolved)
    ]
    likely, is_proof = possible, True
    for fits, proves in _tests(error, resolved):
        if any(map(fits, likely)):
            likely = [suspect for suspect in likely if fits(suspect) or suspect.step.hides_steps]
            is_proof &= proves
    # Only for the order: the text of a failing selector is that of an innocent single column.
    quoted, named = (
        quoted_expression(error),
        re.findall(r"[\"'`](\w+)[\"'`]", str(error).partition("\n")[0])[:1],
    )

    def unlikeness(suspect: Suspect) -> tuple[bool, bool]:
        text = "\n".join(suspect.texts)
        return not (quoted and quoted in text), not any(f'"{name}"' in text for name in named)

    return sorted(likely, key=unlikeness), is_proof or len(likely) == len(possible)


def _tests(error: BaseException, resolved: Collection[Step]) -> list[tuple[Callable[[Suspect], bool], bool]]:
    message = str(error)
    tests = [(fits, proves) for start, fits, proves in _SIGNS if re.match(start, message)][:1]
    if isinstance(error, OSError):
        tests.append((lambda suspect: _reads_files(suspect) or suspect.step.is_sink, True))
    if "Resolved plan until failure" in message:
        tests.append((lambda suspect: suspect.step not in resolved, True))
    if not tests and (call := _LAST_CALL.search(quoted_expression(error))):
        tests.append((_prints(f"{call[1]}|sql"), False))
    return tests


def _can_fail(suspect: Suspect, error: BaseException, is_resolved: bool) -> bool:
    step = suspect.step
    if step.kind == TABLE:
        return False
    if not is_resolved or isinstance(error, _NAME_ERRORS):
        return True
    if step.expression_origins and step.kind != "agg":
        return not all(_PLAIN_COLUMN.fullmatch(text) for text in suspect.texts)
    return step.kind not in _PICKING
