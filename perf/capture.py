"""Times capture() and a whole probe on pyperf, beside JAX and traceback.extract_stack.

Exits with 1 if a budget is broken.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import partial

import pyperf

import tracer

from .common import choose, print_table
from .stacks import FEW_CALLS, IDLE, ONE_LINE, ONE_THREAD, SHAPES, TWO_THREADS, Shape

DEPTHS = (12, 30, 100)
LEAST_MEAN, LEAST_WORST = 6, 2.5  # times as fast as JAX, over the cells of the grid
MOST_FOR_A_PROBE = 0.25  # of the time of JAX's capture alone
HIGHEST_RATIO = 30  # or a time that is lost in the noise would carry the mean

type Timer = Callable[[], float]  # runs one round, and gives the seconds for one call
type Medians = Mapping[str, float]  # by the name of the benchmark


@tracer.builds
class Op:
    __slots__ = ("__tracer_origin__",)

    def __init__(self) -> None:
        pass


def _warmed_up(shape: Shape, depth: int, function: Callable[[], object]) -> float:
    """When a trace starts or stops, the interpreter instruments each function anew on its next call."""
    shape.seconds(depth, function)
    return shape.seconds(depth, function)


def _less_the_loop(shape: Shape, depth: int, function: Callable[[], object]) -> float:
    with tracer.trace():
        idle = _warmed_up(shape, depth, IDLE)
        return shape.seconds(depth, function) - idle


def _ours(shape: Shape, depth: int) -> float:
    return _less_the_loop(shape, depth, tracer.capture)


def _jax(shape: Shape, depth: int) -> float:
    from jaxlib.xla_client import Traceback

    if Traceback.get_traceback() is None:
        raise RuntimeError("JAX's tracebacks are turned off, so its time would mean nothing")
    return _less_the_loop(shape, depth, Traceback.get_traceback)


def _probe() -> float:
    with tracer.trace():
        traced = _warmed_up(ONE_LINE, 30, Op)
    return traced - _warmed_up(ONE_LINE, 30, Op)


def _name(side: str, shape: Shape, depth: int) -> str:
    return f"{side}: {shape.name}, depth {depth}"


def _grid_timers() -> dict[str, Timer]:
    timers: dict[str, Timer] = {}
    for shape in SHAPES:
        for depth in DEPTHS:
            timers[_name("capture", shape, depth)] = partial(_ours, shape, depth)
            timers[_name("JAX", shape, depth)] = partial(_jax, shape, depth)
    return timers


def report_grid(medians: Medians) -> bool:
    rows, ratios = [], []
    for shape in SHAPES:
        row = [shape.name]
        for depth in DEPTHS:
            ours, jax = (medians[_name(side, shape, depth)] for side in ("capture", "JAX"))
            ratios.append(min(jax / ours, HIGHEST_RATIO))
            row.append(f"{ratios[-1]:.1f} ({_nanoseconds(ours)})")
        rows.append(row)
    print_table(["Shape", *(f"Depth {depth}" for depth in DEPTHS)], rows)
    mean, worst = statistics.geometric_mean(ratios), min(ratios)
    print(f"\nThe geometric mean is **{mean:.1f}** (budget: {LEAST_MEAN}),", end=" ")
    print(f"and the worst cell is **{worst:.1f}** (budget: {LEAST_WORST}).")
    return mean >= LEAST_MEAN and worst >= LEAST_WORST


def _probe_timers() -> dict[str, Timer]:
    return {
        "`tracer.capture()`": partial(_ours, ONE_LINE, 30),
        "A whole probe: event, capture and store": _probe,
        "JAX's `Traceback.get_traceback()`": partial(_jax, ONE_LINE, 30),
        "`traceback.extract_stack()`": partial(_less_the_loop, FEW_CALLS, 30, traceback.extract_stack),
    }


def report_probe(medians: Medians) -> bool:
    print_table(["At depth 30", "Time"], [[name, _nanoseconds(medians[name])] for name in _probe_timers()])
    _, probe, jax, _ = (medians[name] for name in _probe_timers())
    print(f"\nA whole probe takes **{probe / jax:.2f}** of JAX's time (budget: {MOST_FOR_A_PROBE}).")
    return probe / jax <= MOST_FOR_A_PROBE


def _thread_timers() -> dict[str, Timer]:
    return {shape.name: partial(_ours, shape, 30) for shape in (ONE_THREAD, TWO_THREADS)}


def report_threads(medians: Medians) -> bool:
    rows = [[name, _nanoseconds(medians[name])] for name in _thread_timers()]
    print_table(["Capturing at once", "Time for each capture"], rows)
    return True


_PARTS = {
    "grid": (_grid_timers, report_grid),
    "probe": (_probe_timers, report_probe),
    "threads": (_thread_timers, report_threads),
}
_NEEDS = {"grid": ["jaxlib"], "probe": ["jaxlib"], "threads": []}


def main() -> int:
    runner = pyperf.Runner(
        processes=2,
        values=10,
        loops=1,  # a round is long enough, and calibration would take one more process for each benchmark
        program_args=("-m", "perf.capture"),
        add_cmdline_args=_pass_to_worker,
    )
    parser = runner.argparser
    parser.prog, parser.description = "python -m perf.capture", __doc__
    parser.add_argument("parts", nargs="*", help="grid and probe; or threads, on free-threaded Python")
    parser.add_argument("--unjudged", action="store_true", help="exit with 0 even if a budget is broken")
    options = runner.parse_args()
    parts = choose(parser, options.parts or ["grid", "probe"], _NEEDS)
    # pyperf gives its workers a bare environment, in which TRACER_CORE would have no effect.
    settings = [name for name in os.environ if name.startswith("TRACER_")]
    options.inherit_environ = [*(options.inherit_environ or []), *settings]
    _check_that_no_frame_is_dropped()

    results = {}
    for part in parts:
        timers, _ = _PARTS[part]
        for name, timer in timers().items():
            results[name] = runner.bench_time_func(name, partial(_sum_of_rounds, timer))
    if options.worker:
        return 0

    medians = {name: result.median() for name, result in results.items()}
    broken = [part for part in parts if not _PARTS[part][1](medians)]
    if broken and not options.unjudged:
        print(f"\nBroken budgets: {', '.join(broken)}", file=sys.stderr)
        return 1
    return 0


def _pass_to_worker(command: list[str], options: argparse.Namespace) -> None:
    command += ["--", *options.parts]


def _sum_of_rounds(timer: Timer, rounds: int) -> float:
    """Noise can make a difference negative, which pyperf refuses. Raising the lowest leaves the median."""
    return max(sum(timer() for _ in range(rounds)), 1e-12)


def _check_that_no_frame_is_dropped() -> None:
    def nested(left: int) -> tracer.Origin:
        if left == 1:
            return tracer.capture()
        return nested(left - 1)

    names = [frame.name for frame in nested(max(DEPTHS)).frames()]
    if sum(name.endswith("nested") for name in names) != max(DEPTHS):
        raise RuntimeError("capture() drops frames, so its time cannot be compared with JAX's")


def _nanoseconds(seconds: float) -> str:
    return f"{seconds * 1e9:,.0f} ns"


if __name__ == "__main__":
    sys.exit(main())
