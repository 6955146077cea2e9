"""Which op is named when an exception has reached several."""

import asyncio
import re
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

import tracer
from tests.support import Node, blamed_line, caught, evaluate, fail, lines_of, note_of

pytestmark = pytest.mark.usefixtures("traced")


def named(error):
    """The last line under each heading of the note that claims an origin."""
    blocks = re.findall(r"built here:\nTraceback.*\n((?:  .*\n?)+)", note_of(error))
    return [[line.strip() for line in block.splitlines() if line.strip(" ~^")][-1] for block in blocks]


def test_an_exception_that_a_breaker_raises_again_names_each_job():
    error = ConnectionError()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(fail, error)
        second = pool.submit(fail, error)
    assert first.exception() is second.exception()
    assert named(error) == ["second = pool.submit(fail, error)", "first = pool.submit(fail, error)"]
    assert blamed_line(error) == "second = pool.submit(fail, error)"


@pytest.mark.parametrize("keeps_the_first", [True, False])
@pytest.mark.parametrize("is_nested", [True, False])
def test_a_batcher_that_fails_every_waiter_names_each_task(keeps_the_first, is_nested):
    """A task that is not kept gives the addresses of its frame and its traceback to the next."""
    error, futures = TimeoutError(), []

    async def lookup():
        futures.append(asyncio.get_running_loop().create_future())
        await futures[-1]

    async def handler():
        await lookup()

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)
        kept = [asyncio.create_task(lookup())] * keeps_the_first
        second = asyncio.create_task(handler() if is_nested else lookup())
        await asyncio.sleep(0)
        for future in futures:
            future.set_exception(error)
        await asyncio.gather(second, *kept, return_exceptions=True)

    asyncio.run(main())
    assert [line.split()[0] for line in named(error)] == ["second", "kept"]


def test_a_broken_stream_names_each_reader():
    async def main():
        stream = asyncio.StreamReader()
        stream.set_exception(ConnectionResetError())
        for _ in await asyncio.gather(stream.read(1), return_exceptions=True):
            return await asyncio.gather(stream.read(2), return_exceptions=True)

    assert [line.split()[0] for line in named(*asyncio.run(main()))] == ["return", "for"]


def test_beyond_five_ops_none_is_certain_and_the_note_stays_short():
    error = ConnectionError()
    with ThreadPoolExecutor(1) as pool:
        for line in range(40):
            exec("\n" * line + "pool.submit(fail, error)", {"pool": pool, "fail": fail, "error": error})
    assert note_of(error).count("may have been built here:") == 5
    assert "was built here" not in note_of(error)
    assert "35 more not shown" in note_of(error)


def test_an_exception_that_only_travels_keeps_its_first_op():
    async def inner():
        fail()

    async def waits(task):
        try:
            await task
        except ValueError as error:
            raise error

    async def main():
        task = asyncio.create_task(inner())
        return await asyncio.gather(waits(task), return_exceptions=True)

    assert named(asyncio.run(main())[0]) == ["task = asyncio.create_task(inner())"]
    with ThreadPoolExecutor(2) as pool:
        job = pool.submit(fail)
        error = pool.submit(job.result).exception()
    assert named(error) == ["job = pool.submit(fail)"]


def test_a_parent_that_raises_its_childs_exception_is_a_related_place():
    async def child():
        fail()

    async def parent():
        (error,) = await asyncio.gather(child(), return_exceptions=True)
        raise error

    async def main():
        return await asyncio.gather(parent(), return_exceptions=True)

    (error,) = asyncio.run(main())
    assert named(error) == ["(error,) = await asyncio.gather(child(), return_exceptions=True)"]
    assert "It was raised again in the task parent, made here:" in note_of(error)


def test_an_op_with_a_pool_of_its_own_is_named_before_its_job():
    def waits_at_once():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(fail).result()

    def waits_later():
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(fail)
        return job.result()

    error = caught(evaluate, Node(waits_at_once))
    assert note_of(error).count("here:") == 1
    assert tracer.explain(error).label == "Node"
    report = tracer.explain(caught(evaluate, Node(waits_later)))
    (job,) = report.to_dict()["related"].values()
    assert (report.label, lines_of(tracer.Origin.from_frames(job))[-1]) == ("Node", "job = pool.submit(fail)")


def test_an_op_that_waits_for_a_job_from_elsewhere_leaves_it_the_blame():
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(fail)
        assert blamed_line(caught(evaluate, Node(job.result))) == "job = pool.submit(fail)"


def hiding(node):
    try:
        evaluate(node)
    except ValueError:
        raise RuntimeError from None


def test_a_wrapper_that_raises_from_none_keeps_the_origin():
    node = Node(fail)
    error = caught(hiding, node)
    assert blamed_line(error) == "node = Node(fail)"
    assert "".join(traceback.format_exception(error)).count("was built here:") == 1
    with ThreadPoolExecutor(1) as pool:
        assert named(pool.submit(hiding, node).exception()) == ["node = Node(fail)"]


def test_an_unrelated_error_from_none_does_not_take_that_origin():
    def unrelated():
        raise RuntimeError from None

    try:
        evaluate(Node(fail))
    except ValueError:
        error = caught(unrelated)
    assert isinstance(error.__context__, ValueError)
    assert tracer.explain(error) is None
    assert "built here" not in "".join(traceback.format_exception(error))
