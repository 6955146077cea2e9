"""A scheduled job that fails shows its `add_job`."""

import asyncio
import copy
import logging
import pickle
import queue
import random
import threading
from concurrent import futures
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

import tracer
from tests.support import blamed_line, fail, lines_of, note_of

pytest.importorskip("apscheduler")
from apscheduler.events import EVENT_JOB_ERROR
from apscheduler.executors.debug import DebugExecutor
from apscheduler.executors.pool import ProcessPoolExecutor, ThreadPoolExecutor
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.schedulers.blocking import BlockingScheduler

OPTIONS = {"timezone": UTC, "job_defaults": {"misfire_grace_time": None}}
LATER = datetime(2999, 1, 1, tzinfo=UTC)


def divide(number):
    return 1 / number


async def divide_soon(number):
    return 1 / number


def submit_and_wait():
    with futures.ThreadPoolExecutor(1) as pool:
        pool.submit(fail).result()


@contextmanager
def scheduling(**options):
    """Gives a scheduler that has not started, and a function that waits for the next job's error."""
    scheduler, errors = BackgroundScheduler(**OPTIONS, **options), queue.SimpleQueue()
    scheduler.add_listener(lambda event: errors.put(event.exception), EVENT_JOB_ERROR)
    try:
        yield scheduler, lambda: errors.get(timeout=120)
    finally:
        # A scheduler that is shut down while it removes a finished job raises in its thread.
        scheduler.pause()
        scheduler.get_jobs()
        scheduler.shutdown()


def database(folder):
    sqlalchemy = pytest.importorskip("sqlalchemy")
    from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore

    # A scheduler may look for jobs once more after its shutdown, and would leave a pooled connection open.
    engine = sqlalchemy.create_engine(f"sqlite:///{folder}/jobs.sqlite3", poolclass=sqlalchemy.NullPool)
    return {"default": SQLAlchemyJobStore(engine=engine)}


@pytest.mark.parametrize("executor", [ThreadPoolExecutor, DebugExecutor])
def test_the_log_and_the_listener_have_the_line(traced, caplog, executor):
    with scheduling(executors={"default": executor()}) as (scheduler, next_error):
        scheduler.add_job(divide, args=[1])
        scheduler.add_job(divide, args=[0])
        scheduler.start()
        error = next_error()
    assert blamed_line(error) == "scheduler.add_job(divide, args=[0])"
    assert "the scheduled job divide" in note_of(error)
    assert caplog.text.count("here:") == 1 and "scheduler.add_job(divide, args=[0])" in caplog.text


def test_the_decorator_and_each_run_of_a_blocking_scheduler(traced):
    scheduler, errors = BlockingScheduler(**OPTIONS), queue.SimpleQueue()
    scheduler.add_listener(lambda event: errors.put(event.exception), EVENT_JOB_ERROR)

    @scheduler.scheduled_job("interval", seconds=0.01)
    def purge():
        fail()

    thread = threading.Thread(target=scheduler.start)
    thread.start()
    lines = {blamed_line(errors.get(timeout=120)) for _ in range(3)}
    scheduler.shutdown()
    thread.join()
    assert lines == {'@scheduler.scheduled_job("interval", seconds=0.01)'}


@pytest.mark.parametrize("function", [divide, divide_soon])
def test_an_asyncio_scheduler(traced, function):
    async def main():
        scheduler, errors = AsyncIOScheduler(**OPTIONS), asyncio.Queue()
        scheduler.add_listener(lambda event: errors.put_nowait(event.exception), EVENT_JOB_ERROR)
        scheduler.start()
        scheduler.add_job(function, args=[1])
        scheduler.add_job(function, args=[0])
        error = await asyncio.wait_for(errors.get(), 120)
        scheduler.shutdown()
        return error

    assert blamed_line(asyncio.run(main())) == "scheduler.add_job(function, args=[0])"


def test_a_process_pools_error_has_the_line_once_it_is_back(traced, caplog):
    with scheduling(executors={"default": ProcessPoolExecutor(1)}) as (scheduler, next_error):
        scheduler.add_job(int, args=[threading.Lock()])
        scheduler.start()
        scheduler.add_job(int, args=["x"])
        error = next_error()
    assert blamed_line(error) == 'scheduler.add_job(int, args=["x"])'
    (unpicklable,) = [record.exc_info[1] for record in caplog.records if record.levelno == logging.ERROR]
    assert blamed_line(unpicklable) == "scheduler.add_job(int, args=[threading.Lock()])"


def test_what_a_job_starts_continues_its_origin(traced):
    with scheduling() as (scheduler, next_error):
        scheduler.add_job(submit_and_wait)
        scheduler.start()
        error = next_error()
    lines = lines_of(tracer.explain(error).origin)
    assert lines[-2:] == ["scheduler.add_job(submit_and_wait)", "pool.submit(fail).result()"]


@pytest.mark.parametrize("is_running", [False, True])
def test_new_arguments_are_a_related_place(traced, is_running):
    with scheduling() as (scheduler, next_error):
        if is_running:
            scheduler.start()
        job = scheduler.add_job(divide, args=[1], next_run_time=LATER)
        job.modify(args=[0])
        job.modify(next_run_time=datetime.now(UTC))
        if not is_running:
            scheduler.start()
        error = next_error()
    assert blamed_line(error).startswith("job = scheduler.add_job")
    assert lines_of(tracer.explain(error).related["It was last modified here:"])[-1] == "job.modify(args=[0])"


def test_a_job_from_a_database_has_its_newest_add_job_as_a_candidate(traced, tmp_path):
    with scheduling(jobstores=database(tmp_path)) as (scheduler, next_error):
        scheduler.start()
        scheduler.add_job("builtins:int", args=["1"], id="parse", next_run_time=LATER)
        scheduler.add_job("builtins:int", args=["x"], id="parse", replace_existing=True)
        report = tracer.explain(next_error())
    assert not report.certain
    assert [lines_of(origin)[-1].endswith("replace_existing=True)") for origin in report.origins] == [True]


def test_a_job_that_another_scheduler_stored_gets_no_note(traced, tmp_path):
    with scheduling(jobstores=database(tmp_path)) as (scheduler, _):
        scheduler.start()
        scheduler.add_job("builtins:int", args=["x"], id="parse", next_run_time=LATER)
    with scheduling(jobstores=database(tmp_path)) as (scheduler, next_error):
        scheduler.start()
        scheduler.modify_job("parse", next_run_time=datetime.now(UTC))
        assert tracer.explain(next_error()) is None


def test_seeded_jobs_never_show_another_jobs_line(traced, load):
    source = "".join(f"def add_{n}(scheduler, *job): scheduler.add_job(*job)\n" for n in range(10))
    adders = load("adders", source)
    choices = random.Random(0)
    with scheduling() as (scheduler, next_error):
        scheduler.start()
        for _ in range(200):
            number = choices.randrange(10)
            getattr(adders, f"add_{number}")(scheduler, fail, None, [ValueError(number)])
        errors = [next_error() for _ in range(200)]
    assert all(blamed_line(error).startswith(f"def add_{error}(") for error in errors)


def test_pickles_and_copies_of_a_job_keep_their_bytes():
    def pickles():
        with scheduling() as (scheduler, _):
            scheduler.start()
            job = scheduler.add_job("builtins:int", "date", ["1"], id="parse", run_date=LATER)
            job.modify(args=["2"])
            return pickle.dumps(job), pickle.dumps(copy.deepcopy(job))

    untraced = pickles()
    with tracer.trace():
        assert pickles() == untraced
