"""Each pass does its job, and changes no value and no failure."""

from itertools import count, product

import numpy as np
import pytest

import executor
import tracer
from tests.support import blamed_line, caught, note_of

both_ways = pytest.mark.parametrize("inline", [True, False])
every_setting = pytest.mark.parametrize(
    "setting", [{"inline": a, "optimize": b} for a, b in product([True, False], repeat=2)], ids=str
)


def planned(output, feed=None, **setting):
    """The names of the ops that run at the top level."""
    output._plans = None
    output.compute(feed, **setting)
    (prepared,) = output._plans.values()
    steps = dict.fromkeys(instruction[-1] for instruction in prepared.plan.instructions)
    return [step.op.name for step in steps]


def data(*values):
    return executor.asarray(np.array(values, float))


def increment(array):
    array += 1
    return 0


def test_inlining_removes_calls_but_not_interface_calls():
    inner = executor.function(np.sin)
    result = executor.function(lambda x: executor.interface("f")(inner(x)))(data(1))
    assert planned(result, {"f": inner}) == ["sin", "interface", "result"]
    assert planned(result, {"f": inner}, inline=False) == ["call", "result"]


def test_repeated_ops_are_merged_also_across_inlined_calls():
    x = data(1, 2)
    result = np.exp(x * 2) + executor.function(lambda a: np.exp(a * 2))(x)
    assert planned(result) == ["multiply", "exp", "add"]
    assert planned(result, optimize=False) == ["multiply", "exp", "multiply", "exp", "add"]


def test_ops_that_only_look_alike_are_not_merged():
    def variants(x):
        products = [x * 1, x * 1.0, x * True, x * 0.0, x * -0.0, x * np.float32(1)]
        return [value.copy() for value in [*products, x.sum(axis=0), x.sum(initial=0), x[[0]], x[(0,)]]]

    x = np.ones((2, 2), np.int8)
    assert repr(executor.run(variants(executor.asarray(x)))) == repr(variants(x))


def test_merged_op_is_blamed_on_its_first_live_use(traced):
    x, y = data(1, 2), data(1, 2, 3)
    _, first = executor.function(lambda: (x + y, x * 1))()
    second = x + y
    third = x + y
    assert blamed_line(caught((third * second * first).compute)) == "second = x + y"


@every_setting
def test_kernels_and_readers_are_never_merged_or_folded(setting):
    numbers, one = count(), executor.asarray(1)

    def draw(_):
        return next(numbers)

    read = executor.function(lambda: executor.reader(numbers))
    drawn = [executor.apply(draw, one), executor.apply(draw, one), read(), read(), executor.reader(numbers)]
    result = np.stack([value * 1 for value in drawn])
    assert [result.compute(**setting).tolist() for _ in range(2)] == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]


@every_setting
def test_outputs_share_no_memory_with_each_other_or_a_later_run(setting):
    x, constant = data(1, 2), executor.asarray([1.0, 2.0])
    double = executor.function(lambda a: a * 2)
    outputs = [x * 2, x * 2, (x * 2)[:], (x * 2).T, double(x), double(x)]
    outputs += [constant * 2, (constant * 2).reshape(2), double(constant), executor.asarray([2.0, 4.0])]
    for _ in range(2):
        for value in executor.run(outputs, **setting):
            assert value.tolist() == [2, 4]
            value[:] = 0


@every_setting
@pytest.mark.parametrize("source", [np.array([1.0, 2.0]), [1.0, 2.0]], ids=["data", "constant"])
def test_write_by_a_python_kernel_is_seen_as_in_eager_code(setting, source):
    x = executor.asarray(source) * 2
    before = x * 10
    written = executor.apply(increment, x[:])
    result = np.stack([before, x * 10]) + written
    assert [result.compute(**setting).tolist() for _ in range(2)] == [[[20, 40], [30, 50]]] * 2


@every_setting
def test_change_to_an_array_between_runs_is_seen(setting):
    weights, two = np.ones(2), executor.asarray(2)
    inside = executor.function(lambda given: executor.asarray(weights) * two + two * given)
    result = executor.asarray(weights) * 2 + two * weights + inside(weights)
    assert result.compute(**setting).tolist() == [8, 8]
    weights[0] = 10
    assert result.compute(**setting).tolist() == [80, 8]


def test_constants_are_folded():
    result = data(1, 2) + np.sqrt(executor.asarray([2.0, 8.0]) * 2)
    assert planned(result) == ["add"]
    assert planned(result, optimize=False) == ["asarray", "multiply", "sqrt", "add"]
    assert result.compute().tolist() == [3, 6]


def test_failure_under_folding_comes_at_run_time_and_in_its_turn(traced):
    ran = []
    earlier = executor.apply(ran.append, "earlier")
    bad = executor.asarray([1, 2]) * 2 + executor.asarray([1, 2, 3])
    errors = [caught(executor.run, [bad, earlier], optimize=optimize) for optimize in (True, False)]
    assert ran == ["earlier"] * 2
    assert note_of(errors[0]) == note_of(errors[1])
    assert tracer.explain(errors[0]).label == "add(int64[2], int64[3])"


def test_failure_under_folding_does_not_come_from_a_branch_not_taken():
    def broken():
        return executor.asarray([1, 2]) + executor.asarray([1, 2, 3])

    result = executor.cond(executor.placeholder("take"), broken, lambda: 0)
    assert result.compute({"take": False}) == 0
    assert "could not be broadcast" in str(caught(result.compute, {"take": True}))


def test_folding_obeys_the_errstate_of_each_run():
    result = executor.asarray(1.0) / 0 + 1
    with np.errstate(divide="ignore"):
        assert result.compute() == np.inf
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        result.compute()


@every_setting
@pytest.mark.parametrize("through", ["call", "interface", "cond", "while_loop"])
def test_op_that_no_output_needs_does_not_run(setting, through):
    ran = []

    def body(wanted, unwanted):
        return wanted + 1, executor.apply(ran.append, unwanted)

    arguments = executor.asarray(1), executor.apply(ran.append, executor.placeholder("never fed"))
    result = {
        "call": lambda: executor.function(body)(*arguments)[0],
        "interface": lambda: executor.interface("f")(*arguments),
        "cond": lambda: executor.cond(executor.asarray(True), body, body, *arguments)[0],
        "while_loop": lambda: executor.while_loop(lambda s: s[0] < 2, lambda s: body(*s), arguments)[0],
    }[through]()
    feed = {"f": lambda *given: body(*given)[0]} if through == "interface" else {}
    assert result.compute(feed, **setting) == 2
    assert ran == []


@both_ways
def test_call_sites_of_one_body_may_need_different_results(inline):
    pick = executor.function(lambda a: (a[0], a[2]))
    assert executor.run([pick(data(1))[0], pick(data(4, 5, 6))[1]], inline=inline) == [1, 6]
