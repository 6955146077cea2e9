"""What a failure costs when the program handles it, with notes and with printed notes."""

from __future__ import annotations

import asyncio
import gc
import importlib
import random
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from .budget import Budget, Side, overhead, timed, traced

type Work = Callable[[], object]


async def _descend(left: int) -> None:
    if left == 1:
        raise ConnectionError
    await _descend(left - 1)


async def _fail_together(count: int, depth: int) -> list[Any]:
    return await asyncio.gather(*[_descend(depth) for _ in range(count)], return_exceptions=True)


def _deep_failures() -> Work:
    async def main() -> None:
        for _ in range(20):
            await _fail_together(50, depth=25)

    return lambda: asyncio.run(main())


def _failing_requests() -> Work:
    """Each request goes from a client through the whole application, in this process and with no socket."""
    import fastapi
    import httpx

    app = fastapi.FastAPI()

    @app.get("/")
    async def index() -> dict[str, int]:
        return {"failed": len(await _fail_together(10, depth=3))}

    async def main() -> None:
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://shop") as client:
            for _ in range(100):
                (await client.get("/")).raise_for_status()

    return lambda: asyncio.run(main())


def _retry_sides() -> dict[str, Side]:
    """A task starts its successor and then fails, so that each failure has a new, long origin."""
    turns = 300

    async def poll(turn: int, done: asyncio.Future[None]) -> None:
        if turn == turns:
            return done.set_result(None)
        asyncio.create_task(poll(turn + 1, done)).add_done_callback(asyncio.Task.exception)
        raise ConnectionError

    async def main() -> None:
        done = asyncio.get_running_loop().create_future()
        asyncio.create_task(poll(0, done)).add_done_callback(asyncio.Task.exception)
        await done

    plain = timed(lambda: asyncio.run(main()), turns)
    return {"over untraced": lambda: traced(plain)() - plain()}


_FIRST_FAILURE = """
import asyncio, time, fastapi, httpx

app, spent = fastapi.FastAPI(), []

async def fetch(fails):
    if fails:
        raise ConnectionError

@app.get("/")
async def index(fails: bool):
    start = time.perf_counter()
    await asyncio.gather(fetch(fails), return_exceptions=True)
    spent.append(time.perf_counter() - start)

async def main():
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://shop") as client:
        for fails in (False, True):
            await client.get(f"/?fails={fails}")

asyncio.run(main())
print(spent[-1])
"""


def _first_failure_sides() -> dict[str, Side]:
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "app.py").write_text(_FIRST_FAILURE)

    def seconds(*flags: str) -> float:
        command = [sys.executable, "-m", "tracer", "run", *flags, Path(folder.name, "app.py")]
        return float(subprocess.run(command, capture_output=True, check=True).stdout)

    return {"printed": seconds, "with notes": partial(seconds, "--notes=attached")}


def _memory_sides() -> dict[str, Side]:
    count = 2000

    def bytes_for_each() -> float:
        asyncio.run(_fail_together(1, depth=3))
        gc.collect()
        tracemalloc.start()
        kept = asyncio.run(_fail_together(count, depth=3))
        gc.collect()
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size / len(kept)

    return {"over untraced": lambda: traced(bytes_for_each)() - bytes_for_each()}


def _many_files_sides() -> dict[str, Side]:
    """Seconds for each file of a stack through that many, when the origin of each failure is new."""
    folder = tempfile.TemporaryDirectory()
    filler = "".join(f"def helper{n}(a, b):\n    return [a + b for _ in range({n})]\n" for n in range(150))
    for number in range(300):
        source = f"async def call(rest):\n    await rest.pop()(rest)\n{filler}"
        Path(folder.name, f"layer{number}.py").write_text(source)
    sys.path.append(folder.name)
    layers = [importlib.import_module(f"layer{number}").call for number in range(300)]
    order = random.Random(0)  # across rounds, so that none finds the origins of the one before

    async def innermost(_: object) -> None:
        await _fail_together(1, depth=1)

    async def seconds_for_each_file(files: int) -> float:
        spent = []
        for _ in range(21):
            rest: list[Callable[[Any], Awaitable[None]]] = [innermost, *order.sample(layers[:files], files)]
            start = time.perf_counter()
            await rest.pop()(rest)
            spent.append(time.perf_counter() - start)
        return statistics.median(spent) / files

    def side(files: int) -> Side:
        return traced(lambda: (folder, asyncio.run(seconds_for_each_file(files)))[1])

    return {"300 files": side(300), "25 files": side(25)}


_WEB = ("fastapi", "httpx")
BUDGETS = [
    overhead("tasks that fail 25 frames down, with notes", 2, _deep_failures, notes=True),
    overhead("tasks that fail 25 frames down, printed", 1.6, _deep_failures, notes="printed"),
    overhead("ten failures in a FastAPI request, printed", 1.2, _failing_requests, *_WEB, notes="printed"),
    Budget("each failure of a retry loop, with notes", _retry_sides, (), at_most=1e-3, rounds=9),
    Budget("a first failure, printed", _first_failure_sides, (), at_most=5e-3, rounds=9, needs=_WEB),
    Budget("memory for each kept failure", _memory_sides, (), at_most=500, unit="byte", rounds=3),
    Budget(
        "a failure under 300 files against 25, for each file", _many_files_sides, ("25 files",), at_most=1.5
    ),
]
