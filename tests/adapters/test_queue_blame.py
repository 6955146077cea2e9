"""A worker's error is its item's for certain only if the failing statement was about that item alone."""

import asyncio
import heapq
import itertools
import logging
import queue
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor

import pytest

import tracer
from tests.support import blamed_line, caught, lines_of

pytestmark = pytest.mark.usefixtures("traced")
LAST_PUT = "jobs.put(last)"
WORKER = "return pool.submit(worker, jobs).exception()"


def error_of(worker, first, last):
    jobs = queue.Queue()
    jobs.put(first)
    jobs.put(last)
    jobs.put(None)
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(worker, jobs).exception()


def through_other_names(jobs):
    while True:
        item = jobs.get()
        pair = (
            "value",
            item,
        )
        for part in pair[1:]:
            abs(part)


def into_a_total(jobs):
    total = 0
    while True:
        total += jobs.get()


def into_a_table(jobs):
    results = {}
    for number, item in enumerate(iter(jobs.get, None)):
        results[number] = abs(item)


def by_a_check(jobs):
    while True:
        item = jobs.get()
        if not isinstance(item, int):
            raise TypeError("no number")


def in_a_case(jobs):
    while True:
        match jobs.get():
            case int():
                pass
            case str() as text:
                abs(text)


def after_counting(jobs):
    counts = defaultdict(int)
    while True:
        item = jobs.get()
        counts[item] += 1
        abs(item)


class Stepping:
    def step(self, jobs):
        self.item = jobs.get()
        abs(self.item)

    def run(self, jobs):
        while True:
            self.step(jobs)


def from_a_helper_that_may_find_none(jobs):
    def poll():
        return None if jobs.empty() else jobs.get_nowait()

    while True:
        item = poll()
        abs(item)


def in_a_fresh_container(jobs):
    while (item := jobs.get()) is not None:
        arguments = []
        arguments.append(item)
        abs(*arguments)


def after_reading_its_results(jobs):
    results = []
    while True:
        item = jobs.get()
        print(len(results))
        results.append(abs(item))


def before_passing_it_on(jobs):
    done = queue.Queue()
    while True:
        item = jobs.get()
        try:
            abs(item)
        finally:
            done.put(item)


def in_an_inner_loop(jobs):
    while True:
        item, tries = jobs.get(), 0
        while tries < 2:
            tries += 1
            if tries == 1:
                continue
            abs(item)


@pytest.mark.parametrize(
    "worker",
    [
        in_a_fresh_container,
        after_reading_its_results,
        before_passing_it_on,
        in_an_inner_loop,
        through_other_names,
        into_a_total,
        into_a_table,
        by_a_check,
        in_a_case,
        after_counting,
        Stepping().run,
        from_a_helper_that_may_find_none,
    ],
)
def test_work_on_the_item_alone_is_certain(worker):
    error = error_of(worker, 1, "bad")
    assert tracer.explain(error).certain
    assert blamed_line(error) == LAST_PUT


class Writer:
    def __init__(self):
        self.rows = []

    def flush(self):
        sum(self.rows)

    def write(self, row):
        self.rows.append(row)
        if len(self.rows) == 2:
            self.flush()


def flushing_an_attribute(jobs):
    writer = Writer()
    while (item := jobs.get()) is not None:
        writer.rows.append(item)
    writer.flush()


def through_a_buffered_writer(jobs):
    writer = Writer()
    while True:
        writer.write(jobs.get())


def adding_lists(jobs):
    rows = []
    while True:
        rows += [jobs.get()]
        if len(rows) == 2:
            sum(rows)


def grouping(jobs):
    groups = defaultdict(list)
    while True:
        key, row = "key", jobs.get()
        groups[key].append(row)
        if row == 2:
            sum(groups.pop(key))


def on_a_heap(jobs):
    heap = []
    for number in range(2):
        heapq.heappush(heap, (number, jobs.get()))
        if number:
            abs(heapq.heappop(heap)[1])


def with_the_one_before(jobs):
    before = None
    while True:
        item = jobs.get()
        if before is not None:
            item - before
        before = item


def remembering_some(jobs):
    while True:
        item = jobs.get()
        if type(item) is str:
            text = item
        else:
            abs(text)


def in_pairs(jobs):
    for rows in itertools.batched(iter(jobs.get, None), 2):
        sum(rows)


def in_slices(jobs):
    items = iter(jobs.get, None)
    while rows := list(itertools.islice(items, 2)):
        sum(rows)


def sorting_a_generator(jobs):
    def drain():
        for _ in range(2):
            yield jobs.get()

    while True:
        for row in sorted(drain(), key=repr):
            abs(row)


def retrying_inline(jobs):
    retries = deque()
    for turn in range(3):
        item = retries.popleft() if turn == 2 else jobs.get()
        retries.append(item)
        if turn == 2:
            abs(item)


def retrying_in_a_helper(jobs):
    retries = deque()

    def next_item(turn):
        if turn == 2:
            return retries.popleft()
        return jobs.get()

    for turn in range(3):
        item = next_item(turn)
        retries.append(item)
        if turn == 2:
            abs(item)


def flushing_at_the_sentinel(jobs):
    writer = Writer()
    while True:
        item = jobs.get()
        if item is None:
            return writer.flush()
        setattr(writer, "rows", [*writer.rows, item])  # noqa: B010


def closing_after_the_sentinel(jobs):
    class Sink:
        def __enter__(self):
            pass

        def __exit__(self, *exception):
            abs("bad")

    with Sink():
        while True:
            if jobs.get() is None:
                return


def borrowing(jobs):
    def give_back(item):
        jobs.put(item)

    for statement in (1, "bad"):
        item = jobs.get()
        try:
            print(item, abs(statement))
        finally:
            give_back(item)


def passing_a_token_round(jobs):
    for statement in (1, "bad"):
        token = jobs.get()
        print(token, abs(statement))
        jobs.put(token)


def flushing_in_a_callee(jobs):
    writer = Writer()

    def handle(item):
        list.append(writer.rows, item)
        if len(writer.rows) == 2:
            writer.flush()

    while True:
        handle(jobs.get())


def flushing_by_the_items_key(jobs):
    groups = defaultdict(list)

    def flush(key):
        sum(groups[key])

    while True:
        key, row = "key", jobs.get()
        groups[key].append(row)
        if row == 2:
            flush(key)


@pytest.mark.parametrize(
    "worker",
    [
        flushing_in_a_callee,
        flushing_by_the_items_key,
        flushing_an_attribute,
        through_a_buffered_writer,
        adding_lists,
        grouping,
        on_a_heap,
        with_the_one_before,
        remembering_some,
        in_pairs,
        in_slices,
        sorting_a_generator,
        retrying_inline,
        retrying_in_a_helper,
        flushing_at_the_sentinel,
        closing_after_the_sentinel,
        borrowing,
        passing_a_token_round,
    ],
)
def test_work_on_an_earlier_item_never_blames_the_last_one(worker):
    error = error_of(worker, "bad", 2)
    report = tracer.explain(error)
    assert type(error) is TypeError
    assert WORKER in [lines_of(origin)[-1] for origin in report.origins]
    assert report.certain or "1 more not shown" in str(report)


def test_a_token_that_is_dropped_is_not_blamed():
    def worker(jobs):
        for value in (1, "bad"):
            jobs.get()
            abs(value)

    assert blamed_line(error_of(worker, 1, 2)) == WORKER


def test_a_job_ends_when_a_helper_finds_no_item():
    seen = []

    def worker(jobs):
        def poll():
            return None if jobs.empty() else jobs.get_nowait()

        for _ in range(4):
            poll()
            seen.append(lines_of(tracer.capture()))

    error_of(worker, 1, 2)
    assert [any("jobs.put" in line for line in lines) for lines in seen] == [True, True, True, False]


def test_an_error_that_is_logged_later_is_uncertain(caplog):
    def worker(jobs):
        failure = None
        while True:
            item = jobs.get()
            if item is None:
                return logging.error("failed", exc_info=failure)
            try:
                abs(item)
            except TypeError as error:
                failure = error

    error_of(worker, "bad", 2)
    assert "TypeError" in caplog.text
    assert "was built here" not in caplog.text


def test_a_job_that_is_put_back_after_an_error_keeps_its_line():
    def worker(jobs):
        for attempt in range(5):
            item = jobs.get()
            if item is not None:
                try:
                    abs(item)
                except TypeError:
                    if attempt > 3:
                        raise
                    jobs.put(item)

    error = error_of(worker, "bad", 2)
    assert blamed_line(error) == "jobs.put(item)"
    assert "jobs.put(first)" in lines_of(tracer.explain(error).origin)


def test_a_new_job_at_the_address_of_a_failed_one_has_its_own_line():
    def worker(jobs):
        while True:
            function, argument = jobs.get()
            try:
                function(argument)
            except TypeError:
                jobs.put((int, argument))

    jobs, bad = queue.Queue(), "bad"
    jobs.put((abs, bad))
    with ThreadPoolExecutor(1) as pool:
        assert blamed_line(pool.submit(worker, jobs).exception()) == "jobs.put((int, argument))"


def test_the_queue_of_as_completed_starts_no_job():
    async def save(value):
        return abs(value)

    async def main():
        for done in asyncio.as_completed([asyncio.sleep(0, "bad")]):
            await asyncio.create_task(save(await done))

    assert blamed_line(caught(asyncio.run, main())) == "await asyncio.create_task(save(await done))"


def test_an_item_that_the_loop_queued_is_not_blamed():
    async def save(value):
        return abs(value)

    async def supervise(finished):
        while True:
            task = await finished.get()
            task.result()

    async def main():
        finished = asyncio.Queue()
        task = asyncio.create_task(save("bad"))
        task.add_done_callback(finished.put_nowait)
        await asyncio.create_task(supervise(finished))

    assert blamed_line(caught(asyncio.run, main())) == 'task = asyncio.create_task(save("bad"))'
