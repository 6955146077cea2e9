"""Times workloads and prints the tables of docs/performance.md. It judges nothing: times vary too much."""

from __future__ import annotations

import argparse
import gc
import json
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

import tracer

from . import fused, ops, programs
from .common import Work, choose, print_table, print_versions
from .ops.web import WEB

_LEAST_ROUNDS = 5

type Mode = Callable[[], AbstractContextManager[object]]
type Side = tuple[Work, Mode]
type Seconds = list[float]  # of one side, round by round


@dataclass(frozen=True)
class Row:
    """`sides` sets up, and gives the baseline and then what is compared with it."""

    labels: list[str]
    sides: Callable[[], list[Side]]
    needs: tuple[str, ...]
    ops: int = 1


@dataclass(frozen=True)
class Table:
    heads: list[str]
    rows: dict[str, Row]
    cells: Callable[..., list[str]]  # from the seconds of each side
    seconds: float  # to spend on each row


def _in_modes(prepare: Callable[[], Work], *modes: Mode) -> list[Side]:
    work = prepare()
    return [(work, mode) for mode in (nullcontext, *modes)]


def ratio(above: Seconds, below: Seconds) -> str:
    """The median of the rounds' ratios, with its quartiles. Pairing the rounds cancels a slow drift."""
    ratios = [one / other for one, other in zip(above, below, strict=True)]
    if len(ratios) == 1:
        return f"{ratios[0]:.2f}"
    lower, median, upper = statistics.quantiles(ratios, method="inclusive")
    return f"{median:.2f} ({lower:.2f} to {upper:.2f})"


def _milliseconds(seconds: Seconds) -> str:
    return f"{statistics.median(seconds) * 1e3:,.1f} ms"


# Programs


def _program(label: str, prepare: Callable[[], Work], *needs: str) -> Row:
    return Row([label], partial(_in_modes, prepare, tracer.trace), needs)


_PROGRAMS = Table(
    ["Program", "Untraced", "Traced over untraced"],
    {
        "dask_array": _program("A Dask array job, 16 chunks", programs.dask_array, "dask"),
        "dask_frame": _program("A Dask DataFrame job, a million rows", programs.dask_frame, "dask", "pandas"),
        "polars_query": _program("A Polars query, two million rows", programs.polars_query, "polars"),
        "service": _program("200 FastAPI requests, with two tasks each", programs.service, *WEB),
        "task_tree": _program("A tree of 9,330 empty tasks", programs.task_tree),
        "orm_session": _program(
            "Inserting and updating 1,000 ORM objects", programs.orm_session, "sqlalchemy"
        ),
        "thread_pool": _program("Hashing 200 buffers in a thread pool", programs.thread_pool),
        "figure": _program("Building and saving a matplotlib figure", programs.figure, "matplotlib"),
        "mlp": _program("Five PyTorch steps of an MLP of width 256", programs.mlp, "torch"),
        "transformer": _program(
            "A PyTorch step of a transformer of width 256", programs.transformer, "torch"
        ),
        "executor_training": _program("200 training steps on the executor", programs.executor_training),
    },
    lambda untraced, traced: [_milliseconds(untraced), ratio(traced, untraced)],
    seconds=3,
)


# One op of each kind


def _op(workload: ops.Workload) -> Row:
    sides = partial(_in_modes, workload.prepare, partial(tracer.trace, **workload.options))
    return Row([workload.op], sides, workload.needs, workload.ops)


def op_cells(untraced: Seconds, traced: Seconds) -> list[str]:
    added = [one - other for one, other in zip(traced, untraced, strict=True)]
    return [f"{statistics.median(seconds) * 1e6:,.2f} µs" for seconds in (untraced, added)]


_OPS = Table(
    ["One op", "Untraced", "Tracing adds"],
    {name: _op(workload) for name, workload in ops.WORKLOADS.items()},
    op_cells,
    seconds=0.6,
)


# The debug modes that tracing replaces


def _asyncio_debug_sides() -> list[Side]:
    """Debug mode is a setting of the loop, so that side has a loop and a server of its own."""
    plain, debugged = programs.service(), programs.service(debug=True)
    return [(plain, nullcontext), (plain, tracer.trace), (debugged, nullcontext)]


@contextmanager
def _tracemalloc() -> Iterator[None]:
    tracemalloc.start(10)
    try:
        yield
    finally:
        tracemalloc.stop()


def _anomaly_mode() -> AbstractContextManager[object]:
    import torch

    return torch.autograd.set_detect_anomaly(True)


_DEBUG_MODES = Table(
    ["Debug mode", "Program", "Tracing", "That mode"],
    {
        "asyncio_debug": Row(["asyncio's debug mode", "The FastAPI service"], _asyncio_debug_sides, WEB),
        "tracemalloc": Row(
            ["tracemalloc with ten frames", "The FastAPI service"],
            partial(_in_modes, programs.service, tracer.trace, _tracemalloc),
            WEB,
        ),
        "anomaly": Row(
            ["Autograd's anomaly mode", "The MLP"],
            partial(_in_modes, programs.mlp, tracer.trace, _anomaly_mode),
            ("torch",),
        ),
        "nan_check": Row(
            ["The same, against `--check-nan-inf`", "The MLP"],
            partial(_in_modes, programs.mlp, partial(tracer.trace, check_nan_inf=True), _anomaly_mode),
            ("torch",),
        ),
    },
    lambda untraced, traced, debugged: [ratio(traced, untraced), ratio(debugged, untraced)],
    seconds=3,
)


# The executor


def _race(label: str, prepare: Callable[[], fused.Race], *needs: str) -> Row:
    return Row([label], lambda: [(work, nullcontext) for work in prepare()], needs)


_EXECUTOR = Table(
    ["Program", "Without the executor", "Times as fast with it"],
    {
        "arithmetic": _race("`fuse`: arithmetic on three arrays of 5 million floats", fused.arithmetic),
        "numexpr": _race("The same, against numexpr", fused.beside_numexpr, "numexpr"),
        "option_prices": _race("`fuse`: option prices, with SciPy's `ndtr`", fused.option_prices, "scipy"),
        "stencil": _race("`fuse`: a stencil on a grid of 2,000 by 2,000", fused.stencil),
        "network": _race("`fuse`: a network layer, which is mostly `@`", fused.network),
        "small_arrays": _race("`fuse`: a power iteration on small arrays", fused.small_arrays),
        "large_graph": _race("A graph of ten ops on 10 million floats", fused.large_graph),
        "small_graph": _race("A prepared graph of 1,000 ops on 8 floats", fused.small_graph),
    },
    lambda without, with_it: [_milliseconds(without), ratio(without, with_it)],
    seconds=2,
)

_TABLES = [_PROGRAMS, _OPS, _DEBUG_MODES, _EXECUTOR]
_ROWS = {name: row for table in _TABLES for name, row in table.rows.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m perf.times", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="time only these workloads")
    parser.add_argument("--scale", type=float, default=1, help="of the time for each; 0 runs one round")
    parser.add_argument("--worker", type=float, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker is not None:
        print(json.dumps(_measure(_ROWS[options.names[0]], options.worker)))
        return

    names = choose(parser, options.names, {name: row.needs for name, row in _ROWS.items()})
    print_versions()
    for table in _TABLES:
        chosen = [name for name in table.rows if name in names]
        if chosen:
            print_table(table.heads, (_cells(table, name, options.scale) for name in chosen))


def _cells(table: Table, name: str, scale: float) -> list[str]:
    """In a fresh process, so that no workload inherits the heap or the adapters of another."""
    command = [sys.executable, "-m", "perf.times", f"--worker={table.seconds * scale}", name]
    return table.rows[name].labels + table.cells(*json.loads(subprocess.check_output(command)))


def _measure(row: Row, seconds: float) -> list[Seconds]:
    sides = row.sides()
    if seconds:
        for side in sides:
            _time(side)  # loads the adapters
    gc.collect()
    gc.freeze()  # or each full collection walks the engine's modules, on whichever side happens to start it

    samples: list[Seconds] = [[] for _ in sides]
    order = list(range(len(sides)))
    deadline = time.perf_counter() + seconds
    least_rounds = _LEAST_ROUNDS if seconds else 1
    while len(samples[0]) < least_rounds or time.perf_counter() < deadline:
        for index in order:
            samples[index].append(_time(sides[index], warm_up=row.ops > 1) / row.ops)
        order.reverse()  # so that no side always runs after the same one
    return samples


def _time(side: Side, warm_up: bool = False) -> float:
    work, mode = side
    with mode():
        if warm_up:
            work()  # starting a trace undoes the interpreter's specialisations, which short work would feel
        gc.collect()
        start = time.perf_counter()
        work()
        return time.perf_counter() - start


if __name__ == "__main__":
    main()
