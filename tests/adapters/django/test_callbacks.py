"""`on_commit` callbacks and Django's tasks show the line that added them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import django
import pytest
from asgiref.sync import async_to_sync
from django.db import transaction
from django.test import TestCase

import tracer
from tests.support import blamed_line, caught, fail, lines_of, note_of

pytestmark = pytest.mark.usefixtures("project", "traced")


def logged_error(caplog):
    (record,) = [record for record in caplog.records if record.exc_info]
    assert caplog.text.count("was built here:") == 1
    return record.exc_info[1]


def test_one_function_that_several_lines_added():
    outcomes = iter([1, 0, 1])

    def notify():
        return 1 / next(outcomes)

    @transaction.atomic
    def publish():
        transaction.on_commit(notify)  # first
        with suppress(KeyError), transaction.atomic():
            transaction.on_commit(notify)  # rolled back
            raise KeyError
        with transaction.atomic():
            transaction.on_commit(notify)  # second
        transaction.on_commit(notify)  # third

    error = caught(publish)
    assert blamed_line(error).endswith("# second")
    assert "the on_commit callback notify" in note_of(error)


def test_a_robust_callback_has_its_note_in_the_log(caplog):
    with transaction.atomic():
        transaction.on_commit(lambda: None, robust=True)
        transaction.on_commit(fail, robust=True)
    assert blamed_line(logged_error(caplog)) == "transaction.on_commit(fail, robust=True)"


def test_outside_a_transaction_only_a_robust_callback_needs_a_note(caplog):
    assert tracer.explain(caught(transaction.on_commit, fail)) is None
    transaction.on_commit(fail, robust=True)
    assert blamed_line(logged_error(caplog)) == "transaction.on_commit(fail, robust=True)"


def test_what_a_callback_starts_continues_its_origin():
    def start():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(fail).result()

    @transaction.atomic
    def publish():
        transaction.on_commit(start)

    error = caught(publish)
    lines = lines_of(tracer.explain(error).origin)
    assert lines[-2:] == ["transaction.on_commit(start)", "pool.submit(fail).result()"]
    assert "[in an on_commit callback added here]" in note_of(error)


def test_a_callback_that_was_added_before_the_trace_is_not_given_anothers_line(traced):
    traced.stop()

    def publish():
        with tracer.trace() as trace, transaction.atomic():
            transaction.on_commit(lambda: None)
            trace.stop()
            transaction.on_commit(fail)
            trace.start()

    assert tracer.explain(caught(publish)) is None


def test_a_captured_callback_and_not_the_error_of_the_block():
    def run(callback, then):
        with transaction.atomic(), TestCase.captureOnCommitCallbacks(execute=True):
            transaction.on_commit(callback)
            then()

    for callback in (fail, partial(int, "x")):
        assert blamed_line(caught(run, callback, then=list)) == "transaction.on_commit(callback)"
    assert tracer.explain(caught(run, list, then=fail)) is None


def divide(number):
    return 1 / number


async def divide_soon(number):
    return 1 / number


def return_no_json(number):
    return object()


needs_tasks = pytest.mark.skipif(django.VERSION < (6, 0), reason="tasks are new in Django 6.0")


@needs_tasks
@pytest.mark.parametrize("function", [divide, divide_soon, return_no_json])
def test_a_task_has_its_note_in_the_log_and_leaves_its_result_alone(caplog, function):
    from django.tasks import task

    result = task(function).enqueue(0)
    error = logged_error(caplog)
    assert blamed_line(error) == "result = task(function).enqueue(0)"
    assert f"the task {function.__name__}" in note_of(error)
    assert "here:" not in result.errors[0].traceback


@needs_tasks
def test_a_task_that_is_queued_on_commit(caplog):
    from django.tasks import task

    with transaction.atomic():
        transaction.on_commit(partial(task(divide).enqueue, 1))
        transaction.on_commit(partial(task(divide).enqueue, 0))
    assert blamed_line(logged_error(caplog)) == "transaction.on_commit(partial(task(divide).enqueue, 0))"


@needs_tasks
def test_a_task_that_async_code_queued(caplog):
    from django.tasks import task

    async def view():
        await task(divide).aenqueue(0)

    async_to_sync(view)()
    origin = tracer.explain(logged_error(caplog)).origin
    assert [frame.line for frame in origin.frames() if frame.filename == __file__][-1] == (
        "await task(divide).aenqueue(0)"
    )
