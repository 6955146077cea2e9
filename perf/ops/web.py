"""Web requests."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import AsyncIterator
from types import ModuleType
from typing import Any

from ..common import Work
from .workload import budget, in_a_loop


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
