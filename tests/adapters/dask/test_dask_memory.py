"""What the adapter keeps goes with the collections and futures."""

import gc
import sys

import pytest

pytest.importorskip("distributed", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("pyarrow", reason="needs dask[array,dataframe,distributed]")

import dask
import dask.bag as db

import tracer
from tests.adapters.dask.programs import array, frame
from tests.adapters.dask.steps import same
from tests.support import wait_until
from tracer.adapters.dask import cluster, layers, lineages, ops


def kept():
    gc.collect()
    # Each instance holds its class. gc.get_objects() would break a tuple that another thread is building.
    instances = sum(map(sys.getrefcount, (ops.Op, lineages.Lineage, cluster._Job)))
    tables = (layers._repacked, layers._lazy, lineages._lineages)
    return instances + sum(len(table) for table in tables)


def test_graphs_that_are_dropped_leave_nothing(traced):
    def serve(requests):
        for _ in range(requests):
            for graph in (array() + 1, frame().v + 1, db.range(4, 2).map(same), dask.delayed(same)(1).real):
                graph.compute(scheduler="sync")

    serve(2)
    before = kept()
    serve(6)
    assert kept() <= before


def test_futures_that_are_dropped_leave_nothing(client, traced):
    before = kept()
    futures = [client.submit(same, client.submit(same, number)) for number in range(30)]
    client.gather(futures)
    assert kept() >= before + 30
    del futures
    wait_until(lambda: kept() <= before + 2, kept)  # futures are released on the client's loop


def test_the_cache_of_flattened_graphs_has_a_limit():
    origin = tracer.capture()
    for number in range(2 * ops.MOST_RECENT):
        name = f"step-{number:032x}"
        ops.remember({name: ops.Op(name, (origin,))})
    assert 0 < len(ops.recent) <= ops.MOST_RECENT
