"""Work that goes through a framework is never said to be built at a line that had no part in it."""

import asyncio
import threading
from concurrent.futures import Future

import pytest

import tracer
from tests.support import blamed_line, caught, fail, lines_of, note_of

pytestmark = pytest.mark.usefixtures("traced")


@pytest.fixture
def app():
    """With two middleware."""
    app = pytest.importorskip("fastapi").FastAPI()

    @app.middleware("http")
    async def timing(request, call_next):
        return await call_next(request)

    @app.middleware("http")
    async def auth(request, call_next):
        return await call_next(request)

    return app


def error_of_a_request(app):
    return caught(pytest.importorskip("starlette.testclient").TestClient(app).get, "/")


async def async_rows():
    yield fail()


def rows():
    yield fail()


@pytest.mark.parametrize("body", [async_rows, rows])
def test_a_streamed_body_names_its_response_and_middleware_folds(app, body):
    from starlette.responses import StreamingResponse

    @app.get("/")
    async def export():
        return StreamingResponse(body())

    error = error_of_a_request(app)
    assert blamed_line(error) == "return StreamingResponse(body())"
    assert tracer.explain(error).label == f"the streamed body {body.__name__}"
    assert "and the middleware auth, timing]" in note_of(error)
    assert "call_next" not in note_of(error)


def test_a_frameworks_task_is_not_built_at_a_middleware(app):
    responses = pytest.importorskip("starlette.responses")

    class Response(responses.StreamingResponse):
        async def stream_response(self, send):  # Starlette runs it in a task
            fail()

    app.get("/")(lambda: Response([]))
    assert tracer.explain(error_of_a_request(app)) is None


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_portal_call_names_its_line(backend):
    pytest.importorskip(backend)

    async def load():
        fail()

    with pytest.importorskip("anyio.from_thread").start_blocking_portal(backend) as portal:
        future = portal.start_task_soon(load)
        error = future.exception()
    assert "future = portal.start_task_soon(load)" in lines_of(tracer.explain(error).origin)
    assert tracer.explain(error).label == "the portal call load"


@pytest.mark.parametrize("way", ["method", "function", "set", "helper"])
def test_a_uvloop_thread_does_not_show_its_first_user(way):
    loop = pytest.importorskip("uvloop").new_event_loop()
    run = loop.run_forever

    def set_and_run():
        asyncio.set_event_loop(loop)
        run()

    def first_user():
        targets = {"method": run, "function": lambda: loop.run_forever(), "set": set_and_run}
        targets["helper"] = lambda: run()
        thread = threading.Thread(target=targets[way])
        thread.start()
        return thread

    thread, origin = first_user(), Future()
    loop.call_soon_threadsafe(lambda: origin.set_result(tracer.capture()))
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
    assert not any("first_user()" in line for line in lines_of(origin.result()))


def test_a_thread_continues_its_creator_before_and_after_it_runs_uvloop():
    loop, origins = pytest.importorskip("uvloop").new_event_loop(), []

    def serve():
        origins.append(tracer.capture())
        loop.call_soon(lambda: origins.append(tracer.capture()))
        loop.call_soon(loop.stop)
        loop.run_forever()
        origins.append(tracer.capture())

    thread = threading.Thread(target=serve)
    thread.start()
    thread.join()
    loop.close()
    shown = ["thread = threading.Thread(target=serve)" in lines_of(origin) for origin in origins]
    assert shown == [True, False, True]
