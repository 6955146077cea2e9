"""Threads, concurrent.futures, multiprocessing and joblib."""

import gc
import logging
import multiprocessing.pool
import os
import re
import threading
import time
import weakref
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import tracer
from tests.support import blamed_line, caught, fail, lines_of, note_of, run_python, write_source

pytestmark = pytest.mark.usefixtures("traced")
SPAWN = multiprocessing.get_context("spawn")


@pytest.fixture(params=["threads", "processes"])
def pool(request):
    with ThreadPoolExecutor(2) if request.param == "threads" else ProcessPoolExecutor(1, SPAWN) as pool:
        yield pool


@pytest.fixture
def thread_errors(monkeypatch):
    seen = []
    monkeypatch.setattr(threading, "excepthook", lambda hook: seen.append(note_of(hook.exc_value)))
    return seen


def finish(thread):
    thread.start()
    thread.join()


def test_submit_and_map(pool):
    good = pool.submit(int, "1")
    bad = pool.submit(int, "two")
    results = pool.map(int, ["3", "four"])
    assert good.result() == 1
    assert blamed_line(bad.exception()) == 'bad = pool.submit(int, "two")'
    assert tracer.explain(bad.exception()).label == "the pool job int"
    assert blamed_line(caught(list, results)) == 'results = pool.map(int, ["3", "four"])'


def test_the_note_is_there_for_a_done_callback():
    go, seen = threading.Event(), []
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: go.wait() and fail()).add_done_callback(
            lambda f: seen.append(note_of(f.exception()))
        )
        go.set()
    assert "was built here" in seen[0]


def test_an_argument_that_cannot_be_pickled():
    with ProcessPoolExecutor(1, SPAWN) as pool:
        future = pool.submit(id, threading.Lock())
        assert blamed_line(future.exception()) == "future = pool.submit(id, threading.Lock())"


def test_a_broken_pool_blames_no_job_as_certain():
    both_wait = SPAWN.Event()  # a pool that is already broken would refuse the second job
    with ProcessPoolExecutor(1, SPAWN, initializer=both_wait.wait) as pool:
        killer = pool.submit(os._exit, 1)
        bystander = pool.submit(int, "1")
        both_wait.set()
        errors = [killer.exception(), bystander.exception()]
    for error in errors:
        report = tracer.explain(error)
        assert isinstance(error, BrokenExecutor) and not report.certain
        assert "killer = pool.submit(os._exit, 1)" in [lines_of(origin)[-1] for origin in report.origins]


def test_a_plain_future_and_a_cancelled_job_get_no_note():
    future, go = Future(), threading.Event()
    future.set_exception(ValueError())
    with ThreadPoolExecutor(1) as pool:
        pool.submit(go.wait)
        cancelled = pool.submit(fail)
        cancelled.cancel()
        go.set()
    assert tracer.explain(future.exception()) is None
    assert tracer.explain(caught(cancelled.result)) is None


def test_a_job_that_waits_for_a_failed_job_leaves_its_note():
    with ThreadPoolExecutor(2) as pool:
        inner = pool.submit(fail)
        outer = pool.submit(inner.result)
    assert blamed_line(outer.exception()) == "inner = pool.submit(fail)"


def test_threads_and_timers(thread_errors):
    thread = threading.Thread(target=fail)
    timer = threading.Timer(0, fail)
    finish(thread)
    finish(timer)
    finish(threading.Thread(target=int))
    assert "thread = threading.Thread(target=fail)" in thread_errors[0]
    assert "the timer fail, was built here" in thread_errors[1] and "Timer(0, fail)" in thread_errors[1]
    assert len(thread_errors) == 2


def test_hand_offs_chain():
    futures = []

    def job():
        futures.append(second.submit(fail))

    def in_thread():
        for _ in range(1):
            first.submit(job)

    with ThreadPoolExecutor(1) as second, ThreadPoolExecutor(1) as first:
        first.submit(int).result()  # another caller starts the pool's thread
        finish(threading.Thread(target=in_thread))
    origin = tracer.explain(futures[0].exception()).origin
    assert lines_of(origin) == [
        "finish(threading.Thread(target=in_thread))",
        "first.submit(job)",
        "futures.append(second.submit(fail))",
    ]
    remarks = [line for line in origin.format().splitlines() if line.startswith("  [")]
    assert remarks == ["  [in a thread started here]", "  [in a pool job submitted here]"]


def test_a_thread_of_the_program_continues_its_creator_also_in_a_loop():
    origins = []

    def poll():
        while not origins:
            origins.append(tracer.capture())

    finish(threading.Thread(target=poll))
    assert lines_of(origins[0])[0] == "finish(threading.Thread(target=poll))"


def test_the_thread_of_a_pool_continues_nothing():
    with multiprocessing.pool.ThreadPool(1) as pool:
        origin = pool.apply(lambda: tracer.capture())
    assert [frame.name for frame in origin.frames()] == ["<lambda>"]


@pytest.mark.parametrize("method", ["map", "imap", "imap_unordered", "map_async", "starmap", "apply_async"])
def test_every_kind_of_job_of_a_multiprocessing_pool(method):
    def submit():
        return getattr(pool, method)(int, [("x",)] if method == "starmap" else ["x"])

    with multiprocessing.pool.ThreadPool(1) as pool:
        error = caught(lambda: submit().get() if "async" in method else list(submit()))
    assert blamed_line(error).startswith("return getattr(pool, method)")


def test_a_multiprocessing_pool_of_processes():
    seen = []
    with SPAWN.Pool(1) as pool:
        pool.apply_async(int, ["1"])
        pool.apply_async(int, ["two"], error_callback=lambda error: seen.append(blamed_line(error))).wait()
    assert seen[0].startswith('pool.apply_async(int, ["two"]')


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_processes(tmp_path):
    source = """
        import multiprocessing, tracer
        from concurrent.futures import ProcessPoolExecutor
        fork = multiprocessing.get_context("fork")
        def where():
            return [frame.name for frame in tracer.capture().frames()]
        def first_user(pool):
            pool.submit(int).result()
        process = fork.Process(target=int, args=["x"])
        process.start()
        process.join()
        class Worker(fork.Process):
            def run(self):
                int("y")
        worker = Worker()
        worker.start()
        worker.join()
        with ProcessPoolExecutor(1, fork) as pool:
            first_user(pool)
            print(pool.submit(where).result())
    """
    done = run_python("-m", "tracer", "run", write_source(tmp_path / "forks.py", source))
    assert done.stdout == "['where']\n"
    _, first, second = re.split(r"the process \w+, was built here:", done.stderr)
    assert "process = fork.Process(" in first and "worker = Worker()" in second


@pytest.mark.parametrize("options", [{"n_jobs": 1}, {"n_jobs": 2, "backend": "threading"}, {"n_jobs": 2}])
def test_joblib(options):
    joblib = pytest.importorskip("joblib")
    calls = [joblib.delayed(int)("1")]
    calls.append(joblib.delayed(int)("two"))
    calls.append(joblib.delayed(int)("3"))
    for _ in range(2):
        error = caught(joblib.Parallel(batch_size=1, **options), calls)
        assert blamed_line(error) == 'calls.append(joblib.delayed(int)("two"))'
        assert note_of(error)


def test_joblib_batches_and_failing_iterables():
    joblib = pytest.importorskip("joblib")
    calls = [joblib.delayed(int)("1")]
    calls += [joblib.delayed(int)("two")]
    assert not tracer.explain(caught(joblib.Parallel(2, "threading", batch_size=4), calls * 8)).certain
    lazy = (joblib.delayed(int)(1 / number) for number in (1, 0))
    assert tracer.explain(caught(joblib.Parallel(1), lazy)) is None


def test_an_unordered_joblib_timeout_lists_the_call_that_hangs():
    joblib = pytest.importorskip("joblib", minversion="1.5")
    release = threading.Event()
    calls = [joblib.delayed(release.wait)(30)] * 2
    calls += [joblib.delayed(int)("1") for _ in range(20)]
    options = {"timeout": 0.1, "return_as": "generator_unordered", "pre_dispatch": "all", "batch_size": 1}
    report = tracer.explain(caught(list, joblib.Parallel(2, "threading", **options)(calls)))
    release.set()
    assert not report.certain
    assert "release.wait" in lines_of(report.origins[0])[-1]


def test_a_dead_joblib_worker_lists_every_unfinished_call():
    joblib = pytest.importorskip("joblib")
    calls = [joblib.delayed(time.sleep)(30)]
    calls += [joblib.delayed(os._exit)(1)]
    report = tracer.explain(caught(joblib.Parallel(2), calls))
    assert not report.certain
    assert any("os._exit" in lines_of(origin)[-1] for origin in report.origins)


def test_joblib_calls_that_delayed_did_not_make():
    joblib = pytest.importorskip("joblib")
    parallel = joblib.Parallel(1)
    for text in "abcdefgh":
        parallel([joblib.delayed(int)(str(number)) for number in range(50)])
        assert tracer.explain(caught(parallel, [(int, (text,), {})])) is None
    assert type(caught(joblib.Parallel(2, "threading"), [1, 2])) is TypeError


def test_one_error_for_many_futures_of_the_programs_own_blames_none():
    def submit():
        return Future()

    futures, error = [submit(), submit()], OSError()
    for future in futures:
        future.set_exception(error)
    assert tracer.explain(error) is None


def test_naming_a_job_runs_none_of_its_code():
    class Settings(dict):
        __getattr__ = dict.__getitem__

        def __call__(self):
            fail()

    with ThreadPoolExecutor(1) as pool:
        assert tracer.explain(pool.submit(Settings()).exception()).label == "the pool job Settings"


def test_a_failed_job_frees_its_arguments_without_the_collector():
    argument = threading.Event()
    alive = weakref.ref(argument)
    gc.disable()
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(int, argument)
        del argument
        assert alive() is None
    finally:
        gc.enable()


def _log_a_failure():
    try:
        fail()
    except ValueError:
        logging.exception("failed")


def test_an_error_logged_in_a_pools_worker_does_not_name_the_job_that_started_it(tmp_path):
    script = write_source(
        tmp_path / "main.py",
        """
        import logging, multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        def load():
            try:
                1 / 0
            except ZeroDivisionError:
                logging.exception("failed")

        if __name__ == "__main__":
            with ProcessPoolExecutor(1) as pool:
                pool.submit(int, "first").exception()
                pool.submit(load).result()
        """,
    )
    printed = run_python("-m", "tracer", "run", script).stderr
    assert "ZeroDivisionError" in printed
    assert "first" not in printed


def test_logging_an_error_keeps_no_local_alive(caplog):
    class Resource:
        pass

    def job():
        resource = Resource()
        _log_a_failure()
        return weakref.ref(resource)

    gc.disable()
    try:
        with ThreadPoolExecutor(1) as pool:
            reference = pool.submit(job).result()
        assert "pool.submit(job)" in caplog.text
        for record in caplog.records:
            record.exc_info = None  # which leads to the job's frame
        assert reference() is None
    finally:
        gc.enable()


def test_an_error_of_the_iterable_is_not_called_a_jobs():
    with SPAWN.Pool(1) as pool:
        error = caught(list, pool.imap(abs, map(int, ["one"])))
    assert tracer.explain(error).label == "the iterable of a pool job"
