"""What a worker builds continues the put of the item that it last took, until it asks and gets none."""

import asyncio
import logging
import queue
import threading
from collections import deque
from contextlib import suppress

import pytest

import tracer
from tests.support import caught, fail, lines_of


def serve(worker, *args):
    """Gives the item of the put that each call of `work` continues, or None."""
    seen = []

    def work(*_):
        puts = [frame.lineno for frame in tracer.capture().frames() if frame.filename == "producer.py"]
        seen.append(puts[0] if puts else None)

    thread = threading.Thread(target=worker, args=(*args, work))
    thread.start()
    thread.join()
    return seen


def put(jobs, *items):
    """Each from the line that has its number."""
    for item in items:
        exec(compile("\n" * (item - 1) + "jobs.put_nowait(item)", "producer.py", "exec"))
    return jobs


def drains(jobs, work):
    while not jobs.empty():
        batch = [jobs.get()]
        while len(batch) < 2:
            batch.append(jobs.get_nowait())
        work(batch)


def fills(jobs, work):
    batch = []
    while not jobs.empty():
        item = jobs.get()
        batch.append(item)
        if len(batch) == 2:
            work(batch)
            batch = []


def comprehends(jobs, work):
    while not jobs.empty():
        work([jobs.get() for _ in range(2)])


def collects_in_a_helper(jobs, work):
    def collect():
        batch = []
        for _ in range(2):
            item = jobs.get()
            batch.append(item)
        return batch

    while not jobs.empty():
        work(collect())


def comprehends_in_a_helper(jobs, work):
    def collect():
        return [jobs.get() for _ in range(2)]

    while not jobs.empty():
        work(collect())


def pairs(jobs, work):
    while not jobs.empty():
        left = jobs.get()
        right = jobs.get()
        work(left, right)


@pytest.mark.parametrize(
    "worker", [drains, fills, comprehends, collects_in_a_helper, comprehends_in_a_helper, pairs]
)
def test_a_batch_continues_its_last_item(worker, traced):
    assert serve(worker, put(queue.Queue(), 1, 2, 3, 4)) == [2, 4]


def test_three_items_at_a_time(traced):
    def triples(jobs, work):
        while not jobs.empty():
            work(jobs.get(), jobs.get(), jobs.get())

    assert serve(triples, put(queue.Queue(), 1, 2, 3, 4, 5, 6)) == [3, 6]


def idles_in_a_handler(jobs, work):
    for _ in range(3):
        try:
            item = jobs.get(timeout=0)
        except queue.Empty:
            work()
            continue
        work(item)


def idles_after_a_helper(jobs, work):
    def poll():
        with suppress(queue.Empty):
            return jobs.get_nowait()

    for _ in range(3):
        work(poll())


def idles_with_none(jobs, work):
    for _ in range(3):
        try:
            item = jobs.get_nowait()
        except queue.Empty:
            item = None
        work(item)


def idles_after_a_block(jobs, work):
    for _ in range(3):
        with suppress(queue.Empty):
            jobs.get_nowait()
        work()


def idles_after_a_test(jobs, work):
    for _ in range(3):
        if jobs.empty():
            work()
        else:
            work(jobs.get())


@pytest.mark.parametrize(
    "worker",
    [idles_in_a_handler, idles_with_none, idles_after_a_block, idles_after_a_helper],
)
def test_an_idle_worker_has_no_job(worker, traced):
    assert serve(worker, put(queue.Queue(), 1, 2)) == [1, 2, None]


def test_a_worker_that_does_not_ask_again_keeps_its_last_item(traced):
    assert serve(idles_after_a_test, put(queue.Queue(), 1, 2)) == [1, 2, 2]


def primes(jobs, work):
    item = jobs.get()
    while item != 3:
        work(item)
        item = jobs.get()


def hurries(jobs, work):
    for _ in range(2):
        try:
            item = jobs.get_nowait()
        except queue.Empty:
            item = jobs.get()
        work(item)


def keeps_lists(jobs, work):
    results, visited = [], []
    for _ in range(2):
        item = jobs.get()
        if item not in visited:
            visited.append(item)
        parts = []
        parts.append(item)
        results.append(work(parts))
    return results


def delegates(jobs, work):
    def serve_one():
        item = jobs.get()
        work(item)

    for _ in range(2):
        serve_one()


@pytest.mark.parametrize("worker", [primes, hurries, keeps_lists, delegates])
def test_one_item_at_a_time_is_no_batch(worker, traced):
    assert serve(worker, put(queue.Queue(), 1, 2, 3)) == [1, 2]


def connects_for_each(jobs, pool, work):
    while not jobs.empty():
        item = jobs.get()
        connection = pool.get()
        pool.put(connection)
        work(item)


def connects_first(jobs, pool, work):
    def connect():
        return pool.get()

    connection = connect()
    while not jobs.empty():
        work(jobs.get(), connection)


@pytest.mark.parametrize("worker", [connects_for_each, connects_first])
def test_a_connection_does_not_take_the_place_of_the_job(worker, traced):
    assert serve(worker, put(queue.Queue(), 1, 2), put(queue.Queue(), 8, 9)) == [1, 2]


def test_what_was_given_back_is_no_job(traced):
    def borrows(pool, work):
        for _ in range(2):
            connection = pool.get()
            try:
                work(connection)
            finally:
                pool.put(connection)

    assert serve(borrows, put(queue.Queue(), 8)) == [8, None]


def test_a_worker_of_two_queues(traced):
    def prefers(urgent, others, work):
        for _ in range(3):
            if urgent.empty():
                item = others.get()
            else:
                item = urgent.get()
            work(item)

    others = queue.Queue()
    others.queue.append("unseen")
    assert serve(prefers, put(queue.Queue(), 1), put(others, 2)) == [1, None, 2]


def test_an_item_that_was_swapped_between_two_traces():
    jobs = queue.Queue()
    with tracer.trace():
        put(jobs, 1)
    jobs.put(jobs.get())
    with tracer.trace():
        assert serve(idles_after_a_test, put(jobs, 2)) == [None, 2, 2]


def test_a_queue_that_drops_items_itself_is_not_read_at_each_put(traced):
    class Items(deque):
        reads = 0

        def __iter__(self):
            Items.reads += 1
            return super().__iter__()

    jobs = queue.Queue()
    jobs.queue = Items(maxlen=800)
    for item in range(1600):
        jobs.put(item)
    assert Items.reads < 20


def test_a_handler_that_serves_both_the_wait_and_the_job(traced, caplog):
    async def worker(jobs):
        for _ in range(2):
            try:
                item = await asyncio.wait_for(jobs.get(), 0.01)
                item()
            except Exception:
                logging.exception("failed")

    async def main():
        jobs = asyncio.Queue()
        jobs.put_nowait(fail)
        await asyncio.create_task(worker(jobs))

    asyncio.run(main())
    assert ["put_nowait(fail)" in record.exc_text for record in caplog.records] == [True, False]


def test_a_task_that_idles_after_a_timeout(traced):
    async def worker(jobs, work):
        for _ in range(3):
            with suppress(TimeoutError):
                async with asyncio.timeout(0.01):
                    await jobs.get()
            work()

    async def main(jobs, work):
        await asyncio.create_task(worker(jobs, work))

    assert serve(lambda *given: asyncio.run(main(*given)), put(asyncio.Queue(), 1, 2)) == [1, 2, None]


def fails_in_its_first_job(jobs):
    while (item := jobs.get()) is not None:
        item()


def fails_in_a_helper(jobs):
    def serve_one():
        item = jobs.get()
        item()

    while True:
        serve_one()


@pytest.mark.parametrize("worker", [fails_in_its_first_job, fails_in_a_helper])
def test_the_job_that_ends_a_worker_is_named(worker, traced):
    async def run(jobs):
        worker(jobs)

    async def main():
        jobs = queue.Queue()
        jobs.put(fail)
        await asyncio.create_task(run(jobs))

    (last_put,) = tracer.explain(caught(asyncio.run, main())).related.values()
    assert lines_of(last_put)[-1] == "jobs.put(fail)"


def test_items_that_were_swapped_behind_the_queues_back(traced):
    """One object stands for two at the same address, so that the allocator has no say."""
    jobs = put(queue.Queue(), 1, 2)
    jobs.queue.clear()
    jobs.queue.extend([1, 2])
    assert serve(idles_after_a_test, put(jobs, 3)) == [None, None, 3]
    put(jobs, 1).queue.pop()
    jobs.queue.append(1)
    assert serve(idles_after_a_test, jobs) == [None, None, None]


def test_priorities_that_were_changed_in_place(traced):
    """Each new tuple tends to get the address of the one that was replaced before it."""
    jobs = queue.PriorityQueue()
    for line in (1, 2, 3):
        exec(compile("\n" * (line - 1) + "jobs.put((line, line))", "producer.py", "exec"))
    for index in range(3):
        jobs.queue[index] = (-jobs.queue[index][0], index)
    jobs.queue.sort()
    assert serve(idles_after_a_test, jobs) == [None, None, None]


def test_a_new_tuple_is_not_the_one_that_the_worker_unpacked(traced):
    def crawls(jobs, work):
        while not jobs.empty():
            depth, limit = jobs.get()
            work()
            if depth < limit:
                jobs.put((depth + 1, limit))

    jobs = queue.Queue()
    exec(compile("jobs.put((0, len('ab')))", "producer.py", "exec"))
    assert serve(crawls, jobs) == [1, 1, 1]


def test_the_stages_of_a_pipeline_may_share_a_function(traced):
    def stage(source, sink, work):
        while not source.empty():
            sink.put(source.get())
            work()

    first, second = put(queue.Queue(), 1, 2), queue.Queue()
    assert serve(stage, first, second) == serve(stage, second, queue.Queue()) == [1, 2]


def test_a_worker_that_puts_a_job_back_does_not_return_to_an_old_one(traced):
    def postpones(settings, jobs, work):
        settings.get()
        jobs.get()
        jobs.put(jobs.get())
        work(jobs.get())

    assert serve(postpones, put(queue.Queue(), 9), put(queue.Queue(), 1, 2)) == [None]


def test_after_a_loan_the_job_is_not_called_the_last_item(traced):
    async def worker(urgent, others):
        urgent.get()
        others.put(others.get())
        others.get()
        fail()

    async def main():
        await asyncio.create_task(worker(put(queue.Queue(), 1), put(queue.Queue(), 2)))

    related = tracer.explain(caught(asyncio.run, main())).related
    assert list(related) == ["The worker had earlier taken an item that was put here:"]


@pytest.mark.parametrize("takes", ["own engine", "engine own engine", "own own engine own own engine"])
@pytest.mark.parametrize("kind", [asyncio.Queue, queue.Queue])
def test_an_item_is_not_called_the_last_if_an_engine_takes_for_the_worker_too(traced, kind, takes):
    async def worker(jobs):
        for taker in takes.split():
            if taker == "own":
                jobs.get_nowait()
            else:
                await (
                    asyncio.to_thread(jobs.get) if kind is queue.Queue else asyncio.create_task(jobs.get())
                )
        fail()

    async def main():
        await asyncio.create_task(worker(put(kind(), *range(1, 7))))

    related = tracer.explain(caught(asyncio.run, main())).related
    assert list(related) == ["The worker had earlier taken an item that was put here:"]


@pytest.mark.parametrize("name", ["serve", "shutdown", "wait_for", "get", "run_forever"])
def test_the_name_of_a_function_changes_nothing(name, traced):
    def takes(jobs, work):
        work(jobs.get())

    takes.__code__ = takes.__code__.replace(co_name=name, co_qualname=name)
    assert serve(takes, put(queue.Queue(), 1)) == [1]
