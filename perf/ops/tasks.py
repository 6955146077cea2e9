"""Tasks, queues and pools."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

from ..common import Work
from .workload import WIDE_MARGIN, budget, in_a_loop


def _empty_tasks(awaits: int) -> Work:
    async def nothing() -> None:
        pass

    async def main(left: int = awaits) -> None:
        if left:
            return await main(left - 1)
        for _ in range(10):
            await asyncio.gather(*[asyncio.create_task(nothing()) for _ in range(100)])

    return in_a_loop(main)


@budget(1.11, "An empty task", 1000)
def task() -> Work:
    return _empty_tasks(awaits=0)


@budget(1.14, "An empty task, made 30 awaits down", 1000)
def deep_task() -> Work:
    return _empty_tasks(awaits=30)


@budget(1.27, "A task that fails, and is handled", 500, notes="printed")
def failing() -> Work:
    async def fail() -> None:
        raise ConnectionError

    async def descend(left: int) -> object:
        if left:
            return await descend(left - 1)
        return await asyncio.gather(*[fail() for _ in range(10)], return_exceptions=True)

    async def main() -> None:
        for _ in range(50):
            await descend(25)

    return in_a_loop(main)


@budget(1.37, "The same with `notes=True`", 500, notes=True)
def failing_notes() -> Work:
    return failing()


@budget(1.50, "A task that is cancelled", 500)
def cancel() -> Work:
    async def main() -> None:
        for _ in range(10):
            waiters = [asyncio.create_task(asyncio.Event().wait()) for _ in range(50)]
            await asyncio.sleep(0)
            for waiter in waiters:
                waiter.cancel()
            await asyncio.gather(*waiters, return_exceptions=True)

    return in_a_loop(main)


@budget(1.09, "A `wait_for` that is in time", 500)
def timeout() -> Work:
    async def main() -> None:
        for _ in range(500):
            await asyncio.wait_for(asyncio.sleep(0), 1000)

    return in_a_loop(main)


@budget(1.30, "A `wait_for` that expires", 100)
def expired() -> Work:
    async def main() -> None:
        for _ in range(100):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(asyncio.Event().wait(), 1e-9)

    return in_a_loop(main)


@budget(1.80, "A `wait_for` that expires, on a task", 100)
def expired_task() -> Work:
    async def main() -> None:
        for _ in range(100):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(asyncio.create_task(asyncio.Event().wait()), 1e-9)

    return in_a_loop(main)


@budget(1.39, "An item through an `asyncio.Queue`", 4000, margin=WIDE_MARGIN)
def queue() -> Work:
    async def consume(items: asyncio.Queue[int]) -> None:
        for _ in range(4000):
            await items.get()

    async def produce() -> None:
        items: asyncio.Queue[int] = asyncio.Queue(100)
        consumer = asyncio.create_task(consume(items))
        for number in range(4000):
            await items.put(number)
        await consumer

    return in_a_loop(produce)


@budget(1.10, "An empty job in a thread pool", 1000)
def pool() -> Work:
    def work() -> object:
        all_submitted = threading.Event()
        with ThreadPoolExecutor(1) as workers:
            # Hold the worker, or the count would depend on how often it finds its queue empty.
            workers.submit(all_submitted.wait)
            jobs = [workers.submit(abs, number) for number in range(1000)]
            all_submitted.set()
        return [job.result() for job in jobs]

    return work
