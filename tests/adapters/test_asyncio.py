import asyncio
import gc
import tracemalloc

import pytest

import tracer
from tests.support import blamed_line, caught, fail, lines_of, note_of

pytestmark = pytest.mark.usefixtures("traced")


@pytest.fixture(params=["asyncio", "eager", "uvloop"])
def run(request):
    module = pytest.importorskip("uvloop") if request.param == "uvloop" else asyncio

    def make_loop():
        loop = module.new_event_loop()
        if request.param == "eager":
            loop.set_task_factory(asyncio.eager_task_factory)
        return loop

    return lambda main: asyncio.run(main, loop_factory=make_loop)


async def parse(text, pauses=1):
    for _ in range(pauses):
        await asyncio.sleep(0)
    return int(text)


@pytest.mark.parametrize("pauses", [0, 1])
def test_each_task_has_its_own_line(run, pauses):
    async def main():
        good = asyncio.create_task(parse("1", pauses))
        bad = asyncio.create_task(parse("two", pauses))
        assert good.done() or lines_of(tracer.origin_of(good))[-1].startswith("good =")
        await asyncio.gather(good, bad)

    report = tracer.explain(caught(run, main()))
    assert report.label == "the task parse"
    assert lines_of(report.origin)[-1] == 'bad = asyncio.create_task(parse("two", pauses))'
    assert "  [" not in str(report)


def test_gather_of_coroutines(run):
    async def main():
        await asyncio.gather(parse("1"), parse("two"))

    assert blamed_line(caught(run, main())) == 'await asyncio.gather(parse("1"), parse("two"))'


def test_each_member_of_a_task_group(run):
    async def main():
        async with asyncio.TaskGroup() as group:
            group.create_task(parse("one"))
            group.create_task(parse("two"))

    async def in_a_task():
        await asyncio.create_task(main())

    group = caught(run, in_a_task())
    assert tracer.explain(group) is None
    assert list(map(blamed_line, group.exceptions)) == [
        f'group.create_task(parse("{n}"))' for n in ("one", "two")
    ]


def test_the_main_task_and_cancellation_get_no_note(run):
    async def main():
        task = asyncio.create_task(asyncio.sleep(9))
        await asyncio.sleep(0)
        task.cancel()
        await task

    assert tracer.explain(caught(run, parse("x"))) is None
    assert tracer.explain(caught(run, main())) is None


def test_run_until_complete_gets_no_note():
    loop = asyncio.new_event_loop()
    assert tracer.explain(caught(loop.run_until_complete, parse("x"))) is None
    loop.close()


def test_an_error_that_a_task_handles_gets_no_note(run):
    async def careful():
        try:
            await parse("x")
        except ValueError as error:
            return error

    async def main():
        return await asyncio.create_task(careful())

    assert tracer.explain(run(main())) is None


def test_threads(run):
    async def main():
        first = asyncio.create_task(asyncio.to_thread(fail))
        second = asyncio.get_running_loop().run_in_executor(None, fail)
        return await asyncio.gather(first, second, return_exceptions=True)

    first, second = run(main())
    assert blamed_line(first).startswith("first =") and blamed_line(second).startswith("second =")
    assert not note_of(first).endswith("]")


def test_a_chain_outlives_its_parents(run):
    async def child(results):
        await asyncio.sleep(0)
        results.set_result(asyncio.get_running_loop().run_in_executor(None, fail))

    async def parent(results):
        results.task = asyncio.create_task(child(results))

    async def main():
        results = asyncio.get_running_loop().create_future()
        await asyncio.create_task(parent(results))
        await (await results)

    origin = tracer.explain(caught(run, main())).origin
    assert [frame.name for frame in origin.frames()][-3:] == ["main", "parent", "child"]
    assert origin.frames()[0].name == "test_a_chain_outlives_its_parents"
    assert origin.format().count("  [in a task started here]\n") == 2


def test_a_task_that_nobody_awaits_is_still_logged(run, caplog):
    async def main():
        asyncio.create_task(parse("lost"))  # noqa: RUF006
        await asyncio.sleep(0.01)

    run(main())
    gc.collect()
    assert "Task exception was never retrieved" in caplog.text
    assert 'asyncio.create_task(parse("lost"))' in caplog.text.partition("was built here:")[2]


@pytest.mark.parametrize("how", ["call_soon", "call_soon_threadsafe", "call_later"])
def test_callbacks(how):
    async def main():
        loop = asyncio.get_running_loop()
        failed = loop.create_future()
        loop.set_exception_handler(lambda _, context: failed.set_result(tracer.explain(context["exception"])))
        loop.call_soon(lambda: getattr(loop, how)(*[0] * (how == "call_later"), fail))
        return await failed

    report = asyncio.run(main())
    assert report.label == "the callback fail"
    assert [frame.name for frame in report.origin.frames()][-2:] == ["main", "<lambda>"]
    assert "  [in a callback scheduled here]\n" in str(report)


def test_a_coroutine_sent_from_another_thread():
    async def main():
        loop = asyncio.get_running_loop()
        future = await asyncio.to_thread(lambda: asyncio.run_coroutine_threadsafe(parse("x"), loop))
        await asyncio.wrap_future(future)

    assert tracer.explain(caught(asyncio.run, main())).origin.frames()[-1].name == "<lambda>"


def test_tasks_that_respawn_use_bounded_memory():
    sizes = []

    async def again(left, done):
        if left % 2000 == 0:
            sizes.append(tracemalloc.get_traced_memory()[0])
        if left:
            done.task = asyncio.create_task(again(left - 1, done))
        else:
            done.set_result(tracer.capture())

    async def main():
        done = asyncio.get_running_loop().create_future()
        await again(6000, done)
        return await done

    tracemalloc.start()
    try:
        origin = asyncio.run(main())
    finally:
        tracemalloc.stop()
    assert sizes[-1] - sizes[1] < 200_000
    assert "  [earlier work is left out here]\n" in origin.format()
    assert origin.frames()[0].line == "origin = asyncio.run(main())"


def test_anyios_pool_does_not_name_its_first_user():
    anyio = pytest.importorskip("anyio")

    async def first_request():
        await anyio.to_thread.run_sync(int)

    async def main():
        await first_request()
        return await anyio.to_thread.run_sync(lambda: tracer.capture())

    names = [frame.name for frame in anyio.run(main).frames()]
    assert names[-1] == "<lambda>" and "first_request" not in names and "main" in names


def test_a_callback_that_runs_before_call_soon_threadsafe_returns():
    class Prompt(asyncio.SelectorEventLoop):
        def _write_to_self(self):  # as if the loop's thread woke at once
            self.stop()
            self.run_forever()

    loop, errors = Prompt(), []
    loop.set_exception_handler(lambda _, context: errors.append(context["exception"]))
    loop.call_soon_threadsafe(fail)
    loop.close()
    assert blamed_line(errors[0]) == "loop.call_soon_threadsafe(fail)"


def test_the_task_for_a_new_connection_gets_no_note():
    async def handle(reader, writer):
        writer.close()
        fail()

    async def main():
        errors = asyncio.Queue()
        asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.put_nowait(context))
        async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
            _, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            writer.close()
            return (await errors.get())["exception"]

    assert tracer.explain(asyncio.run(main())) is None
