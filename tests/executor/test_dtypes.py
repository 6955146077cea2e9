"""Fed numbers and updates in place give NumPy's dtypes."""

import gc
import operator
import pickle
import warnings

import numpy as np
import pytest

import executor
from executor.runtime.blocks import SMALLEST


@executor.function
def correction(t):
    return 1 - 0.9**t


@executor.function
def scaled(w, t):
    return w * t


@pytest.mark.parametrize("inline", [True, False])
@pytest.mark.parametrize("number", [2, 2.0, np.float64(2)])
@pytest.mark.parametrize(
    "function",
    [
        lambda w, t: w / (1 - 0.9**t),
        lambda w, t: np.maximum(w, -t) + np.clip(w, 0, t) + np.where(w > 0, w, t),
        lambda w, t: w.clip(t, 3),
        lambda w, t: w * np.sqrt(t),
        lambda w, t: w / correction(t),
        lambda w, t: scaled(w, t + 1),
    ],
)
def test_a_fed_number_adapts_as_in_numpy(function, number, inline):
    w = np.ones(3, np.float32)
    graph = function(executor.asarray(w), executor.placeholder("t"))
    graph.compute({"t": np.float64(1)})
    eager = function(w, number)
    if isinstance(eager, executor.Array):
        eager = eager.compute()
    result = graph.compute({"t": number}, inline=inline)
    assert result.dtype == eager.dtype and np.array_equal(result, eager)


def test_a_fed_number_adapts_in_branches_and_loops():
    w, t = executor.asarray(np.ones(3, np.float32)), executor.placeholder("t")
    chosen = executor.cond(t > 0, lambda w: w * t, lambda w: w - t, w)
    _, looped, grown = executor.while_loop(
        lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] * s[0], s[2] + w), (t, w, t)
    )
    results = executor.run([chosen, looped, grown], {"t": 1})
    assert [result.dtype for result in results[:2]] == [np.float32] * 2
    assert [result[0] for result in results] == [1, 2, 3]


def test_a_fed_number_is_still_a_numpy_scalar_by_itself():
    t = executor.placeholder("t")
    with np.errstate(divide="ignore"):
        results = executor.run([(t + 1).shape, ~(t > 0), 1 / t, t * 2], {"t": 0})
    assert results == [(), True, np.inf, 0] and type(results[3]) is np.int64


@pytest.mark.parametrize("size", [3, SMALLEST * 2])
@pytest.mark.parametrize("update", [operator.iadd, operator.imul, operator.itruediv, operator.ipow])
def test_an_update_keeps_the_dtype(update, size):
    start, other = np.linspace(1, 2, size, dtype=np.float32), np.linspace(2, 3, size)
    graph = update(executor.asarray(start) * 1, other) + 1
    for each in (graph, pickle.loads(pickle.dumps(graph))):
        assert each.compute().tobytes() == (update(start.copy(), other) + 1).tobytes()


def test_an_update_that_numpy_would_refuse_widens():
    total = executor.asarray([1, 2])
    total += 0.5
    assert total.compute().tolist() == [1.5, 2.5]


def test_an_update_that_is_dropped_unused_warns_at_its_line():
    def step(params):
        for p in params:
            p *= 0.9
            p -= 0.1

    params = [executor.asarray(np.ones(2)) for _ in range(3)]
    with pytest.warns(RuntimeWarning, match="never used") as seen:
        step(params)
    assert {(each.filename, each.lineno) for each in seen} == {(__file__, step.__code__.co_firstlineno + 3)}


def test_an_update_that_is_used_or_leaves_nothing_stale_is_silent():
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        params = [executor.asarray(np.ones(2))]
        p = params[0]
        p += 1
        (p * 2).compute()
        p = params.pop() * 2
        p += 1
        del p
        gc.collect()
    assert seen == []
