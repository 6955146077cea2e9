"""OpenTelemetry formats a recorded exception with `traceback`, so it needs no integration."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import tracer
from tests.support import Node, evaluate, fail

sdk = pytest.importorskip("opentelemetry.sdk.trace")
export = pytest.importorskip("opentelemetry.sdk.trace.export")
in_memory = pytest.importorskip("opentelemetry.sdk.trace.export.in_memory_span_exporter")


def op():
    node = Node(fail)  # the origin
    evaluate(node)


def pool_job():
    with ThreadPoolExecutor() as pool:
        job = pool.submit(fail)  # the origin
    job.result()


def task():
    async def work():
        fail()

    async def main():
        started = asyncio.create_task(work())  # the origin
        await started

    asyncio.run(main())


def recorded(work):
    exporter = in_memory.InMemorySpanExporter()
    provider = sdk.TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(export.SimpleSpanProcessor(exporter))
    with pytest.raises(ValueError), provider.get_tracer("shop").start_as_current_span("checkout"):
        work()
    (span,) = exporter.get_finished_spans()
    (event,) = span.events
    return dict(event.attributes, status=span.status.description)


@pytest.mark.parametrize("work", [op, pool_job, task])
@pytest.mark.parametrize("notes", [True, "printed", False])
def test_only_the_stacktrace_gains_the_origin(work, notes):
    untraced = recorded(work)
    with tracer.trace(notes=notes):
        traced = recorded(work)
    before, after = untraced.pop("exception.stacktrace"), traced.pop("exception.stacktrace")
    assert traced == untraced
    assert after.startswith(before)
    note = after.removeprefix(before)
    assert note.count("was built here:") == note.count("# the origin") == bool(notes)
