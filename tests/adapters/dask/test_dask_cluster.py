"""Futures, and what happens to a cluster: late workers, killed workers and other clients."""

import asyncio
import os
import time
import traceback

import pytest

pytest.importorskip("distributed", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("pyarrow", reason="needs dask[array,dataframe,distributed]")

import dask
from distributed import Client, KilledWorker, as_completed, wait

import tracer
from tests.adapters.dask.programs import bad_array, bad_call, verdict
from tests.adapters.dask.steps import boom, same
from tests.support import caught, run_python


def test_workers_cannot_import_the_tracer(client):
    assert isinstance(client.submit(lambda: __import__("tracer")).exception(), ImportError)


@pytest.mark.parametrize(
    "receive",
    [
        lambda future: caught(future.result),
        lambda future: future.exception(),
        lambda future: caught(future.client.gather, [future]),
        lambda future: caught(list, as_completed([future], with_results=True)),
        lambda future: next(as_completed([future], with_results=True, raise_errors=False))[1][1],
    ],
    ids=["result", "exception", "gather", "as_completed", "as_completed without raising"],
)
def test_each_way_to_receive_a_failure(receive, client, traced):
    future = client.submit(boom, pure=False)  # fails
    error = receive(future)
    assert verdict(error) == "certain"
    assert str(tracer.explain(error)) in "".join(traceback.format_exception(error))


def test_a_failure_that_spreads_is_blamed_on_the_first_task(client, traced):
    futures = client.map(same, range(3))
    futures = client.map(boom, futures)  # fails
    futures = client.map(same, futures)
    total = client.submit(sum, futures)
    del futures
    assert verdict(total.exception()) == "certain"


def test_futures_and_collections_depend_on_each_other(client, traced):
    assert verdict(client.submit(same, client.compute(bad_array().sum())).exception()) == "certain"
    future = client.submit(boom, pure=False)  # fails
    assert verdict(caught(dask.delayed(same)(future).compute)) == "certain"


def test_an_asynchronous_client(cluster, traced):
    async def main():
        async with Client(cluster.scheduler_address, asynchronous=True) as client:
            await client.submit(same, 1)
            future = client.submit(boom, pure=False)  # fails
            with pytest.raises(ValueError) as awaited:
                await client.compute((bad_array() * 2).sum())
            return await future.exception(), awaited.value

    assert [verdict(error) for error in asyncio.run(main())] == ["certain", "certain"]


def test_a_killed_worker_is_explained_and_its_successor_is_probed(client, traced):
    fatal = dask.delayed(os._exit)(dask.delayed(same)(1))  # fails
    error = caught((fatal + 1).compute)
    assert isinstance(error, KilledWorker)
    assert verdict(error) == "certain"
    assert verdict(caught((bad_array() * 2).sum().compute)) == "certain"


def test_a_killed_worker_does_not_blame_the_task_beside_the_fatal_one(client, traced):
    slow = dask.delayed(time.sleep)(1)
    fatal = dask.delayed(os._exit)(1)  # fails
    error = caught(dask.compute, slow, fatal)
    assert isinstance(error, KilledWorker)
    assert verdict(error) == "candidate"


def test_a_worker_that_cannot_be_probed_gives_candidates(client, traced):
    def switch_probe(on):
        import sys

        from distributed.core import error_message

        (tool,) = [tool for tool in range(6) if "op-tracer" in (sys.monitoring.get_tool(tool) or "")]
        sys.monitoring.set_local_events(tool, error_message.__code__, sys.monitoring.events.PY_RETURN * on)

    client.submit(same, 1).result()
    client.run(switch_probe, False)
    try:
        assert verdict(caught((bad_array() * 2).compute)) == "candidate"
        assert verdict(caught(bad_call().compute)) == "candidate"
    finally:
        client.run(switch_probe, True)


def test_an_untraced_client_sees_no_difference(client, traced):
    assert verdict(caught(bad_call().compute)) == "certain"
    program = f"""
import sys
from distributed import Client
with Client({client.scheduler.address!r}) as client:
    error = client.submit(int, "?").exception()
    print(repr(error), vars(error), client.submit(int, "3").result(), "tracer" in sys.modules)
"""
    printed = run_python("-c", program).stdout
    assert printed == f"{caught(int, '?')!r} {{}} 3 False\n"


def test_the_failure_of_another_clients_task_is_not_blamed_on_its_consumer(cluster, client):
    with Client(cluster, set_as_default=False) as other:
        theirs = other.submit(boom, pure=False)
        wait(theirs)
        with tracer.trace():
            assert tracer.explain(client.submit(same, theirs).exception()) is None


def test_a_failure_from_before_the_trace_is_not_blamed_on_its_consumer(client):
    earlier = client.submit(boom, pure=False)
    wait(earlier)
    with tracer.trace():
        assert tracer.explain(client.submit(same, earlier).exception()) is None
        assert tracer.explain(caught(dask.delayed(same)(earlier).compute)) is None


def test_a_graph_that_the_scheduler_refuses_gives_candidates(client, traced):
    class Unloadable:
        def __reduce__(self):
            return int, ("?",)

        def __dask_tokenize__(self):
            return "unloadable"

    bad = dask.delayed(same)(Unloadable())  # fails
    assert verdict(caught(bad.compute)) == "candidate"
