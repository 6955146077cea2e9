"""Installed libraries: their frames fold, their own ops give way, and their wrappers name nothing."""

import asyncio
import importlib
import logging
import socket
import socketserver
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

import tracer
from tests.support import (
    Node,
    blamed_line,
    caught,
    evaluate,
    fail,
    lines_of,
    note_of,
    run_python,
    write_source,
)

pytestmark = pytest.mark.usefixtures("traced")

LIBRARY = """
    import asyncio
    import threading
    from concurrent.futures import ThreadPoolExecutor

    def call(function, *args):
        return _call(function, args)

    def _call(function, args):
        return function(*args)

    def read():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(int, "junk").result()

    def read_later(pool):
        return pool.submit(int, "junk")

    async def query(function):
        return await asyncio.to_thread(function)

    def launch(handler):
        async def serve():
            return await asyncio.gather(handler(), return_exceptions=True)
        return asyncio.run(serve())[0]

    def spawn(coroutine):
        async def wrapper():
            await coroutine
        return asyncio.create_task(wrapper())

    def run_in_a_thread(handler):
        thread = threading.Thread(target=handler)
        thread.start()
        thread.join()

    def run_in_a_pool(handler):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(handler)

    def main():
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(int, "junk")
        job.result()
"""


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    write_source(tmp_path / "lib/site-packages/shelf/__init__.py", LIBRARY)
    monkeypatch.syspath_prepend(tmp_path / "lib/site-packages")
    yield importlib.import_module("shelf")
    del sys.modules["shelf"]


def printed(error):
    return "".join(traceback.format_exception(error))


def test_a_run_of_library_frames_folds_in_the_note_alone(shelf):
    error = caught(evaluate, shelf.call(lambda: Node(fail)))
    assert "\n  [2 frames in shelf]\n" in note_of(error)
    assert "function(*args)" not in note_of(error)
    assert "return function(*args)" in lines_of(tracer.explain(error).origin)
    assert "function(*args)" in str(tracer.explain(error).to_dict()["origins"])


@pytest.mark.parametrize("options", [{"show": "shelf"}, {"full": True}])
def test_folding_can_be_turned_off(shelf, options):
    with tracer.trace(**options):
        assert "return function(*args)" in note_of(caught(evaluate, shelf.call(lambda: Node(fail))))


def test_a_librarys_own_job_gets_no_note_where_the_traceback_shows_the_line(shelf):
    reports = []
    with tracer.trace(on_report=lambda *given: reports.append(given)):
        errors = [caught(lambda: shelf.read())]

        async def main():
            await shelf.query(fail)

        errors.append(caught(asyncio.run, main()))
    for error in errors:
        assert (vars(error), tracer.explain(error), reports) == ({}, None, [])
        assert "here:" not in printed(error)


def test_it_is_printed_where_the_traceback_does_not(shelf):
    with ThreadPoolExecutor(1) as pool:
        job = shelf.read_later(pool)
    error = caught(job.result)
    assert blamed_line(error) == 'return pool.submit(int, "junk")'
    assert "job = shelf.read_later(pool)" in printed(error)


def test_it_never_keeps_an_outer_op_from_being_named(shelf):
    node = Node(lambda: shelf.read())
    error = caught(evaluate, node)
    assert blamed_line(error) == "node = Node(lambda: shelf.read())"
    with ThreadPoolExecutor(1) as pool:
        error = pool.submit(shelf.read).exception()
    assert blamed_line(error) == "error = pool.submit(shelf.read).exception()"
    assert note_of(error).count("here:") == 1


def test_a_label_names_the_programs_function_behind_a_wrapper(shelf):
    async def audit():
        fail()

    async def main():
        return await asyncio.gather(shelf.spawn(audit()), return_exceptions=True)

    (error,) = asyncio.run(main())
    assert "The failing operation, the task audit, was built here:" in note_of(error)
    with ThreadPoolExecutor(1) as pool:
        assert tracer.explain(pool.submit(shelf.call, fail).exception()).label == "the pool job fail"


def test_an_application_that_is_installed_like_a_library_is_shown_whole(shelf, tmp_path):
    script = write_source(tmp_path / "bin/shelf", "from shelf import main\nmain()\n")
    done = run_python("-m", "tracer", "run", script, PYTHONPATH=str(tmp_path / "lib/site-packages"))
    note = done.stderr.partition("was built here:")[2]
    assert 'job = pool.submit(int, "junk")' in note
    assert "frames in" not in note


def test_a_frameworks_task_is_not_built_at_the_line_that_launched_it(shelf):
    async def handler():
        fail()

    error = shelf.launch(handler)
    assert isinstance(error, ValueError)
    assert tracer.explain(error) is None


STARTED = "A library started it during a call that was made here:"


def test_a_librarys_thread_is_not_built_at_the_line_that_launched_it(shelf, monkeypatch):
    failures = []
    monkeypatch.setattr(threading, "excepthook", lambda failure: failures.append(failure.exc_value))
    shelf.run_in_a_thread(fail)
    report = tracer.explain(failures[0])
    assert (report.label, report.origins) == ("the thread fail", ())
    assert "shelf.run_in_a_thread(fail)" in lines_of(report.related[STARTED])


def log_a_failure(*_):
    try:
        fail()
    except ValueError:
        logging.exception("failed")


def test_nor_is_its_pool_job_that_logs_an_error(shelf, caplog):
    shelf.run_in_a_pool(log_a_failure)
    assert "shelf.run_in_a_pool(log_a_failure)" in caplog.text.partition(STARTED)[2]
    assert "was built" not in caplog.text


def test_nor_is_the_thread_of_a_standard_server(caplog):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), log_a_failure) as server:
        with socket.create_connection(server.server_address):
            server.handle_request()
    assert "ValueError: failed" in caplog.text and "here:" not in caplog.text
