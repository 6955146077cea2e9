"""Nothing stays on a cluster once no traced client needs it."""

import ast
import asyncio
import inspect
import sys
import warnings

import pytest

pytest.importorskip("distributed", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("pyarrow", reason="needs dask[array,dataframe,distributed]")

from distributed import Client, LocalCluster

import tracer
from tests.adapters.dask.programs import bad_array, verdict
from tests.support import caught, run_python, wait_until
from tracer.adapters.dask import shipped


def left_on(client):
    """Every trace of the tracer on the scheduler and the workers."""

    def on_scheduler(dask_scheduler):
        topics = [
            name for name, each in dask_scheduler._broker._topics.items() if each.subscribers or each.events
        ]
        return [*dask_scheduler.plugins, *dask_scheduler.worker_plugins, *topics]

    def on_worker(dask_worker):
        from distributed.core import error_message

        tools = [str(sys.monitoring.get_tool(tool)) for tool in range(6)]
        events = [
            "tracer's events"
            for tool in range(6)
            if sys.monitoring.get_local_events(tool, error_message.__code__)
        ]
        return [*dask_worker.plugins, *tools, *events]

    names = sum(client.run(on_worker).values(), client.run_on_scheduler(on_scheduler))
    return [name for name in names if "tracer" in name]


def wait_until_clean(client):
    wait_until(lambda: not left_on(client), lambda: left_on(client))


def is_probed(client):
    return verdict(caught((bad_array() * 2).compute, scheduler=client)) == "certain"


def test_the_plugin_goes_with_each_trace(client):
    for _ in range(2):
        with tracer.trace():
            assert is_probed(client)
            client.submit(lambda: warnings.warn("odd", stacklevel=1), pure=False).result()
            assert len(left_on(client)) == 6
            assert client.get_events(shipped.NAME) == ()
        wait_until_clean(client)


def test_the_plugin_goes_with_the_last_client(cluster, client, traced):
    with Client(cluster, set_as_default=False) as first:
        with Client(cluster, set_as_default=False) as second:
            assert is_probed(first)
            assert is_probed(second)
        assert is_probed(first)
    wait_until_clean(client)


def test_an_asynchronous_client_that_ends_its_trace_or_closes(cluster, client):
    async def main():
        async with Client(cluster.scheduler_address, asynchronous=True, set_as_default=False) as other:
            with tracer.trace():
                future = other.submit(abs, -1)
            assert await future == 1
            await other.run(abs, 1)
            await asyncio.to_thread(wait_until_clean, client)
            with tracer.trace():
                await other.submit(abs, -2)
                await asyncio.to_thread(wait_until, lambda: left_on(client))
                await other.close()
                await asyncio.to_thread(wait_until_clean, client)

    asyncio.run(main())


def test_a_client_that_reconnects_is_probed_again(cluster, client, traced):
    with Client(cluster, set_as_default=False) as other:
        assert is_probed(other)
        lost = other.scheduler_comm
        other.loop.add_callback(cluster.scheduler.client_comms[other.id].comm.abort)
        wait_until_clean(client)
        wait_until(lambda: other.scheduler_comm is not lost and other.status == "running")
        assert is_probed(other)


def test_a_killed_client_leaves_nothing(client):
    program = f"""
import os, distributed, tracer
tracer.trace().start()
client = distributed.Client({client.scheduler.address!r})
client.submit(abs, 1).result()
print(client.run(lambda dask_worker: list(dask_worker.plugins)), flush=True)
os._exit(0)
"""
    assert shipped.NAME in run_python("-c", program).stdout
    wait_until_clean(client)


def test_workers_in_this_process_share_a_tool_id_and_give_it_back():
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            silence_logs=100,
            **options,
        ) as cluster,
        Client(cluster) as client,
    ):
        with tracer.trace():
            assert is_probed(client)
            assert left_on(client).count(f"{shipped.NAME} in a Dask worker") == 2  # each sees the one
            cluster.sync(cluster.workers[0].close)
            assert is_probed(client)
        tools = [sys.monitoring.get_tool(tool) for tool in range(6)]
        assert not any("Dask" in tool for tool in filter(None, tools))


def test_the_shipped_file_stands_alone_on_python_3_10(monkeypatch):
    tree = ast.parse(inspect.getsource(shipped), feature_version=(3, 10))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    modules = [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    packages = {
        name.partition(".")[0] for name in modules + ["." * each.level + each.module for each in imports]
    }
    assert packages - sys.stdlib_module_names == {"dask", "distributed", "numpy"}

    monkeypatch.delattr(sys, "monitoring")
    plugin = shipped.make_worker_plugin()
    plugin.setup(None)
    assert plugin.probes is None
    plugin.teardown(None)
