"""running(), and when a note is replaced."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import tracer
from tests.support import Node, blamed_line, caught, evaluate, fail, lines_of, note_of

FIRST, SECOND = (tracer.Origin.from_frames([("ops.py", 1, "f", name)]) for name in ("first", "second"))


def outermost():
    return lines_of(tracer.capture())[0]


def test_captures_continue_the_innermost_running_op():
    with tracer.running(FIRST, "op"):
        with tracer.running(SECOND, "op"):
            assert outermost() == "second"
        origin = tracer.capture()
    assert lines_of(origin) == ["first", "origin = tracer.capture()"]
    assert outermost().startswith("assert outermost()")


def test_the_fields_can_be_set_for_each_op():
    with tracer.running(None, "idle") as now:
        assert outermost().startswith("assert outermost()")
        now.origin, now.label, now.within = SECOND, "add", FIRST
        origin = tracer.capture()
    assert lines_of(origin) == ["first", "second", "origin = tracer.capture()"]
    assert (now.origin, now.label, now.within) == (SECOND, "add", FIRST)


def test_ops_that_respawn_within_a_call_stay_bounded():
    origin = SECOND
    for _ in range(1000):
        with tracer.running(origin, "op", within=FIRST):
            origin = tracer.capture()
    assert len(origin.frames()) < 300


def test_it_can_be_entered_on_behalf_of_the_caller():
    @contextmanager
    def step():
        with tracer.running(FIRST, "op"):
            yield

    with step():
        assert outermost() == "first"
    with ExitStack() as stack:
        stack.enter_context(tracer.running(SECOND, "op"))
        assert outermost() == "second"


def test_other_threads_and_tasks_are_not_running_the_op():
    async def runs_op():
        with tracer.running(FIRST, "op"):
            await asyncio.sleep(0)
            return outermost()

    async def bystander():
        return outermost()

    async def main():
        return await asyncio.gather(runs_op(), bystander())

    assert [line == "first" for line in asyncio.run(main())] == [True, False]
    with tracer.running(FIRST, "op"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(outermost).result() != "first"


def test_an_exception_that_another_op_raises_again_gets_a_new_note(traced):
    error = ValueError()
    error.add_note("the program's own")
    caught(evaluate, Node(lambda: fail(error)))
    again = Node(lambda: fail(error))
    caught(evaluate, Node(abs, again))
    assert blamed_line(error) == "again = Node(lambda: fail(error))"
    assert error.__notes__ == ["the program's own"] and "was built here:" in note_of(error)


def test_an_exception_on_its_way_out_keeps_the_first_note():
    error = ValueError()
    with tracer.running(SECOND, "outer"):
        with tracer.running(FIRST, "inner"):
            tracer.attach(error, FIRST, label="inner")
        tracer.attach(error, SECOND, label="outer")
    assert "inner" in note_of(error)


def test_setting_the_origin_starts_a_new_op():
    error = ValueError()
    with tracer.running(FIRST, "op") as now:
        tracer.attach(error, FIRST, label="op")
        now.origin = SECOND
        tracer.attach(error, SECOND, label="op")
    assert blamed_line(error) == "second"


def test_an_op_starts_when_it_is_entered():
    error, prepared = ValueError(), tracer.running(SECOND, "op")
    tracer.attach(error, FIRST, label="op")
    with prepared:
        tracer.attach(error, SECOND, label="op")
    assert blamed_line(error) == "second"


def test_only_the_running_op_replaces_a_note():
    error = ValueError()
    tracer.attach(error, FIRST, label="op")
    tracer.attach(error, SECOND, label="op")
    with tracer.running(tracer.capture(), "bystander"):
        tracer.attach(error, SECOND, label="op")
    assert blamed_line(error) == "first"


def test_awaiting_a_failed_task_keeps_its_note(traced):
    async def work():
        evaluate(Node(fail))

    async def main():
        task = asyncio.create_task(work())
        return [
            note_of(error) for _ in range(2) for error in await asyncio.gather(task, return_exceptions=True)
        ]

    first, second = asyncio.run(main())
    assert first is second


def test_a_stale_note_is_removed_even_when_notes_are_off():
    error = ValueError()
    with tracer.trace(notes=True):
        tracer.attach(error, FIRST, label="op")
    with tracer.trace(notes=False), tracer.running(SECOND, "op"):
        tracer.attach(error, SECOND, label="op")
    assert (error.__notes__, blamed_line(error)) == ([], "second")
