"""Workloads that are nothing but ops of one kind, each with its budget.

To add one, write a function that sets up and returns the work, and put `@budget` on it. The work must do
the same on every call, whatever the timing, and take a few milliseconds. Import its engine inside the
function, so that other workloads' processes do not load it.
"""

from __future__ import annotations

import asyncio  # this also turns on the event for every exception, which is the worst case for plain code
import atexit
import collections
import contextlib
import ipaddress
import json
import os
import socket
import subprocess
import tempfile
import threading
import time
import warnings
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from .common import Work

MARGIN = 0.01  # how far a ratio may be above its limit; most repeat to 0.005
WIDE_MARGIN = 0.03  # for those that vary by 0.02 from run to run


@dataclass(frozen=True)
class Workload:
    prepare: Callable[[], Work]
    op: str
    ops: int
    limit: float
    margin: float
    needs: tuple[str, ...]
    options: dict[str, Any]
    is_lasting: bool  # tracing it leaves a cost in the process, as an audit hook does


WORKLOADS: dict[str, Workload] = {}


def budget(
    limit: float,
    op: str,
    ops: int,
    *needs: str,
    margin: float = MARGIN,
    is_lasting: bool = False,
    **options: Any,
) -> Callable[[Callable[[], Work]], Callable[[], Work]]:
    """Traced with `options`, the work may take `limit` times the instructions. It does `op`, `ops` times."""

    def add(prepare: Callable[[], Work]) -> Callable[[], Work]:
        WORKLOADS[prepare.__name__] = Workload(prepare, op, ops, limit, margin, needs, options, is_lasting)
        return prepare

    return add


def in_a_loop(main: Callable[[], Coroutine[Any, Any, object]]) -> Work:
    """The loop is made once, so that its set-up is not counted."""
    loop = asyncio.new_event_loop()
    return lambda: loop.run_until_complete(main())


# Code that builds no ops


@budget(1.00, "A record that is sorted and sent through JSON", 2000, margin=WIDE_MARGIN)
def plain() -> Work:
    def work() -> object:
        records = sorted(({"x": number % 97} for number in range(2000)), key=lambda record: record["x"])
        return json.loads(json.dumps(records))

    return work


@budget(1.12, "An exception that is raised and caught", 5000, margin=WIDE_MARGIN)
def catch() -> Work:
    def fail() -> None:
        raise ValueError

    def work() -> None:
        for _ in range(5000):
            try:
                fail()
            except ValueError:
                pass

    return work


@budget(1.04, "Four library calls that use exceptions to say no", 500)
def lookups() -> Work:
    settings: collections.ChainMap[str, str] = collections.ChainMap({}, {})

    def work() -> None:
        for _ in range(500):
            os.environ.get("NOT_SET")
            settings.get("key")
            ipaddress.ip_address("::1")
            with contextlib.suppress(KeyError):
                settings["key"]

    return work


@budget(1.15, "A context manager around an unfinished generator", 1000, margin=WIDE_MARGIN)
def generators() -> Work:
    @contextlib.contextmanager
    def scope() -> Iterator[None]:
        yield

    def work() -> None:
        for _ in range(1000):
            with scope():
                any(number > 2 for number in range(9))

    return work


@budget(1.03, "`await asyncio.sleep(0)`", 2000)
def switch() -> Work:
    async def main() -> None:
        for _ in range(2000):
            await asyncio.sleep(0)

    return in_a_loop(main)


# Resources


@budget(1.15, "A file that is opened and closed, with `ResourceWarning` on", 1000, is_lasting=True)
def files() -> Work:
    warnings.simplefilter("default", ResourceWarning)

    def work() -> None:
        for _ in range(1000):
            with open(os.devnull, "rb"):
                pass

    return work


# Tasks, queues and pools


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


# Web services


def serve(app: Any, request: bytes, requests: int, connections: int = 1, debug: bool = False) -> Work:
    """uvicorn on loopback. The client shares its loop, and is bare so that it adds little to either side."""
    import uvicorn

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each response waits 40 ms
    config = uvicorn.Config(app, http="httptools", lifespan="off", log_level="warning")
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    loop = asyncio.new_event_loop()
    loop.set_debug(debug)
    loop.run_until_complete(server.startup([listener]))

    async def client() -> None:
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        for _ in range(requests):
            writer.write(request)
            response = await reader.readuntil(b"}")
            if not response.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"the request failed: {response!r}")
        writer.close()
        await writer.wait_closed()

    async def clients() -> None:
        await asyncio.gather(*[client() for _ in range(connections)])

    return lambda: loop.run_until_complete(clients())


WEB = ("fastapi", "uvicorn", "httptools")
ORDER_REQUEST = b"GET /orders/7?currency=EUR HTTP/1.1\r\nHost: shop\r\n\r\n"


@budget(1.03, "A FastAPI request under uvicorn", 100, *WEB)
def fastapi() -> Work:
    from fastapi import FastAPI

    app = FastAPI()

    @app.get("/orders/{number}")
    async def order(number: int, currency: str) -> dict[str, int | str]:
        return {"number": number, "currency": currency}

    return serve(app, ORDER_REQUEST, requests=100)


@budget(1.10, "A streaming response of one chunk", 30, *WEB)
def streaming() -> Work:
    from fastapi import FastAPI
    from fastapi.responses import StreamingResponse

    app = FastAPI()

    async def chunks() -> AsyncIterator[bytes]:
        yield b"x"

    @app.get("/")
    async def index():  # type: ignore[no-untyped-def]  # FastAPI cannot look up a local name
        return StreamingResponse(chunks())

    async def discard(message: object) -> None:
        pass

    # Under this version of ASGI, which is uvicorn's, Starlette cancels a task in each response.
    scope = {"type": "http", "asgi": {"spec_version": "2.3"}, "method": "GET", "path": "/"}

    async def main() -> None:
        for _ in range(30):
            request = {**scope, "query_string": b"", "headers": []}
            await asyncio.create_task(app(request, asyncio.Event().wait, discard))

    return in_a_loop(main)


@budget(1.03, "A Django request with three queries", 20, "django")
def django() -> Work:
    """The middleware that needs no session, and a view that gets, counts and lists rows for a template."""
    import django
    from django.conf import settings
    from django.core.handlers.wsgi import WSGIHandler
    from django.db import connection, models
    from django.http import HttpResponse
    from django.template import Context, Engine
    from django.test import RequestFactory
    from django.urls import path

    urls = ModuleType("urls")
    middleware = "security.Security common.Common csrf.CsrfView clickjacking.XFrameOptions".split()
    settings.configure(
        ROOT_URLCONF=urls,
        ALLOWED_HOSTS=["testserver"],
        MIDDLEWARE=[f"django.middleware.{name}Middleware" for name in middleware],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    )
    django.setup()

    class Book(models.Model):
        title = models.CharField(max_length=20)
        pages = models.IntegerField()

        class Meta:
            app_label = "shop"

    with connection.schema_editor() as editor:
        editor.create_model(Book)
    Book.objects.bulk_create(Book(title=f"Book {number}", pages=number) for number in range(30))
    page = Engine().from_string(
        "{{ book.title }}, of {{ count }}: {% for b in more %}{{ b.title }}{% endfor %}"
    )

    def detail(request: object, number: int) -> HttpResponse:
        book = Book.objects.get(pk=number)
        longer = Book.objects.filter(pages__gt=book.pages)
        values = {"book": book, "count": longer.count(), "more": longer.order_by("pages")[:5]}
        return HttpResponse(page.render(Context(values)))

    vars(urls)["urlpatterns"] = [path("books/<int:number>", detail)]
    application, environ = WSGIHandler(), RequestFactory().get("/books/7").environ

    def work() -> None:
        for _ in range(20):
            response = application(dict(environ), lambda status, headers: None)
            response.close()
            if response.status_code != 200:
                raise RuntimeError(f"the request failed: {response.content!r}")

    return work


# SQLAlchemy


class Sales:
    """One table, in SQLite in memory, which leaves no waiting to hide behind."""

    def __init__(self, rows: int) -> None:
        import sqlalchemy as sql
        from sqlalchemy import orm

        class Base(orm.DeclarativeBase):
            pass

        class Sale(Base):
            __tablename__ = "sale"
            id = sql.Column(sql.Integer, primary_key=True)
            shop = sql.Column(sql.Integer)
            item = sql.Column(sql.String)
            qty = sql.Column(sql.Integer)
            price = sql.Column(sql.Float)

        engine = sql.create_engine("sqlite://")
        Base.metadata.create_all(engine)
        self._rows, self.sale = rows, Sale
        self.session: Callable[[], Any] = lambda: orm.Session(engine)
        self._select, self._delete = sql.select, sql.delete

    def insert(self) -> None:
        with self.session() as session:
            session.execute(self._delete(self.sale))
            for row in range(self._rows):
                session.add(self.sale(shop=row % 100, item=f"item {row}", qty=row % 9, price=row / 4))
            session.commit()

    def update(self) -> None:
        with self.session() as session:
            for sale in session.scalars(self._select(self.sale)).all():
                sale.qty += 1
                sale.price += 1
            session.commit()


@budget(1.06, "An ORM object that is inserted", 300, "sqlalchemy")
def orm() -> Work:
    return Sales(300).insert


@budget(1.12, "An ORM object that is loaded, and changed twice", 300, "sqlalchemy")
def orm_update() -> Work:
    sales = Sales(300)
    sales.insert()
    return sales.update


@budget(1.03, "A FastAPI request with a database session", 50, *WEB, "sqlalchemy")
def fastapi_session() -> Work:
    """It is async and its driver is not, so that no thread makes the count depend on timing."""
    from fastapi import Depends, FastAPI

    sales, app = Sales(10), FastAPI()
    sales.insert()

    async def open_session() -> AsyncIterator[Any]:
        with sales.session() as session:
            yield session

    dependency = Depends(open_session)

    @app.get("/orders/{number}")
    async def order(number: int, currency: str, session: Any = dependency) -> dict[str, int | str]:
        sale = session.get(sales.sale, number)
        response = {"number": sale.id, "item": sale.item, "currency": currency}
        session.commit()
        return response

    return serve(app, ORDER_REQUEST, requests=50)


# Polars


def _queries(frame: Any, count: int) -> Work:
    from polars import col

    def work() -> None:
        for _ in range(count):
            frame.filter(col("qty") > 2).with_columns(total=col("qty") * col("price")).select("total")

    return work


@budget(1.12, "Three eager Polars calls on 100 rows", 50, "polars", margin=WIDE_MARGIN)
def polars() -> Work:
    from polars import DataFrame

    rows = range(100)
    return _queries(DataFrame({"qty": [row % 9 for row in rows], "price": [row / 4 for row in rows]}), 50)


@budget(1.60, "The same as a lazy query that is only built", 200, "polars")
def polars_build() -> Work:
    from polars import LazyFrame

    return _queries(LazyFrame({"qty": [1], "price": [1.0]}), 200)


# PyTorch


def training(model: Any, inputs: Any, steps: int) -> Work:
    """With SGD written out: torch.optim imports Dynamo, which takes minutes under valgrind."""
    import torch

    torch.set_num_threads(1)
    targets = torch.randn_like(inputs)

    def work() -> None:
        for _ in range(steps):
            torch.nn.functional.mse_loss(model(inputs), targets).backward()
            with torch.no_grad():
                for weights in model.parameters():
                    weights.add_(weights.grad, alpha=-0.001)
                    weights.grad = None

    return work


def mlp_training(width: int, batch: int, steps: int) -> Work:
    import torch

    torch.manual_seed(0)
    layers: list[Any] = [torch.nn.Linear(width, width)]
    for _ in range(5):
        layers += [torch.nn.ReLU(), torch.nn.Linear(width, width)]
    return training(torch.nn.Sequential(*layers), torch.randn(batch, width), steps)


@budget(1.20, "A training step of six layers of width 16", 20, "torch")
def torch() -> Work:
    return mlp_training(width=16, batch=4, steps=20)


# Job queues

_JOBS = 200


def _redis_socket() -> str:
    """Starts a Redis that has no TCP port. Only the client's instructions are counted."""
    folder = tempfile.TemporaryDirectory()
    path = os.path.join(folder.name, "redis")
    command = ["redis-server", "--port", "0", "--unixsocket", path, "--save", "", "--dir", folder.name]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    atexit.register(folder.cleanup)
    atexit.register(server.kill)
    while not os.path.exists(path):
        if server.poll() is not None:
            raise RuntimeError("redis-server did not start")
        time.sleep(0.01)
    return path


def _receipt(order: int, email: str) -> None:
    pass


def _queuing(send: Callable[[int, str], object]) -> Work:
    def work() -> None:
        for order in range(_JOBS):
            send(order, "ada@example.com")

    return work


@budget(1.03, "A Celery task that is queued", _JOBS, "celery", "redis")
def celery() -> Work:
    from celery import Celery

    return _queuing(Celery(broker=f"redis+socket://{_redis_socket()}").task(_receipt).delay)


@budget(1.03, "The same with `propagate=True`", _JOBS, "celery", "redis", propagate=True)
def celery_propagate() -> Work:
    return celery()


@budget(1.03, "An RQ job that is queued", _JOBS, "rq")
def rq() -> Work:
    from redis import Redis
    from rq import Queue

    jobs = Queue(connection=Redis(unix_socket_path=_redis_socket()))
    return _queuing(lambda order, email: jobs.enqueue(_receipt, order, email))


@budget(1.04, "The same with `propagate=True`", _JOBS, "rq", propagate=True)
def rq_propagate() -> Work:
    return rq()


@budget(1.03, "A Dramatiq message that is sent", _JOBS, "dramatiq", "redis")
def dramatiq() -> Work:
    from dramatiq import actor
    from dramatiq.brokers.redis import RedisBroker

    return _queuing(actor(_receipt, broker=RedisBroker(url=f"unix://{_redis_socket()}")).send)


@budget(1.06, "The same with `propagate=True`", _JOBS, "dramatiq", "redis", propagate=True)
def dramatiq_propagate() -> Work:
    return dramatiq()


# Dask and the executor


@budget(1.06, "A `dask.delayed` call, built and computed", 200, "dask")
def dask_delayed() -> Work:
    import dask

    return lambda: dask.compute([dask.delayed(abs)(number) for number in range(200)], scheduler="sync")


@budget(1.12, "An executor op that is only built", 2000)
def executor_op() -> Work:
    import executor

    def work() -> None:
        x = executor.placeholder("x")
        for _ in range(2000):
            x = -x

    return work
