"""A report that was made inside a task comes back from the worker, and the exception stays as it was."""

import pickle
import traceback

import pytest

pytest.importorskip("distributed", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("pyarrow", reason="needs dask[array,dataframe,distributed]")

import dask
import numpy as np
from distributed import Client

import executor
import tracer
from tests.adapters.dask.programs import verdict
from tests.support import caught

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["processes", "distributed"])
def compute(request):
    """On workers that can import the tracer."""
    if request.param == "processes":
        yield lambda task: task.compute(scheduler="processes", num_workers=1)
        return
    with Client(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=100,
        set_as_default=False,
    ) as client:
        yield lambda task: task.compute(scheduler=client)


def run_a_graph():
    with tracer.trace():
        x = executor.placeholder("x")
        bad = x**-x  # fails
        executor.run(bad + 1, {"x": np.arange(3)})


def run_an_untraced_graph():
    executor.run(executor.placeholder("x") ** -1, {"x": np.arange(3)})


def fail_with_candidates():
    first = tracer.capture()
    second = tracer.capture()
    error = KeyError("k")
    with tracer.trace():
        tracer.attach(
            error,
            [first, second, None],
            label="either",
            labels=["one", "other", "unknown"],
            details={"row": 3},
            related={"It was queued here:": first},
        )
        raise ExceptionGroup("both", [ValueError(tracer.explain(error).to_dict()), error])


def test_a_graph_that_fails_inside_a_task(compute, traced):
    error = caught(compute, dask.delayed(run_a_graph)())
    assert verdict(error) == "certain"
    assert "bad = x**-x  # fails" in "".join(traceback.format_exception(error))


def test_a_report_without_an_origin_gives_way_to_the_dask_op(compute, traced):
    task = dask.delayed(run_an_untraced_graph)()  # fails
    assert verdict(caught(compute, task)) == "certain"


def test_a_report_comes_back_whole_on_a_member_of_a_group(compute, traced):
    witness, member = caught(compute, dask.delayed(fail_with_candidates)()).exceptions
    assert tracer.explain(member).to_dict() == witness.args[0]


def test_the_exception_is_as_untraced(compute):
    # What `__reduce__` sees in the worker comes back as the message.
    class Telling(Exception):
        def __reduce_ex__(self, protocol):
            return ValueError, (repr(vars(self)),)

    def fail():
        raise Telling

    def observe():
        error = caught(compute, dask.delayed(fail)())  # fails
        return error, (error.args, vars(error), pickle.dumps(vars(error)))

    _, untraced = observe()
    with tracer.trace():
        error, seen = observe()
    assert seen == untraced
    assert verdict(error) == "certain"
