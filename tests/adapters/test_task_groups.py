"""Trio's nurseries and threads, AnyIO's task groups on each loop, and Starlette's background tasks."""

import asyncio
import os
import traceback

import pytest

import tracer
from tests.support import blamed_line, caught, fail, lines_of, note_of

pytestmark = pytest.mark.usefixtures("traced")


@pytest.fixture
def trio():
    return pytest.importorskip("trio")


@pytest.fixture
def anyio():
    return pytest.importorskip("anyio")


@pytest.fixture
def background():
    return pytest.importorskip("starlette.background")


@pytest.fixture(params=["asyncio", "uvloop", "trio"])
def run(request, anyio):
    pytest.importorskip(request.param)
    if request.param == "trio":
        return lambda main: anyio.run(main, backend="trio")
    return lambda main: anyio.run(main, backend_options={"use_uvloop": request.param == "uvloop"})


async def load(key):
    return {"a": 1}[key]


def leaves(error):
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    assert tracer.explain(error) is None
    return [leaf for member in error.exceptions for leaf in leaves(member)]


def own_lines(origin):
    return [frame.line for frame in origin.frames() if frame.filename == __file__]


def test_each_child_of_a_nursery_names_its_line_and_its_callers(trio):
    async def parent():
        async with trio.open_nursery() as inner:
            inner.start_soon(load, "a")
            inner.start_soon(load, "b")
            inner.start_soon(load, "c")

    async def main():
        async with trio.open_nursery() as outer:
            outer.start_soon(parent)

    errors = leaves(caught(lambda: trio.run(main)))
    assert len(errors) == 2
    for error in errors:
        assert tracer.explain(error).label == "the task load"
        assert own_lines(tracer.explain(error).origin)[-3:] == [
            "errors = leaves(caught(lambda: trio.run(main)))",
            "outer.start_soon(parent)",
            f'inner.start_soon(load, "{error.args[0]}")',
        ]
        assert "trio/" not in note_of(error)


def test_trios_main_task_and_its_cancellations_get_no_note(trio):
    cancellations = []

    async def wait():
        try:
            await trio.sleep_forever()
        except trio.Cancelled as cancellation:
            cancellations.append(cancellation)
            raise

    async def main():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(wait)
            nursery.cancel_scope.cancel()
        fail()

    assert tracer.explain(caught(trio.run, main)) is None
    assert [tracer.explain(each) for each in cancellations] == [None]


def test_a_system_task_of_trios_gets_no_note(trio):
    async def main():
        trio.lowlevel.current_trio_token().run_sync_soon(fail)
        await trio.sleep_forever()

    error = caught(trio.run, main)
    printed = "".join(traceback.format_exception(error))
    assert "ValueError: failed" in printed and "here:" not in printed


def test_a_reused_thread_of_trios_continues_the_job_at_hand(trio):
    async def main():
        first = await trio.to_thread.run_sync(tracer.capture)
        second = await trio.to_thread.run_sync(lambda: tracer.capture())
        assert own_lines(first)[-1].startswith("first =")
        assert [line.split()[0] for line in own_lines(second)[-2:]] == ["second", "second"]
        assert not any(line.startswith("first =") for line in own_lines(second))
        await trio.to_thread.run_sync(fail)

    error = caught(trio.run, main)
    assert blamed_line(error) == "await trio.to_thread.run_sync(fail)"
    assert tracer.explain(error).label == "the thread job fail"


def test_a_thread_job_that_trio_makes_for_itself_gets_no_note(trio, tmp_path):
    error = caught(trio.run, trio.open_file, tmp_path / "missing")
    assert isinstance(error, FileNotFoundError) and tracer.explain(error) is None


def test_a_child_of_a_task_group_names_its_line_and_its_callers(anyio, run):
    async def parent():
        async with anyio.create_task_group() as inner:
            inner.start_soon(load, "a")
            inner.start_soon(load, "b")

    async def main():
        async with anyio.create_task_group() as outer:
            outer.create_task(parent())

    (error,) = leaves(caught(run, main))
    report = tracer.explain(error)
    assert report.label == "the task load"
    assert own_lines(report.origin)[-2:] == ["outer.create_task(parent())", 'inner.start_soon(load, "b")']
    assert note_of(error).count("here:") == 1
    assert " in anyio]" in note_of(error) and "anyio/" not in note_of(error)


def test_a_child_that_fails_after_it_has_started_names_its_line(anyio, run):
    async def serve(task_status):
        task_status.started()
        await anyio.sleep(0.01)
        fail()

    async def main():
        async with anyio.create_task_group() as group:
            await group.start(serve)
            await anyio.sleep(10)

    (error,) = leaves(caught(run, main))
    assert tracer.explain(error).label == "the task serve"
    assert own_lines(tracer.explain(error).origin)[-1] == "await group.start(serve)"
    assert "".join(traceback.format_exception(error)).count("here:") == 1


def test_the_callers_behind_middleware_are_kept(run):
    middleware = pytest.importorskip("starlette.middleware.base")
    from starlette.responses import Response

    origins = []

    async def endpoint(scope, receive, send):
        origins.append(tracer.capture())
        await Response()(scope, receive, send)

    async def dispatch(request, call_next):
        return await call_next(request)

    async def ignore(message):
        pass

    async def main():
        await middleware.BaseHTTPMiddleware(endpoint, dispatch)({"type": "http"}, None, ignore)

    run(main)
    assert own_lines(origins[0])[-3:] == [
        'await middleware.BaseHTTPMiddleware(endpoint, dispatch)({"type": "http"}, None, ignore)',
        "return await call_next(request)",
        "origins.append(tracer.capture())",
    ]


@pytest.mark.parametrize(("job", "name"), [(load, "load"), (int, "int"), (os.remove, "remove")])
def test_a_background_task_names_the_line_that_added_it(background, run, job, name):
    tasks = background.BackgroundTasks()
    tasks.add_task(load, "a")
    tasks.add_task(job, "no such thing")
    tasks.add_task(load, "a")

    error = caught(run, tasks.__call__)
    assert own_lines(tracer.explain(error).origin)[-1] == 'tasks.add_task(job, "no such thing")'
    assert tracer.explain(error).label == f"the background task {name}"
    assert note_of(error).count("here:") == 1


@pytest.mark.parametrize("is_async", [True, False])
def test_what_a_background_task_builds_continues_its_line(background, run, is_async):
    origins = []

    def build():
        origins.append(tracer.capture())

    async def build_async():
        build()

    job = background.BackgroundTask([build, build_async][is_async])

    async def respond():
        await job()

    run(respond)
    assert "job = background.BackgroundTask([build, build_async][is_async])" in lines_of(origins[0])
    assert "await job()" not in lines_of(origins[0])


def test_a_task_that_fails_a_background_task_is_shown_too(background):
    async def job():
        await asyncio.gather(load("b"))

    error = caught(asyncio.run, background.BackgroundTask(job)())
    printed = "".join(traceback.format_exception(error))
    assert "background.BackgroundTask(job)" in note_of(error) and 'await asyncio.gather(load("b"))' in printed
