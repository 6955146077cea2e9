"""Tasks of one line share the report of its first failure. Each must still get what it would get alone."""

import asyncio
import gc
import pickle
import traceback
import weakref

import pytest

import tracer
from tests.support import lines_of


async def fail(error):
    raise error


async def refuse(error):
    raise error


def failures_of(coroutines):
    async def main():
        tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
        await asyncio.wait(tasks)
        return [task.exception() for task in tasks]

    return asyncio.run(main())


def test_each_function_has_its_own_label(traced):
    errors = failures_of([function(ValueError()) for function in (fail, fail, refuse, fail, refuse)])
    labels = [tracer.explain(error).label.removeprefix("the task ") for error in errors]
    assert labels == ["fail", "fail", "refuse", "fail", "refuse"]
    assert all("was built here:" in "".join(traceback.format_exception(error)) for error in errors)


def test_control_flow_after_failures_gets_no_report(traced):
    class Skip(Exception):
        __tracer_control_flow__ = True

    kinds = [ValueError, ValueError, Skip, Skip]
    errors = failures_of([fail(kind()) for kind in kinds])
    assert [tracer.explain(error) is not None for error in errors] == [True, True, False, False]


def test_a_group_is_judged_by_its_own_members(traced):
    members = [ValueError(), ValueError(), StopIteration()]
    errors = failures_of([fail(ExceptionGroup("some", [member])) for member in members])
    assert [tracer.explain(error) is not None for error in errors] == [True, True, False]


def test_an_inner_op_is_still_named(traced):
    async def job(is_nested):
        if is_nested:
            await asyncio.create_task(fail(ValueError()))
        raise ValueError

    errors = failures_of([job(False), job(False), job(True), job(False)])
    labels = [tracer.explain(error).label.removeprefix("the task ") for error in errors]
    assert labels == ["job", "job", "fail", "job"]


def test_attached_notes_are_separate_lists_and_keep_the_programs():
    annotated = ValueError()
    annotated.add_note("mine")
    with tracer.trace(notes=True):
        errors = failures_of([fail(error) for error in (ValueError(), ValueError(), ValueError(), annotated)])
    note = str(tracer.explain(errors[0]))
    errors[1].add_note("later")
    assert [error.__notes__ for error in errors] == [[note], [note, "later"], [note], ["mine", note]]
    assert tracer.explain(pickle.loads(pickle.dumps(errors[2]))).label == "the task fail"


def test_each_failure_is_published():
    published = []
    with tracer.trace(on_report=lambda error, report: published.append(error)):
        errors = failures_of([fail(ValueError()) for _ in range(3)])
    assert published == errors


def test_the_options_of_each_trace_count():
    found = []
    for notes in (True, "printed", False, True):
        with tracer.trace(notes=notes):
            error = failures_of([fail(ValueError()), fail(ValueError())])[1]
            found.append((hasattr(error, "__notes__"), "here:" in "".join(traceback.format_exception(error))))
    assert found == [(True, True), (False, True), (False, False), (True, True)]


def test_the_class_of_an_error_is_not_kept_alive(traced):
    kind = type("Local", (Exception,), {})
    reference = weakref.ref(kind)
    failures_of([fail(kind()), fail(kind())])
    del kind
    gc.collect()
    assert reference() is None


def test_each_task_names_its_own_canceller(traced):
    async def main():
        tasks = [asyncio.create_task(asyncio.Event().wait()) for _ in range(4)]
        await asyncio.sleep(0)
        for early in tasks[:2]:
            early.cancel()
        for late in tasks[2:]:
            late.cancel()
        texts = []
        for task in tasks:
            with pytest.raises(asyncio.CancelledError) as raised:
                await task
            texts.append("".join(traceback.format_exception(raised.value)))
        return texts

    texts = asyncio.run(main())
    found = [("early.cancel()" in text, "late.cancel()" in text) for text in texts]
    assert found == [(True, False)] * 2 + [(False, True)] * 2


def test_a_task_that_another_coroutine_awaits_is_found_under_a_chain_of_awaits(traced):
    anyio = pytest.importorskip("anyio")
    origins = []

    async def descend(depth):
        if depth:
            return await descend(depth - 1)
        origins.append(tracer.capture())

    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(descend, 20)

    asyncio.run(main())
    assert "group.start_soon(descend, 20)" in lines_of(origins[0])
    assert [function for _, function in origins[0].calls()] == ["descend"] * 21


def test_notes_are_printed_in_the_trace_after_one_whose_failures_are_gone():
    for _ in range(2):
        with tracer.trace():
            error = failures_of([fail(ValueError())])[0]
            assert "was built here:" in "".join(traceback.format_exception(error))
            del error
            gc.collect()
