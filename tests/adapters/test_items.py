"""A note on a `gather` or a `map` says which item failed, and a label has the program's own words."""

import asyncio
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from multiprocessing.pool import ThreadPool

import pytest

import tracer
from tests.support import blamed_line, caught, fail, lines_of, note_of
from tracer._capture.core import core

pytestmark = pytest.mark.usefixtures("traced")

TEXTS = ["1", "2", "3", "x", "5"]


def details_of(function, *args, **keywords):
    return tracer.explain(caught(function, *args, **keywords)).details


async def parse(text):
    return int(text)


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_the_item_of_a_gather(loop):
    async def main():
        await asyncio.gather(*map(parse, TEXTS))

    assert "gather: item 4 of 5" in note_of(caught(pytest.importorskip(loop).run, main()))


def test_the_item_of_a_thread_pools_map():
    with ThreadPoolExecutor(2) as pool:
        assert details_of(list, pool.map(int, TEXTS, chunksize=3)) == {"map": "item 4 of 5"}


def test_an_outer_map_does_not_number_the_job_of_an_inner_one():
    with ThreadPoolExecutor(1) as outer, ThreadPoolExecutor(1) as inner:
        results = outer.map(lambda texts: list(inner.map(int, texts)), [["1"], TEXTS])
        assert details_of(list, results) == {"map": "item 4 of 5"}


def test_the_chunk_of_a_process_pools_map():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        report = tracer.explain(caught(list, pool.map(int, TEXTS, chunksize=2)))
    assert (report.label, report.details) == ("the pool job int", {"map": "one of items 3 to 4"})


@pytest.mark.skipif(sys.version_info < (3, 14), reason="buffersize is new in 3.14")
def test_a_buffered_map_is_named_and_not_its_consumer():
    before = set(core.running_by_frame)
    with ThreadPoolExecutor(1) as pool:
        results = pool.map(int, TEXTS, buffersize=1)
        error = caught(list, results)
    assert blamed_line(error) == "results = pool.map(int, TEXTS, buffersize=1)"
    assert set(core.running_by_frame) <= before


def test_the_items_of_a_multiprocessing_pool():
    with ThreadPool(1) as pool:
        assert details_of(pool.map, int, TEXTS, 1) == {"map": "item 4 of 5"}
        assert details_of(pool.map, int, TEXTS, 3) == {"map": "one of items 4 to 5 of 5"}
        assert details_of(list, pool.imap_unordered(int, TEXTS)) == {"map": "item 4"}
        report = tracer.explain(caught(pool.apply_async(fail).get))
    assert (report.label, report.details) == ("the pool job fail", {})


@pytest.mark.parametrize("workers", [1, 2])
def test_the_item_of_a_parallel(workers):
    joblib = pytest.importorskip("joblib")
    parallel = joblib.Parallel(workers, backend="threading")
    details = details_of(parallel, [joblib.delayed(int)(text) for text in TEXTS])
    total = "" if joblib.__version__.startswith("1.4.") else " of 5"  # that release does not keep it
    assert details == {"Parallel": "item 4" + total}
    assert details_of(parallel, (joblib.delayed(int)(text) for text in TEXTS)) == {"Parallel": "item 4"}


@pytest.mark.parametrize("name", [None, "resizer"])
def test_a_thread_is_labelled_with_its_target(monkeypatch, name):
    errors = []
    monkeypatch.setattr(threading, "excepthook", lambda arguments: errors.append(arguments.exc_value))
    thread = threading.Thread(target=fail, name=name)
    thread.start()
    thread.join()
    report = tracer.explain(errors[0])
    assert report.label == "the thread fail"
    assert "Thread(target=fail" in lines_of(report.origin)[-1]
