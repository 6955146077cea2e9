"""A cancellation or a done callback is never shown under a line that had no part in it."""

import asyncio
import traceback
from concurrent.futures import Future
from functools import partial

import pytest

from tests.support import blamed_line, caught, fail

pytestmark = pytest.mark.usefixtures("traced")


def canceller_in(error):
    return "".join(traceback.format_exception(error)).partition("It was cancelled here:")[2]


async def end_of(task):
    try:
        await task
    except asyncio.CancelledError as error:
        return error


def test_a_cancellation_that_was_survived_is_not_blamed_for_a_later_one():
    waits = []

    async def stubborn():
        for attempt in range(2):
            waits[:] = [asyncio.get_running_loop().create_future()]
            try:
                await waits[0]
            except asyncio.CancelledError:
                if attempt:
                    raise

    async def main():
        task = asyncio.create_task(stubborn())
        await asyncio.sleep(0)
        task.cancel("survived")
        await asyncio.sleep(0)
        waits[0].set_result(None)
        task.cancel("too late to wake it")
        return await end_of(task)

    assert canceller_in(asyncio.run(main())) == ""


def test_a_cancellation_that_the_loop_passes_on_is_not_blamed_on_the_line_that_runs_the_loop():
    async def shielded(inner):
        await asyncio.shield(inner)

    async def main():
        inner = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(shielded(inner))
        await asyncio.sleep(0)
        inner.cancel()
        return await end_of(task)

    assert canceller_in(asyncio.run(main())) == ""


def test_a_cancellation_that_was_scheduled_shows_where():
    async def main():
        task = asyncio.create_task(asyncio.sleep(9))
        asyncio.get_running_loop().call_later(0.001, task.cancel)
        return await end_of(task)

    assert "call_later(0.001, task.cancel)" in canceller_in(asyncio.run(main()))


def test_a_timeout_names_its_task_once():
    async def main():
        await asyncio.wait_for(asyncio.create_task(asyncio.sleep(9)), 0.001)

    text = "".join(traceback.format_exception(caught(asyncio.run, main())))
    assert text.count("The failing operation") == 1


def test_one_function_that_is_added_twice_as_a_done_callback(caplog):
    def finish(action, _):
        action()

    async def main():
        task = asyncio.create_task(asyncio.sleep(0))
        task.add_done_callback(partial(finish, int))
        task.add_done_callback(partial(finish, fail))
        await task

    asyncio.run(main())
    assert "partial(finish, int)" not in caplog.text
    assert "Its future was made here" in caplog.text


def test_callbacks_that_are_added_to_a_finished_future(caplog):
    future = Future()
    future.set_result(None)
    for action in (int, int):
        future.add_done_callback(partial(lambda action, _: action(), action))
    future.add_done_callback(partial(lambda action, _: action(), fail))  # this one
    assert blamed_line(caplog.records[0].exc_info[1]).endswith("# this one")


def test_the_done_callback_of_a_cancelled_future_is_not_inspected(traced):
    asked = []

    class Proxy:
        def __getattr__(self, name):
            asked.append(name)
            raise AttributeError(name)

        def __call__(self, future):
            asked.append("called")

    async def main():
        future = asyncio.get_running_loop().create_future()
        future.add_done_callback(Proxy())
        future.cancel()
        await asyncio.sleep(0)

    asyncio.run(main(), debug=False)
    assert asked == ["called"]
