"""Work that is lost, cancelled, late or stuck."""

import asyncio
import gc
import os
import signal
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

import tracer
from tests.support import blamed_line, caught, fail, lines_of, note_of, run_python, write_source
from tracer._capture.core import CORE_NAME

pytestmark = pytest.mark.usefixtures("traced")
needs_c = pytest.mark.skipif(CORE_NAME != "c", reason="the Python core loses an origin to the collector")


@pytest.fixture(params=["asyncio", "uvloop"])
def run(request):
    return pytest.importorskip(request.param).run


def printed(error):
    return "".join(traceback.format_exception(error))


async def forever():
    await asyncio.get_running_loop().create_future()


@needs_c
def test_a_task_that_is_destroyed_while_pending(run, caplog):
    async def main():
        asyncio.create_task(forever())  # noqa: RUF006
        await asyncio.sleep(0)
        gc.collect()

    run(main())
    (record,) = caplog.records
    assert "built here" not in record.getMessage()
    assert "asyncio.create_task(forever())" in caplog.text.partition("the task forever, was built here:")[2]


@needs_c
def test_origin_of_a_task_in_the_exception_handler(run):
    seen = []

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: seen.append(tracer.origin_of(context["task"])))
        asyncio.create_task(forever())  # noqa: RUF006
        await asyncio.sleep(0)
        gc.collect()

    run(main())
    assert lines_of(*seen)[-1].startswith("asyncio.create_task(forever())")


def test_futures_whose_exception_is_never_retrieved_each_have_their_line(caplog):
    async def main():
        loop, error = asyncio.get_running_loop(), ConnectionError()
        loop.create_future().set_exception(error)  # first
        loop.create_future().set_exception(error)  # second
        assert vars(error) == {}

    asyncio.run(main())
    assert ["# first" in each.stack_info for each in caplog.records] == [True, False]
    assert "# second" in caplog.records[1].stack_info


def test_a_gather_that_nobody_awaits_has_one_note(caplog):
    async def child():
        fail()

    async def main():
        asyncio.gather(child())
        await asyncio.sleep(0.01)

    asyncio.run(main())
    gc.collect()
    assert caplog.text.count("was built here:") == 1
    assert "asyncio.gather(child())" in caplog.text


def broken(future):
    fail()


def test_a_done_callback_shows_where_its_future_was_made(caplog):
    async def main(is_wanted):
        task = asyncio.create_task(asyncio.sleep(0))
        if is_wanted:
            task.add_done_callback(broken)
        await task
        await asyncio.sleep(0)

    asyncio.run(main(True))
    assert "built here" not in caplog.text
    assert "create_task" in caplog.text.partition("Its future was made here:")[2]


def test_a_done_callback_of_a_pool_job(caplog):
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(int)
        job.add_done_callback(id)
        job.add_done_callback(broken)
    assert blamed_line(caplog.records[0].exc_info[1]) == "job.add_done_callback(broken)"


def test_a_printed_cancellation_shows_the_line_that_cancelled():
    reports = []

    async def main():
        task = asyncio.create_task(forever())
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.gather(task)

    with tracer.trace(on_report=lambda *given: reports.append(given)):
        error = caught(asyncio.run, main())
        assert "task.cancel()" in printed(error).partition("It was cancelled here:")[2]
    assert (vars(error), reports, tracer.explain(error)) == ({}, [], None)


def test_a_cancellation_that_the_task_survived_is_not_shown():
    async def stubborn():
        try:
            await forever()
        except asyncio.CancelledError:
            asyncio.current_task().cancel()
        await asyncio.sleep(0)

    async def main():
        task = asyncio.create_task(stubborn())
        await asyncio.sleep(0)
        task.cancel()
        await task

    assert "cancelled here" not in printed(caught(asyncio.run, main()))


def test_a_timeout_names_the_tasks_that_were_still_running(run):
    async def main(count):
        quick = asyncio.create_task(asyncio.sleep(0))
        slow = asyncio.create_task(forever())
        more = [asyncio.create_task(asyncio.sleep(9)) for _ in range(count)]
        async with asyncio.timeout(None) as timeout:
            quick.add_done_callback(lambda _: timeout.reschedule(0))
            await asyncio.gather(quick, slow, *more)

    error = caught(run, main(0))
    assert blamed_line(error) == "slow = asyncio.create_task(forever())"
    assert "the task forever, which was still running" in note_of(error)
    report = tracer.explain(caught(run, main(2)))
    assert [lines_of(origin)[-1].split()[0] for origin in report.origins] == ["slow", "more"]


def test_a_timeout_around_no_task_has_no_note(run):
    assert tracer.explain(caught(run, asyncio.wait_for(forever(), 0.01))) is None


def test_a_timeout_of_a_pool_names_the_unfinished_job():
    release = threading.Event()
    with ThreadPoolExecutor(2) as pool:
        quick = pool.submit(fail, TimeoutError())
        slow = pool.submit(release.wait)
        own = caught(quick.result)
        errors = [caught(slow.result, 0.01), caught(list, as_completed([quick, slow], 0.01))]
        release.set()
    assert list(map(blamed_line, errors)) == ["slow = pool.submit(release.wait)"] * 2
    assert tracer.explain(own).label == "the pool job fail"


def test_pending_lists_threads_jobs_and_tasks_by_origin():
    release, started = threading.Event(), threading.Barrier(3)

    def blocked():
        started.wait()
        release.wait()  # for good

    async def main():
        tasks = [asyncio.create_task(forever()) for _ in range(3)]
        await asyncio.sleep(0)
        while tracer.pending().count("# for good") < 2:
            await asyncio.sleep(0.01)
        return tracer.pending(), tasks

    with ThreadPoolExecutor(1) as pool:
        pool.submit(blocked)
        thread = threading.Thread(target=blocked, name="mine")
        thread.start()
        started.wait()
        text, _ = asyncio.run(main())
        release.set()
    thread.join()
    groups = text.split("\n\n")
    (tasks,) = [group for group in groups if "the task forever" in group]
    assert (
        tasks.startswith("3 started here:")
        and "create_task(forever())" in tasks
        and "create_future()" in tasks
    )
    assert any("pool.submit(blocked)" in group and "a job in the thread" in group for group in groups)
    assert any('name="mine"' in group and "(the thread mine)" in group for group in groups)


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="this system has no such signal")
def test_a_signal_dumps_the_pending_work_and_the_program_goes_on(tmp_path):
    program = """
        import asyncio, os, signal
        async def main():
            task = asyncio.create_task(asyncio.sleep(0.05))
            os.kill(os.getpid(), signal.SIGUSR1)
            await task
            print("done")
        asyncio.run(main())
    """
    done = run_python("-m", "tracer", "run", "--dump-on", "USR1", write_source(tmp_path / "main.py", program))
    assert (done.stdout, done.returncode) == ("done\n", 0)
    assert "task = asyncio.create_task" in done.stderr.partition("1 started here:")[2]
    with tracer.trace(dump_on=signal.SIGUSR1):
        assert callable(signal.getsignal(signal.SIGUSR1))
    assert signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL


@pytest.mark.parametrize("name", ["KILL", "NOPE", "_IGN", 0, 999])
def test_a_signal_that_cannot_be_handled_is_refused(name):
    with pytest.raises(ValueError, match="dump_on takes a signal"):
        tracer.trace(dump_on=name)


def test_the_create_task_of_uvloop_is_seen_or_marked_as_a_gap():
    async def child():
        return tracer.capture()

    async def main():
        return await asyncio.get_running_loop().create_task(child())

    text = pytest.importorskip("uvloop").run(main()).format()
    assert ("create_task(child())" in text) == (sys.version_info < (3, 14))
    assert ("[in a task whose creator was not seen]" in text) == (sys.version_info >= (3, 14))


def test_a_capture_continues_through_a_greenlets_parent_with_no_trace():
    pytest.importorskip("greenlet")
    program = "import tracer, greenlet; print(greenlet.greenlet(lambda: tracer.capture()).switch().format())"
    assert "in <module>" in run_python("-c", program).stdout


def test_a_capture_continues_through_a_greenlets_parent():
    greenlet = pytest.importorskip("greenlet")
    origin = greenlet.greenlet(lambda: tracer.capture()).switch()
    assert [frame.name for frame in origin.frames()][-2:] == [sys._getframe().f_code.co_name, "<lambda>"]
    assert len(tracer.capture().frames()) == len(origin.frames()) - 1


@pytest.mark.skipif(os.name != "posix", reason="only tested there")
def test_gevent_spawn(tmp_path):
    pytest.importorskip("gevent")
    program = """
        import gevent
        def parse():
            int("x")
        def handle():
            gevent.spawn(parse).join()
        gevent.spawn(handle).join()
    """
    stderr = run_python("-m", "tracer", "run", write_source(tmp_path / "main.py", program)).stderr
    note = stderr.partition("the greenlet parse, was built here:")[2]
    assert (
        note.index("spawn(handle)") < note.index("[in a greenlet spawned here]") < note.index("spawn(parse)")
    )


def test_listing_pending_work_does_not_break_a_tuple_that_another_thread_is_filling():
    is_filling, may_finish, made = threading.Event(), threading.Event(), []

    def items():
        yield 1
        is_filling.set()
        may_finish.wait()

    class Watched(asyncio.Task):
        def done(self):
            may_finish.set()  # while the tasks are being listed
            thread.join()
            return super().done()

    async def main():
        task = Watched(asyncio.sleep(30))
        listed = str(tracer.pending())
        task.cancel()
        return listed

    thread = threading.Thread(target=lambda: made.append(tuple(items())))
    thread.start()
    is_filling.wait()
    assert "the task sleep" in asyncio.run(main())
    assert made == [(1,)]
