"""Work that is taken from a queue continues the line that queued it."""

import asyncio
import logging
import queue
import random
import threading

import pytest

import tracer
from tests.support import blamed_line, caught, fail, lines_of

pytestmark = pytest.mark.usefixtures("traced")
KINDS = ["Queue", "LifoQueue", "PriorityQueue"]


def in_a_thread(function, *args):
    thread = threading.Thread(target=function, args=args)
    thread.start()
    thread.join()


def queued_by(origin):
    """The line before the remark on a queue, or None."""
    frames = origin.to_dicts()
    places = [index for index, frame in enumerate(frames) if "taken an item" in frame.get("remark", "")]
    return frames[places[-1] - 1]["source"].strip() if places else None


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("module", [queue, asyncio])
def test_each_item_has_its_own_line_in_any_order(module, kind, seed):
    choose, jobs, seen = random.Random(seed), getattr(module, kind)(), []
    puts = [compile("\n" * line + "jobs.put_nowait(item)", "producer.py", "exec") for line in range(60)]
    shadow = getattr(queue, kind)()

    def worker(count):
        for _ in range(count):
            jobs.get_nowait()
            seen.append(
                [frame.lineno for frame in tracer.capture().frames() if frame.filename == "producer.py"]
            )

    expected = []
    for line, put in enumerate(puts, 1):
        item = choose.choice([7, 7, 1000 + line * 37 % 60])  # one object, queued from many lines
        exec(put, {"jobs": jobs, "item": item})
        shadow.put((item, line))
        if choose.random() < 0.3:
            count = choose.randint(1, jobs.qsize())
            expected += [[shadow.get()[1]] for _ in range(count)]
            in_a_thread(worker, count)
    assert seen == expected
    assert expected


def serve_plainly(jobs, work):
    while (item := jobs.get()) is not None:
        work(item)


def serve_through_iter(jobs, work):
    for item in iter(jobs.get, None):
        work(item)


def serve_through_a_generator(jobs, work):
    def channel():
        while (item := jobs.get()) is not None:
            yield item

    for item in channel():
        work(item)


def serve_through_a_helper(jobs, work):
    def next_item():
        while True:
            try:
                return jobs.get(timeout=5)
            except queue.Empty:
                pass

    while (item := next_item()) is not None:
        work(item)


@pytest.mark.parametrize(
    "serve", [serve_plainly, serve_through_iter, serve_through_a_generator, serve_through_a_helper]
)
def test_however_a_thread_waits(serve):
    jobs, seen = queue.Queue(), []
    jobs.put("first")
    jobs.put("second")
    jobs.put(None)
    in_a_thread(serve, jobs, lambda item: seen.append(tracer.capture()))
    assert list(map(queued_by, seen)) == ['jobs.put("first")', 'jobs.put("second")']
    assert not any("Thread(" in line for line in lines_of(seen[1]))


def test_a_task_that_waits_with_a_timeout_or_only_once():
    seen = []

    async def patient(jobs):
        for _ in range(2):
            await asyncio.wait_for(jobs.get(), 5)
            seen.append(tracer.capture())
        seen.append(tracer.capture())

    async def once(jobs):
        await jobs.get()
        seen.append(tracer.capture())

    async def main():
        jobs = asyncio.Queue()
        workers = asyncio.gather(patient(jobs))
        await jobs.put(1)
        await jobs.put(2)
        await workers
        await jobs.put(3)
        await asyncio.gather(once(jobs))

    asyncio.run(main())
    assert list(map(queued_by, seen)) == [
        "await jobs.put(1)",
        "await jobs.put(2)",
        "await jobs.put(2)",
        "await jobs.put(3)",
    ]


def test_items_that_came_or_went_unseen_give_no_wrong_line():
    seen = []
    with tracer.trace():
        jobs = queue.Queue()
        jobs.put("same")
        jobs.queue.clear()
        jobs.queue.extend(["same", "same"])
        jobs.put("same")  # the only one that is known
        jobs.put(None)
        in_a_thread(serve_plainly, jobs, lambda item: seen.append(tracer.capture()))
    assert list(map(queued_by, seen)) == [None, None, 'jobs.put("same")  # the only one that is known']


def test_a_connection_from_a_pool_is_not_a_job():
    seen = []

    async def use(pool):
        connection = await pool.get()
        seen.append(tracer.capture())
        pool.put_nowait(connection)

    async def worker(jobs, pool):
        while not jobs.empty():
            await jobs.get()
            await use(pool)

    async def main():
        jobs, pool = asyncio.Queue(), asyncio.Queue()
        pool.put_nowait(object())
        await asyncio.gather(use(pool))
        await asyncio.create_task(use(pool))
        jobs.put_nowait("job")
        await asyncio.gather(worker(jobs, pool))

    asyncio.run(main())
    assert "await asyncio.create_task(use(pool))" in lines_of(seen[1])
    assert [queued_by(origin) for origin in seen[1:]] == [None, 'jobs.put_nowait("job")']


def test_whoever_returned_a_connection_is_not_the_caller_of_its_next_user():
    pool, seen = queue.Queue(), []

    class Lease:
        def __enter__(self):
            self.connection = pool.get()

        def __exit__(self, *exception):
            pool.put(self.connection)

    def borrow():
        pool.get()
        seen.append(tracer.capture())

    pool.put(object())
    with Lease():
        pass
    in_a_thread(borrow)
    assert queued_by(seen[0]) is None


def test_main_code_that_collects_a_result_goes_on_as_itself():
    results = queue.Queue()
    in_a_thread(results.put, 1)
    results.get()
    assert queued_by(tracer.capture()) is None


def test_work_that_queues_more_work_has_a_short_chain():
    jobs, sizes = queue.Queue(), []

    def crawl(item):
        sizes.append(len(tracer.capture().frames()))
        jobs.put([] if len(sizes) < 500 else None)

    jobs.put([])
    in_a_thread(serve_plainly, jobs, crawl)
    assert max(sizes) < 50


HEADING = "The worker had last taken an item that was put here:"


def last_put(error):
    report = tracer.explain(error)
    assert not report.origins
    return lines_of(report.related[HEADING])[-1]


def error_of(worker, *items):
    async def main():
        jobs = asyncio.Queue()
        for item in items:
            jobs.put_nowait(item)
        await asyncio.create_task(worker(jobs))

    return caught(asyncio.run, main())


def test_an_error_that_ends_a_worker_shows_the_put_as_a_related_place():
    async def worker(jobs):
        while True:
            (await jobs.get())()

    assert last_put(error_of(worker, int, fail)) == "jobs.put_nowait(item)"


async def finds_no_item(jobs):
    await jobs.get()
    try:
        await asyncio.wait_for(jobs.get(), 0.001)
    except TimeoutError:
        fail()


async def borrows(jobs):
    connection = await jobs.get()
    try:
        fail()
    finally:
        jobs.put_nowait(connection)


async def shuts_down(jobs):
    if not hasattr(jobs, "shutdown"):
        pytest.skip("new in Python 3.13")
    jobs.shutdown(immediate=True)
    fail()


@pytest.mark.parametrize("worker", [finds_no_item, borrows, shuts_down])
def test_a_task_without_a_job_fails_as_itself(worker):
    assert blamed_line(error_of(worker, object())) == "await asyncio.create_task(worker(jobs))"


def test_a_retry_shows_the_line_that_put_it_back():
    async def worker(jobs):
        item = await jobs.get()
        try:
            item()
        except ValueError:
            jobs.put_nowait(item)  # again
        (await jobs.get())()

    assert last_put(error_of(worker, fail)) == "jobs.put_nowait(item)  # again"


def test_a_logged_error_shows_the_put_in_place_of_the_workers_start(caplog):
    async def worker(jobs):
        item = await jobs.get()
        try:
            item()
        except ValueError:
            logging.exception("failed")
        fail()

    error_of(worker, fail)
    note = caplog.text.partition(HEADING)[2]
    assert "jobs.put_nowait(item)" in note and "create_task" not in note
    assert "was built" not in caplog.text


@pytest.mark.parametrize("size", [0, 1, 5])
@pytest.mark.parametrize("sender_is_late", [False, True])
@pytest.mark.parametrize("engine", ["trio", "anyio on asyncio", "anyio on trio"])
def test_a_channel_is_a_queue(engine, sender_is_late, size):
    anyio, trio = pytest.importorskip("anyio"), pytest.importorskip("trio")
    seen = []

    async def worker(receiver):
        if not sender_is_late:
            await anyio.sleep(0.002)
        async for item in receiver:
            seen.append(queued_by(tracer.capture()))
            item()

    async def main():
        make = trio.open_memory_channel if engine == "trio" else anyio.create_memory_object_stream
        sender, receiver = make(size)
        with sender, receiver:
            async with anyio.create_task_group() as group:
                group.start_soon(worker, receiver)
                if sender_is_late:
                    await anyio.sleep(0.002)
                await sender.send(int)
                await sender.send(str)
                await sender.send(fail)
                await anyio.sleep(5)

    group = caught(lambda: anyio.run(main, backend=engine.split()[-1]))
    assert seen == [f"await sender.send({name})" for name in ("int", "str", "fail")]
    assert last_put(group.exceptions[0]) == "await sender.send(fail)"


def test_a_worker_in_a_nursery_ends_at_its_own_task():
    trio = pytest.importorskip("trio")

    async def worker(receiver):
        (await receiver.receive())()

    async def main():
        sender, receiver = trio.open_memory_channel(1)
        sender.send_nowait(fail)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(worker, receiver)

    def run():
        trio.run(main)

    assert last_put(caught(run).exceptions[0]) == "sender.send_nowait(fail)"


def test_a_queue_holds_no_item_that_it_has_given_out():
    class Item:
        freed = False

        def __del__(self):
            Item.freed = True

    jobs = queue.Queue()
    jobs.put(Item())
    jobs.put(None)
    in_a_thread(serve_plainly, jobs, id)
    assert Item.freed


def test_the_put_stands_in_place_of_the_start_of_a_worker_that_it_ends(traced):
    async def worker(jobs):
        int(await jobs.get())

    async def main():
        jobs = asyncio.Queue()
        jobs.put_nowait("x")
        await asyncio.create_task(worker(jobs))

    report = tracer.explain(caught(asyncio.run, main()))
    assert report.origins == ()
    assert [lines_of(origin)[-1] for origin in report.related.values()] == ['jobs.put_nowait("x")']
