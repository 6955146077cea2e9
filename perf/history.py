"""Times capture() and a whole probe with pyperf, so that `pyperf compare_to` can compare two commits.

The benchmarks use only tracer's public names, so they also run on an older checkout.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import pyperf

if TYPE_CHECKING:
    from .capture_grid import Shape


def main() -> None:
    runner = pyperf.Runner(program_args=("-m", "perf.history"), add_cmdline_args=_pass_to_worker)
    parser = runner.argparser
    parser.prog = "python -m perf.history"
    parser.description = __doc__
    parser.add_argument("words", nargs="*", help="run only the benchmarks whose names hold one of these")
    parser.add_argument("--checkout", metavar="FOLDER", type=Path, help="time the tracer that is built there")
    options = runner.parse_args()
    # pyperf gives workers a bare environment, in which TRACER_CORE would have no effect.
    settings = [name for name in os.environ if name.startswith("TRACER_")]
    options.inherit_environ = [*(options.inherit_environ or []), *settings]
    if options.checkout:
        if not (options.checkout / "tracer" / "__init__.py").is_file():
            parser.error(f"{options.checkout} holds no tracer package")
        sys.path.insert(0, str(options.checkout.resolve()))

    # Only now, since --checkout decides which tracer these import.
    import tracer

    from .capture import Op
    from .capture_grid import CAPTURES, DEPTHS, ONE_LINE, SHAPES

    timers = {}
    for shape in SHAPES:
        for depth in DEPTHS:
            timers[f"capture, {shape.name}, depth {depth}"] = _timer(shape, depth, tracer.capture)
    timers["a whole probe, depth 30"] = _timer(ONE_LINE, 30, Op)
    names = [name for name in timers if any(word in name for word in options.words or [""])]
    if not names:
        parser.error(f"no benchmark has {' or '.join(map(repr, options.words))} in its name")

    runner.metadata["tracer_folder"] = os.path.dirname(tracer.__file__)
    with tracer.trace():
        for name in names:
            runner.bench_time_func(name, timers[name], inner_loops=CAPTURES)


def _pass_to_worker(command: list[str], options: argparse.Namespace) -> None:
    if options.checkout:
        command.append(f"--checkout={options.checkout}")
    command += ["--", *options.words]


def _timer(shape: Shape, depth: int, function: Callable[[], object]) -> Callable[[int], float]:
    program = cache(shape.program)  # compiled on first use, as a worker runs only one benchmark

    def seconds(rounds: int) -> float:
        # The idle loop stays in: it is the same for both commits, and pyperf needs positive times.
        return sum(shape.run(program(depth), *shape.arguments(function)) for _ in range(rounds))

    return seconds


if __name__ == "__main__":
    main()
