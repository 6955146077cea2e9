"""capture() beside JAX's traceback, on stacks as programs have them: nine shapes at three depths."""

from __future__ import annotations

import asyncio
import json
import random
import statistics
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass

import tracer

DEPTHS = (12, 30, 100)
CAPTURES = 10_000  # in each round
HIGHEST_RATIO = 30  # or a time that is lost in the noise would carry the mean

type Program = Callable[..., float]  # (function to call, turns, list to keep results in) -> seconds

_LOOP = """\
def trunk0(f, turns, kept):
    start = clock()
    for _ in range(turns):
        made = []
        body(f, made.append)
        if kept is not None: kept.append(made)
    return clock() - start"""


def program_source(lines: int, trunks: int) -> str:
    """A chain of `trunks` functions, then a timed loop over `lines` lines that call f through two helpers."""
    choose = random.Random(0)

    def function(signature: str, result: str) -> str:
        # Frames differ in size, as real ones do.
        targets = "".join(f"v{number} = " for number in range(choose.randint(1, 9)))
        return f"def {signature}:\n    {targets}0\n    return {result}"

    parts = [function(f"leaf{number}(f)", "f()") for number in range(8)]
    for number in range(16):
        parts.append(function(f"helper{number}(f)", f"leaf{choose.randrange(8)}(f)"))
    calls = [f"    keep(helper{choose.randrange(16)}(f))\n" for _ in range(lines)]
    parts.append("def body(f, keep):\n" + "".join(calls))
    parts.append(_LOOP)
    for number in range(1, trunks + 1):
        parts.append(function(f"trunk{number}(*args)", f"trunk{number - 1}(args[0], args[1], args[2])"))
    return "\n".join(parts)


def _directly(program: Program, function: object, turns: object, kept: object) -> float:
    return program(function, turns, kept)  # with *args, the call would leave the interpreter's loop


def _in_a_task(program: Program, *arguments: object) -> float:
    async def job() -> float:
        return program(*arguments)

    async def main() -> float:
        return await asyncio.create_task(job())

    return asyncio.run(main())


def _in_a_pool_job(program: Program, *arguments: object) -> float:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(program, *arguments).result()


def _in_a_thread(program: Program, *arguments: object) -> float:
    seconds: list[float] = []
    thread = threading.Thread(target=lambda: seconds.append(program(*arguments)))
    thread.start()
    thread.join()
    return seconds[0]


@dataclass(frozen=True)
class Shape:
    name: str
    lines: int
    keeps_snapshots: bool = True  # until the round ends; otherwise each turn of the loop frees its own
    run: Callable[..., float] = _directly

    def program(self, depth: int) -> Program:
        trunks = depth - 8  # the loop, the body, two helpers and about four frames that start the program
        namespace: dict[str, Program] = {"clock": time.perf_counter}
        exec(program_source(self.lines, trunks), namespace)
        return namespace[f"trunk{trunks}"]

    def arguments(self, function: Callable[[], object]) -> tuple[object, ...]:
        """What a program takes to call `function` for one round."""
        turns = CAPTURES // self.lines
        if self.keeps_snapshots:
            return function, turns, []
        return function, turns, None


ONE_LINE = Shape("one line", lines=1)
SHAPES = (
    ONE_LINE,
    Shape("100 lines", lines=100),
    Shape("100 lines, freed", lines=100, keeps_snapshots=False),
    Shape("2,000 lines", lines=2000),
    Shape("2,000 lines, freed", lines=2000, keeps_snapshots=False),
    Shape("each stack new", lines=CAPTURES),
    Shape("in a task", lines=100, run=_in_a_task),
    Shape("in a pool job", lines=100, run=_in_a_pool_job),
    Shape("in a thread", lines=100, run=_in_a_thread),
)


@dataclass(frozen=True)
class Cell:
    """Each side's seconds for one capture, round by round, less those of the idle loop."""

    shape: str
    depth: int
    ours: list[float]
    jax: list[float]

    @property
    def times_as_fast(self) -> float:
        jax = max(statistics.median(self.jax), 1e-12)  # noise can make a difference negative
        return jax / max(statistics.median(self.ours), jax / HIGHEST_RATIO)


@dataclass(frozen=True)
class GridBudget:
    """Two limits on how many times as fast as JAX the cells are."""

    name: str
    least_mean: float
    least_worst: float
    rounds: int = 21
    needs: tuple[str, ...] = ("jax",)
    countable: bool = False


def _check_that_no_frame_is_dropped() -> None:
    def nested(left: int) -> tracer.Origin:
        if left == 1:
            return tracer.capture()
        return nested(left - 1)

    names = [frame.name for frame in nested(max(DEPTHS)).frames()]
    if sum(name.endswith("nested") for name in names) != max(DEPTHS):
        raise RuntimeError("capture() drops frames, so its time cannot be compared with JAX's")


def print_cells(rounds: int) -> None:
    """Measures the grid and prints it as JSON. It is one function because each frame deepens the stacks."""
    from jax._src.lib import xla_client

    _check_that_no_frame_is_dropped()
    cells = []
    with tracer.trace():
        for shape in SHAPES:
            for depth in DEPTHS:
                program = shape.program(depth)
                cell = Cell(shape.name, depth, ours=[], jax=[])
                for _ in range(rounds):
                    idle = shape.run(program, *shape.arguments(sys.gettrace))  # a C call that does no work
                    ours = shape.run(program, *shape.arguments(tracer.capture))
                    jax = shape.run(program, *shape.arguments(xla_client.Traceback.get_traceback))
                    cell.ours.append((ours - idle) / CAPTURES)
                    cell.jax.append((jax - idle) / CAPTURES)
                cells.append(asdict(cell))
    print(json.dumps(cells))


BUDGETS = [GridBudget("capture grid", least_mean=6, least_worst=2)]
