"""A queue or a channel that holds tokens or connections: one request is never the caller of another."""

import asyncio
from contextlib import asynccontextmanager, suppress

import pytest

import tracer
from tests.support import fail, lines_of

anyio = pytest.importorskip("anyio")
pytestmark = pytest.mark.usefixtures("traced")


class Pool:
    def __init__(self, kind):
        if kind == "queue":
            tokens = asyncio.Queue()
            self.put, self.get, self.size = tokens.put_nowait, tokens.get, tokens.qsize
            self.ends = ()
            return
        if kind == "trio":
            sender, receiver = pytest.importorskip("trio").open_memory_channel(5)
        else:
            sender, receiver = anyio.create_memory_object_stream(5)
        self.put, self.get, self.ends = sender.send_nowait, receiver.receive, (sender, receiver)
        self.size = lambda: sender.statistics().current_buffer_used


async def in_a_task(function, *args):
    async with anyio.create_task_group() as group:
        group.start_soon(function, *args)


async def returns_it(pool, work):
    token = await pool.get()
    work()
    pool.put(token)


async def returns_it_after_an_error(pool, work):
    token = await pool.get()
    work()
    with suppress(ValueError):
        try:
            fail()
        finally:
            pool.put(token)


async def replaces_it(pool, work):
    broken = await pool.get()
    work()
    pool.put([broken])


async def has_a_child_return_it(pool, work):
    async def child(token):
        work()
        pool.put(token)

    await in_a_task(child, await pool.get())


async def leases_it(pool, work):
    @asynccontextmanager
    async def lease():
        token = await pool.get()
        yield
        pool.put(token)

    async with lease():
        work()


async def makes_one_if_there_is_none(pool, work):
    token = await pool.get() if pool.size() else object()
    work()
    pool.put(token)


async def starts_a_child_for_each(pool, work):
    for _ in range(4):
        await has_a_child_return_it(pool, work)


def work_of_the_second_request(kind, first, second, tokens=1):
    """The lines of all that it builds."""
    origins = []

    async def request_a(pool):
        await in_a_task(first, pool, list)

    async def request_b(pool):
        await in_a_task(second, pool, lambda: origins.append(tracer.capture()))

    async def main():
        pool = Pool(kind)
        for _ in range(0 if first is makes_one_if_there_is_none else tokens):
            pool.put(object())
        await in_a_task(request_a, pool)
        await in_a_task(request_b, pool)
        for end in pool.ends:
            end.close()

    anyio.run(main, backend="trio" if kind == "trio" else "asyncio")
    return [line for origin in origins for line in lines_of(origin)]


WAYS = [returns_it, returns_it_after_an_error, replaces_it, has_a_child_return_it, leases_it]


@pytest.mark.parametrize("kind", ["queue", "trio", "anyio"])
def test_a_request_continues_itself_whoever_had_the_token_before(kind):
    pytest.importorskip("trio" if kind == "trio" else "asyncio")
    pairs = [(first, second) for first in WAYS for second in WAYS]
    for first, second in [*pairs, (makes_one_if_there_is_none, makes_one_if_there_is_none)]:
        lines = work_of_the_second_request(kind, first, second)
        assert "await in_a_task(request_b, pool)" in lines, (first, second)
        assert not any("pool.put" in line or "request_a" in line for line in lines), (first, second)


@pytest.mark.parametrize("kind", ["queue", "anyio"])
def test_a_request_that_takes_many_tokens_shows_no_other_request(kind):
    lines = work_of_the_second_request(kind, starts_a_child_for_each, starts_a_child_for_each, tokens=4)
    assert "await in_a_task(request_b, pool)" in lines
    assert not any("request_a" in line for line in lines)
