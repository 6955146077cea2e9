"""Which op is named when an exception has reached several."""

import asyncio
import functools
import multiprocessing
import re
import threading
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import tracer
from tests.support import Node, blamed_line, caught, evaluate, fail, lines_of, note_of
from tracer._blame import precedence, state
from tracer._capture.core import core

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
    assert tracer.explain(error).origin is None


def test_two_threads_that_claim_it_at_once_are_both_named(monkeypatch):
    error, both_have_looked, waited = ConnectionError(), threading.Barrier(2, timeout=30), set()

    def slowly(*arguments):
        if threading.get_ident() not in waited:
            waited.add(threading.get_ident())
            both_have_looked.wait()
        return state.store(*arguments)

    monkeypatch.setattr("tracer._probes.attach.store", slowly)
    with tracer.trace(notes=True), ThreadPoolExecutor(2) as pool:
        first = pool.submit(fail, error)
        second = pool.submit(fail, error)
    assert first.exception() is second.exception()
    assert sorted(line.split()[0] for line in named(error)) == ["first", "second"]


def test_a_claim_that_another_thread_has_only_begun_keeps_no_op_from_being_named():
    error = ConnectionError()
    core.ensure_state(error)
    assert blamed_line(caught(evaluate, Node(lambda: fail(error)))).startswith("assert blamed_line")


def test_a_job_that_it_was_passing_through_as_another_claimed_it_is_named():
    error = ConnectionError()
    started, raised, claimed = threading.Event(), threading.Event(), threading.Event()

    def ends_first():
        try:
            raise error
        finally:
            started.set()
            raised.wait(30)

    def ends_last():
        started.wait(30)
        try:
            raise error
        finally:
            raised.set()
            claimed.wait(30)

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(ends_first)
        second = pool.submit(ends_last)
        first.exception()
        claimed.set()
    assert second.exception() is error
    assert [line.split()[0] for line in named(error)] == ["second", "first"]


def test_an_exception_that_is_thrown_into_a_generator_names_each_job():
    error = ConnectionError()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(fail, error).exception()
        second = pool.submit(lambda: (each for each in ()).throw(error))
    assert blamed_line(second.exception()).startswith("second")


def test_an_exception_that_a_compiled_library_kept_names_each_job():
    error, library = ConnectionError(), {}
    # Cython's frames have such names, and show no `raise` instruction.
    exec(compile("def read(raises): raises()", "stream.pyx", "exec"), library)

    def raises():
        ended = (each for each in ())
        ended.close()
        return library["read"](functools.partial(ended.throw, error))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(raises).exception()
        second = pool.submit(raises)
    assert blamed_line(second.exception()).startswith("second")


@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system has no fork")
def test_an_exception_that_a_process_was_given_with_a_note_names_that_job_too():
    with tracer.trace(notes=True), ThreadPoolExecutor(1) as threads:
        error = threads.submit(fail).exception()
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as processes:
        copy = processes.submit(fail, error).exception()
    assert [line.split()[0] for line in named(copy)] == ["copy", "error"]


def test_a_callback_that_asks_for_a_result_leaves_the_job_its_blame():
    errors = []

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: errors.append(context["exception"]))
        job = loop.run_in_executor(None, fail)
        job.add_done_callback(lambda done: done.result())
        await asyncio.wait([job])

    asyncio.run(main())
    assert named(*errors) == ["job = loop.run_in_executor(None, fail)"]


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


@pytest.mark.parametrize("engine", ["asyncio", "uvloop"])
def test_a_parent_that_raises_its_childs_exception_is_a_related_place(engine):
    pytest.importorskip(engine)  # with uvloop, two adapters report each task

    async def child():
        fail()

    async def parent():
        (error,) = await asyncio.gather(child(), return_exceptions=True)
        raise error

    async def main():
        return await asyncio.gather(parent(), return_exceptions=True)

    (error,) = asyncio.run(main())
    assert "It was raised again in the task parent, made here:" in note_of(error), note_of(error)
    assert named(error) == ["(error,) = await asyncio.gather(child(), return_exceptions=True)"]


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


def hiding_twice(node):
    try:
        hiding(node)
    except RuntimeError:
        raise KeyError from None


class Translating:
    def __enter__(self):
        pass

    def __exit__(self, *exception):
        raise RuntimeError from None


def hiding_on_exit(node):
    with Translating():
        evaluate(node)


@pytest.mark.parametrize("wrapper", [hiding, hiding_twice, hiding_on_exit])
def test_a_wrapper_that_raises_from_none_keeps_the_origin(wrapper):
    node = Node(fail)
    error = caught(wrapper, node)
    assert blamed_line(error) == "node = Node(fail)"
    assert "".join(traceback.format_exception(error)).count("was built here:") == 1
    with ThreadPoolExecutor(1) as pool:
        assert named(pool.submit(wrapper, node).exception()) == ["node = Node(fail)"]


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


def minor_after_an_op():
    tracer.attach(caught(evaluate, Node(fail)), tracer.capture(), label="an aside", printed=True)


def op_after_an_aside():
    warning = UserWarning()
    tracer.attach(warning, tracer.capture(), label="an aside", printed=True)
    assert tracer.explain(caught(evaluate, Node(lambda: fail(warning)))).label == "Node"


def op_after_a_place():
    error = RuntimeError()
    tracer.attach(error, None, label="a use", related={"It was closed here:": tracer.capture()})
    report = tracer.explain(caught(evaluate, Node(lambda: fail(error))))
    assert (report.label, list(report.related)) == ("Node", ["It was closed here:"])


def later_node():
    error = caught(evaluate, Node(fail))
    again = Node(lambda: fail(error))
    assert blamed_line(caught(evaluate, again)).startswith("again")


EXAMPLES = [
    minor_after_an_op,
    op_after_an_aside,
    op_after_a_place,
    later_node,
    test_an_op_with_a_pool_of_its_own_is_named_before_its_job,
    test_an_exception_that_a_process_was_given_with_a_note_names_that_job_too,
    test_a_job_that_it_was_passing_through_as_another_claimed_it_is_named,
    test_an_exception_that_only_travels_keeps_its_first_op,
    functools.partial(test_a_parent_that_raises_its_childs_exception_is_a_related_place, "asyncio"),
    test_an_exception_that_a_breaker_raises_again_names_each_job,
]


@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.parametrize(("row", "example"), list(zip(precedence.TABLE, EXAMPLES, strict=True)))
def test_each_row_of_the_table_decides_its_example(monkeypatch, row, example):
    decided = []
    watched = row._replace(names=lambda conflict: decided.append(row) or row.names(conflict))
    monkeypatch.setattr(precedence, "TABLE", [watched if each is row else each for each in precedence.TABLE])
    example()
    assert decided
