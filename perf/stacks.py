"""Generated programs that call a function on stacks as real programs have them, and time that call."""

from __future__ import annotations

import _thread
import asyncio
import random
import resource
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

CALLS = 10_000  # in one round
IDLE = sys.gettrace  # a C function that does no work

type Program = Callable[..., Any]  # (function to call, turns, list for the results or None) -> seconds

_FRAMES_AROUND_THE_TRUNK = 6  # two that start the program; the loop, its body, a helper and a leaf
_USUAL_PAGE_FAULTS = 50  # those of starting a thread
_LOOP = """\
def trunk0(f, turns, kept):
    start = clock()
    for _ in range(turns):
        made = []
        body(f, made.append)
        if kept is not None:
            kept.append(made)
    return clock() - start"""


def _compile(lines: int, depth: int, awaits: bool, clock: Callable[[], float]) -> Program:
    """A trunk of different functions, then a timed loop over `lines` lines that call f by two helpers."""
    choose = random.Random(0)

    def function(head: str, result: str) -> str:
        # Frames differ in size, as real ones do.
        targets = "".join(f"v{number} = " for number in range(choose.randint(1, 9)))
        return f"{head}:\n    {targets}0\n    return {result}"

    parts = [function(f"def leaf{number}(f)", "f()") for number in range(8)]
    parts += [function(f"def helper{number}(f)", f"leaf{choose.randrange(8)}(f)") for number in range(16)]
    calls = [f"    keep(helper{choose.randrange(16)}(f))\n" for _ in range(lines)]
    parts += ["def body(f, keep):\n" + "".join(calls), _LOOP]
    trunks = depth - _FRAMES_AROUND_THE_TRUNK
    for number in range(1, trunks + 1):
        head, call = f"def trunk{number}(*args)", f"trunk{number - 1}(args[0], args[1], args[2])"
        if awaits:
            head = f"async {head}"
        if awaits and number > 1:
            call = f"await {call}"
        parts.append(function(head, call))
    namespace: dict[str, Program] = {"clock": clock}
    exec("\n".join(parts), namespace)
    return namespace[f"trunk{trunks}"]


def _directly(program: Program, function: object, turns: int, kept: object) -> Any:
    return program(function, turns, kept)  # with *args, the call would leave the interpreter's loop


def _in_a_task(program: Program, *arguments: object) -> Any:
    async def job() -> Any:
        return program(*arguments)

    return _under_awaits(job)


def _under_awaits(program: Program, *arguments: object) -> Any:
    async def main() -> Any:
        return await asyncio.create_task(program(*arguments))

    return asyncio.run(main())


def _in_a_pool_job(program: Program, *arguments: object) -> Any:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(program, *arguments).result()


def _in_threads(count: int) -> Callable[..., float]:
    """The threads start together, and the slowest one counts."""

    def run(program: Program, *arguments: object) -> float:
        seconds: list[float] = []
        all_started = threading.Barrier(count)

        def job() -> None:
            all_started.wait()
            seconds.append(program(*arguments))

        threads = [threading.Thread(target=job) for _ in range(count)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return max(seconds)

    return run


@dataclass(frozen=True)
class Shape:
    name: str
    lines: int
    start: Callable[..., float] = _directly
    keeps_results: bool = True  # until the round ends; otherwise each turn of the loop frees its own
    calls: int = CALLS
    clock: Callable[[], float] = time.thread_time  # other work on the machine then disturbs it less

    def seconds(self, depth: int, function: Callable[[], object]) -> float:
        """For one call of `function`, with its share of the loop."""
        return self._run(self._program(depth), function, self.keeps_results) / self.calls

    @cache  # noqa: B019 (shapes last as long as the process)
    def _program(self, depth: int) -> Program:
        """If a stack ends at the edge of one of CPython's chunks of frames, each call maps and unmaps memory.

        That would drown what is measured. It shows as page faults, and a few more frames get past it.
        """
        for deeper in range(depth, depth + 12, 3):
            program = _compile(self.lines, deeper, self.start is _under_awaits, self.clock)
            self._run(program, IDLE, keeps_results=False)
            faults_before = _page_faults()
            self._run(program, IDLE, keeps_results=False)
            if _page_faults() - faults_before < max(self.calls / 50, _USUAL_PAGE_FAULTS):
                return program
        raise RuntimeError(f"{self.name}: the idle loop has page faults at each depth near {depth}")

    def _run(self, program: Program, function: Callable[[], object], keeps_results: bool) -> float:
        """In a bare thread, so that the stack does not have the frames of whoever measures."""
        seconds: Future[float] = Future()
        kept: list[object] | None = [] if keeps_results else None

        def outermost() -> None:
            try:
                seconds.set_result(self.start(program, function, self.calls // self.lines, kept))
            except BaseException as error:
                seconds.set_exception(error)

        _thread.start_new_thread(outermost, ())
        return seconds.result()


def _page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


ONE_LINE = Shape("One line", 1)
SHAPES = (
    ONE_LINE,
    Shape("100 lines", 100),
    Shape("100 lines, freed", 100, keeps_results=False),
    Shape("2,000 lines", 2000),
    Shape("2,000 lines, freed", 2000, keeps_results=False),
    Shape("Each stack new", CALLS),
    Shape("In a task", 100, _in_a_task),
    Shape("Under awaits", 100, _under_awaits),
    Shape("In a pool job", 100, _in_a_pool_job),
    Shape("In a thread", 100, _in_threads(1)),
)
# Long rounds make the threads overlap for nearly all of one. Only wall time shows a wait for a lock.
ONE_THREAD = Shape(
    "One thread", 100, _in_threads(1), keeps_results=False, calls=20 * CALLS, clock=time.perf_counter
)
TWO_THREADS = replace(ONE_THREAD, name="Two threads", start=_in_threads(2))
FEW_CALLS = Shape("One line", 1, calls=200)  # for what is too slow to call 10,000 times
