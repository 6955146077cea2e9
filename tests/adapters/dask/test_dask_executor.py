"""The executor, fed with Dask arrays."""

import runpy

import pytest

pytest.importorskip("distributed", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("pyarrow", reason="needs dask[array,dataframe,distributed]")

import dask.array as da
import numpy as np

import executor
import tracer
from tests.support import ROOT, caught, lines_of, note_of


def test_the_example_shows_the_op_through_its_graph_functions(client, traced):
    error = caught(runpy.run_path(str(ROOT / "examples" / "executor_on_dask.py"))["main"])
    report = tracer.explain(error)
    assert lines_of(report.origin)[-3:] == [
        'total = score(executor.placeholder("counts"), executor.placeholder("exponents"))',
        "return weigh(counts + 1, exponents).sum()",
        "return counts**exponents  # NumPy refuses negative powers of integers",
    ]
    assert report.details == {"chunk": "(2,)"}
    assert "executor.run" not in note_of(error)


@pytest.mark.parametrize("options", [{}, {"inline": False}, {"optimize": False}], ids=str)
def test_each_call_site_is_told_apart(options, client, traced):
    @executor.function
    def power(x, exponent):
        return (x + 1) ** exponent * 2

    x = executor.placeholder("x")
    good = power(x, x)
    bad = power(good, -x)
    result = executor.run(bad + 1, {"x": da.arange(4, chunks=2)}, **options)
    lines = lines_of(tracer.explain(caught(result.compute)).origin)
    assert lines[-2:] == ["bad = power(good, -x)", "return (x + 1) ** exponent * 2"]


def test_results_are_dask_arrays_with_the_values_of_numpy(client, traced):
    x = executor.placeholder("x")
    outputs = [np.tanh(x * 2 + 1) @ x.T, np.where(x > 0.5, x, 0).mean(axis=0), np.concatenate([x, x])[::2]]
    data = np.random.default_rng(0).random((400, 400))
    results = executor.run(outputs, {"x": da.from_array(data, chunks=200)})
    for lazy, expected in zip(results, executor.run(outputs, {"x": data}), strict=True):
        assert isinstance(lazy, da.Array)
        np.testing.assert_allclose(lazy.compute(), expected)


def test_what_needs_a_value_at_once_is_refused():
    x, feed = executor.placeholder("x"), {"x": da.ones(4)}
    with pytest.raises(TypeError, match="cannot be a Dask array"):
        executor.run(executor.cond(x.sum() > 0, np.sqrt, np.negative, x), feed)
    with pytest.raises(TypeError, match="cannot run on Dask arrays"):
        executor.run(x + 1, feed, check_nan_inf=True)
