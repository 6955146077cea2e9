"""What a task starts continues the origin of its op, and a signal during the adapter's work is not lost."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("distributed", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("pyarrow", reason="needs dask[array,dataframe,distributed]")

import dask
import dask.bag as db
from dask.callbacks import Callback

import tracer
from tests.adapters.dask import programs
from tests.adapters.dask.fuzz.kernels import boom_in_a_pool
from tests.adapters.dask.programs import verdict
from tests.support import caught, lines_of, note_of

on_local_threads = pytest.mark.parametrize("scheduler", ["sync", "threads"], indirect=True)


@on_local_threads
def test_the_op_is_named_and_not_its_kernels_pool_job(scheduler, traced):
    x, table = programs.array(), programs.frame()
    for bad in (
        x.map_blocks(boom_in_a_pool, meta=x._meta),  # fails
        table.v.map_partitions(boom_in_a_pool, meta=("v", int)),  # fails
        dask.delayed(boom_in_a_pool)(1),  # fails
    ):
        error = caught((bad + 1).compute)
        assert verdict(error) == "certain"
        assert "compute" not in note_of(error)


@on_local_threads
def test_so_it_is_in_a_bag_and_in_a_graph_that_was_optimised(scheduler, traced):
    bad = db.range(4, 2).map(boom_in_a_pool)  # fails
    assert verdict(caught(bad.map(abs).sum().compute)) == "certain"
    bad = programs.array().map_blocks(boom_in_a_pool, meta=programs.array()._meta)  # fails
    assert verdict(caught(dask.optimize(bad + 1)[0].compute)) == "certain"


@on_local_threads
@pytest.mark.filterwarnings("ignore:Computing mixed collections")
def test_so_it_is_in_a_bag_that_was_flattened_before_the_run(scheduler, traced):
    bad = db.range(6, 2).map(boom_in_a_pool)  # fails
    flattened = bad.filter(bool).count().to_delayed()
    error = caught(dask.compute, flattened, programs.frame().v.sum(), db.range(3, 1).sum())
    assert verdict(error) == "certain"


@on_local_threads
@pytest.mark.filterwarnings("ignore:Computing mixed collections")
def test_a_flattened_map_does_not_continue_another_map_of_its_function(scheduler, traced):
    seen = {}

    def kernel(number):
        with ThreadPoolExecutor(1) as pool:
            seen[number] = pool.submit(tracer.capture).result()
        return number

    flattened = db.from_sequence([1]).map(kernel).count().to_delayed()
    other = db.from_sequence([2]).map(kernel).sum()
    dask.compute(flattened, programs.frame().v.sum(), other)
    assert not any(line.startswith("other = ") for line in lines_of(seen[1]))


@on_local_threads
def test_each_of_two_fused_ops_is_continued_by_its_own_work(scheduler, traced):
    seen = {}

    def kernel(block, name):
        dask.delayed(abs)(1).compute(scheduler="sync")  # a graph of its own must not end the task's origin
        with ThreadPoolExecutor(1) as pool:
            seen[name] = pool.submit(tracer.capture).result()
        return block

    x = programs.array()
    first = x.map_blocks(kernel, "first", meta=x._meta)
    second = first.map_blocks(kernel, "second", meta=x._meta)
    second.compute()
    for name in ("first", "second"):
        built, started = lines_of(seen[name])[-2:]
        assert built.startswith(f"{name} = ")
        assert started.startswith("seen[name] = ")


def test_work_between_tasks_continues_no_op(traced):
    seen = []
    call = dask.delayed(abs)(1)
    with Callback(posttask=lambda *_: seen.append(tracer.capture())):
        call.compute(scheduler="sync")
    assert lines_of(seen[0])[-2] == 'call.compute(scheduler="sync")'


def test_a_timeout_while_ops_are_pickled_reaches_the_program(traced):
    class SlowSecondTime:
        has_failed = False

        def __dask_tokenize__(self):
            return "slow"

        def __reduce__(self):
            if self.has_failed:
                signal.raise_signal(signal.SIGALRM)
            self.has_failed = True
            return list, (threading.Lock(),)

    def ring(*_):
        raise TimeoutError

    call = dask.delayed(abs)(SlowSecondTime())
    usual = signal.signal(signal.SIGALRM, ring)
    try:
        assert isinstance(caught(call.compute, scheduler="processes"), TimeoutError)
    finally:
        signal.signal(signal.SIGALRM, usual)
