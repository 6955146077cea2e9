"""What a healthy service pays: a whole request, and a queue that carries nothing."""

from __future__ import annotations

import asyncio
import queue
import socket
import threading
from collections.abc import Callable
from functools import partial
from importlib import import_module

from .budget import overhead

type Work = Callable[[], object]

_TRIPS = 20_000
_REQUEST = b"GET /orders/7?currency=EUR HTTP/1.1\r\nHost: shop\r\n\r\n"


def _requests(loop_module: str) -> Work:
    """uvicorn serves ten kept-alive connections on loopback. It starts before the clock does.

    The client shares the loop, and is bare so that it adds little to either side.
    """
    import fastapi
    import uvicorn

    app = fastapi.FastAPI()

    @app.get("/orders/{number}")
    async def order(number: int, currency: str) -> dict[str, int | str]:
        return {"number": number, "currency": currency}

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each response waits 40 ms on asyncio
    config = uvicorn.Config(app, http="httptools", lifespan="off", log_level="warning")
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    loop = import_module(loop_module).new_event_loop()
    loop.run_until_complete(server.startup([listener]))

    async def client() -> None:
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        for _ in range(100):
            writer.write(_REQUEST)
            response = await reader.readuntil(b"}")
            if not response.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"the request failed: {response!r}")
        writer.close()
        await writer.wait_closed()

    async def clients() -> None:
        await asyncio.gather(*(client() for _ in range(10)))

    return lambda: loop.run_until_complete(clients())


def _trips_between_tasks() -> Work:
    """The producer is up to 100 items ahead, so most trips cost no switch of tasks."""

    async def consume(items: asyncio.Queue[int]) -> None:
        for _ in range(_TRIPS):
            await items.get()

    async def produce() -> None:
        items: asyncio.Queue[int] = asyncio.Queue(100)
        consumer = asyncio.create_task(consume(items))
        for number in range(_TRIPS):
            await items.put(number)
        await consumer

    return lambda: asyncio.run(produce())


def _trips_between_threads() -> Work:
    def consume(items: queue.Queue[int]) -> None:
        for _ in range(_TRIPS):
            items.get()

    def produce() -> None:
        items: queue.Queue[int] = queue.Queue(100)
        consumer = threading.Thread(target=consume, args=[items])
        consumer.start()
        for number in range(_TRIPS):
            items.put(number)
        consumer.join()

    return produce


_WEB = ("fastapi", "uvicorn", "httptools")
BUDGETS = [
    overhead("a healthy FastAPI request, on asyncio", 1.03, partial(_requests, "asyncio"), *_WEB),
    overhead("a healthy FastAPI request, on uvloop", 1.03, partial(_requests, "uvloop"), *_WEB, "uvloop"),
    overhead("an empty trip through a queue, asyncio.Queue", 1.25, _trips_between_tasks),
    overhead("an empty trip through a queue, queue.Queue", 1.25, _trips_between_threads),
]
