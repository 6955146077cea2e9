"""What the three commands share."""

from __future__ import annotations

import argparse
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec

type Work = Callable[[], object]


def choose(
    parser: argparse.ArgumentParser, names: list[str], needs: Mapping[str, Sequence[str]]
) -> list[str]:
    """These names, or else all. A missing package is an error, so that no budget is skipped unnoticed."""
    for name in names:
        if name not in needs:
            parser.error(f"there is no workload named {name!r}; there are {', '.join(needs)}")
    chosen = list(dict.fromkeys(names or needs))
    missing = {package for name in chosen for package in needs[name] if not find_spec(package)}
    if missing:
        parser.error(f"install {', '.join(sorted(missing))}, or name only workloads that do without")
    return chosen


def print_versions() -> None:
    tracer_version = subprocess.check_output([sys.executable, "-m", "tracer", "--version"], text=True)
    print(f"Python {sys.version.split()[0]}, {tracer_version.strip()}", flush=True)


def print_table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """In Markdown, as docs/performance.md has it. Each row is printed as soon as it is known."""
    print(f"\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
