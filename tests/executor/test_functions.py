"""Graph functions and interfaces."""

import copy
import functools
import gc
import pickle
import weakref
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest

import executor
import tracer
from tests.support import blamed_line, caught, lines_of, note_of

both_ways = pytest.mark.parametrize("inline", [True, False])


def ones(*shape):
    return executor.asarray(np.ones(shape))


def last_lines(error, count):
    return lines_of(tracer.explain(error).origin)[-count:]


@executor.function
def residual(prediction, target):
    return prediction - target


@executor.function
def squared(prediction, target):
    return residual(prediction, target) ** 2


@executor.function
def loss(prediction, target):
    return squared(np.tanh(prediction), target).mean()


@both_ways
def test_traceback_leads_through_the_call_site_that_failed(traced, inline):
    train = loss(ones(6), ones(6))
    held_out = loss(ones(6), ones(4))
    assert last_lines(caught((train - held_out).compute, inline=inline), 4) == [
        "held_out = loss(ones(6), ones(4))",
        "return squared(np.tanh(prediction), target).mean()",
        "return residual(prediction, target) ** 2",
        "return prediction - target",
    ]


@both_ways
def test_traceback_leads_through_an_interface_between_inlined_calls(traced, inline):
    @executor.function
    def model(x):
        return executor.interface("criterion")(x * 2, np.ones(4))

    score = model(executor.placeholder("x"))
    error = caught(score.compute, {"x": np.ones(6), "criterion": squared}, inline=inline)
    assert last_lines(error, 4) == [
        'score = model(executor.placeholder("x"))',
        'return executor.interface("criterion")(x * 2, np.ones(4))',
        "return residual(prediction, target) ** 2",
        "return prediction - target",
    ]
    assert score.compute({"x": np.ones(4), "criterion": residual}, inline=inline).tolist() == [1] * 4


def test_body_is_built_once_for_each_set_of_other_arguments():
    built = []

    @executor.function
    def scale(x, factor):
        built.append(factor)
        return x * factor

    x = executor.asarray(3)
    factors = [1, 1.0, True, 0.0, -0.0]
    results = [scale(x, factor) for factor in factors * 2]
    assert executor.run([scale(factor=1, x=x + 1), scale(np.array(5), 1)]) == [4, 5]
    assert repr(built) == repr(factors)
    assert repr(executor.run(results)) == repr([np.array(3) * factor for factor in factors * 2])


@both_ways
def test_containers_closures_and_several_results(inline):
    Pair = namedtuple("Pair", "low high")
    offset = executor.placeholder("offset") * 10

    @executor.function
    def spread(values, *, by):
        inner = executor.function(lambda v: v + by["step"] + offset)
        return Pair(values[0], {"all": [inner(v) for v in values], "name": by["name"]})

    result = spread([executor.asarray(1), np.array(2)], by={"step": executor.asarray(5), "name": "n"})
    value = executor.run(result, {"offset": 10}, inline=inline)
    assert type(value) is Pair and value == (1, {"all": [106, 107], "name": "n"})


def test_method_has_a_body_for_each_instance_and_is_freed_with_it():
    class Layer:
        def __init__(self, weight):
            self.weight = np.array(weight)

        @executor.function
        def __call__(self, x):
            return x * self.weight

    double, triple, x = Layer(2), Layer(3), executor.asarray(5)
    assert executor.run([double(x), triple(x=x), Layer.__call__(double, x)]) == [10, 15, 10]
    weight = weakref.ref(triple.weight)
    del triple
    gc.collect()
    assert weight() is None


class Model:
    def __init__(self, factor):
        self.factor, self.built, self.stored = factor, 0, self.step

    def step(self, x):
        return x * self.factor

    @executor.function
    def forward(self, x, how="method"):
        self.built += 1
        if how == "plain":
            return x * self.factor
        if callable(how):
            return how(x)
        kernels = {"method": self.step, "closure": lambda x: self.step(x), "stored": self.stored}
        return executor.apply(kernels[how], x)


@pytest.mark.parametrize("how", ["method", "closure", "stored", "argument"])
def test_instance_that_its_body_holds_is_freed_after_its_graphs(traced, how):
    model = Model(3)
    for _ in range(2):
        gc.collect()
        y = model.forward(ones(1), model.step if how == "argument" else how)
    assert model.built == 1
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert y.compute() == 3
    del y
    gc.collect()
    assert alive() is None


def test_instance_that_no_body_holds_gains_no_attribute():
    model = Model(3)
    model.forward(ones(1), "plain")
    assert list(vars(model)) == ["factor", "built", "stored"]


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copy_of_an_instance_builds_its_own_body(clone):
    model = Model(3)
    model.forward(ones(1))
    other = clone(model)
    other.factor = 5
    assert executor.run([other.forward(ones(1)), model.forward(ones(1))]) == [5, 3]


@pytest.mark.parametrize("slots", [("weight",), ("weight", "__weakref__")])
def test_instance_with_slots_is_freed(slots):
    class Layer:
        __slots__ = slots

        @executor.function
        def __call__(self, x):
            return executor.apply(lambda x: x * self.weight, x)

    layer = Layer()
    layer.weight = np.array(2)
    assert layer(ones(1)).compute() == 2
    weight = weakref.ref(layer.weight)
    del layer
    gc.collect()
    assert weight() is None


CALLS = {
    "function": lambda f, *args: executor.function(f)(*args),
    "cond": lambda f, *args: executor.cond(executor.asarray(True), f, f, *args),
    "interface": lambda f, *args: executor.interface("f")(*args),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    "change",
    [
        lambda state: state["log"].append(1),
        lambda state: state["log"].reverse(),
        lambda state: state.update(w=state["w"] - 1),
        lambda state: state.pop("w"),
    ],
)
def test_change_to_a_container_argument_is_refused(call, change):
    with pytest.raises(TypeError, match=r"<lambda> changed a list or dict .* return a new one"):
        CALLS[call](change, {"w": ones(1), "log": [ones(1), ones(2)]}).compute({"f": change})


def test_function_may_change_its_own_kwargs_and_a_loop_its_state():
    def count(state):
        state["n"] = state["n"] + 1
        return state

    assert executor.while_loop(lambda state: state["n"] < 3, count, {"n": 0})["n"].compute() == 3
    assert executor.function(lambda **options: options.pop("x") * 2)(x=ones(1)).compute() == 2


@both_ways
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("wrap", [np.asarray, executor.asarray])
def test_write_to_a_returned_ndarray_reaches_no_other_result(call, wrap, inline):
    def start():
        return wrap(np.zeros((2, 2), order="F"))

    outputs, feed = [CALLS[call](start)], {"f": start} if call == "interface" else {}
    for graph in outputs, pickle.loads(pickle.dumps(outputs)):
        for _ in range(2):
            (value,) = executor.run(graph, feed, inline=inline)
            assert not value.any() and value.flags.f_contiguous
            value += 1


@both_ways
def test_calls_of_one_body_do_not_share_a_returned_ndarray(inline):
    start = executor.function(lambda: np.zeros(3))
    assert not np.shares_memory(*executor.run([start(), start()], inline=inline))


@both_ways
@pytest.mark.parametrize(
    "body",
    [
        lambda x: executor.asarray(np.zeros((2, 2)))[0],
        lambda x: executor.apply(np.ravel, np.zeros(4)[1:]),
        lambda x: executor.function(lambda same: same)(np.zeros(2)),
        lambda x: executor.while_loop(lambda total: x[0] < 0, lambda total: total + x, np.zeros(2)),
    ],
)
def test_write_to_a_view_of_a_bodys_ndarray_does_not_reach_the_next_run(body, inline):
    y = executor.function(body)(ones(2))
    y.compute(inline=inline)[:] = 7
    assert not y.compute(inline=inline).any()


def test_argument_objects_may_hold_arrays():
    @dataclass(frozen=True)
    class Weights:
        w: executor.Array
        b: executor.Array

    w, b = executor.asarray(2), executor.asarray(1)
    affine = executor.function(lambda weights, x: weights.w * x + weights.b)
    assert executor.run([affine(Weights(w, b), w), affine(Weights(w, b), b)]) == [5, 3]


def test_decorated_function_takes_the_arguments_of_its_wrapper():
    @executor.function
    @functools.wraps(lambda x: x)
    def wrapper(x, times=1):
        return x * times

    assert wrapper(executor.asarray(2), times=3).compute() == 6


def test_graph_function_is_pickled_and_copied_like_a_function(load):
    double = load("model", "import executor\n@executor.function\ndef double(x): return x * 2").double
    assert copy.deepcopy(double) is pickle.loads(pickle.dumps(double)) is double


@both_ways
def test_body_first_built_untraced_serves_traced_calls(inline):
    @executor.function
    def add(a, b):
        return a + b

    untraced = add(ones(2), ones(3))
    with tracer.trace():
        later = add(ones(2), ones(3))
        mixed = add(ones(2), ones(2)) + untraced
    assert last_lines(caught(later.compute, inline=inline), 2) == [
        "later = add(ones(2), ones(3))",
        "return a + b",
    ]
    for output in untraced, mixed:
        assert "has no recorded origin" in note_of(caught(output.compute, inline=inline))


@both_ways
def test_data_inside_a_body_belongs_to_each_call(traced, inline):
    @executor.function
    def masked(x):
        return x + executor.asarray(np.array([0, -np.inf]))

    with executor.unchecked():
        exempt = masked(ones(2))
    checked = masked(ones(2))
    assert exempt.compute(inline=inline, check_nan_inf=True).tolist() == [1, -np.inf]
    error = caught(checked.compute, inline=inline, check_nan_inf=True)
    assert tracer.explain(error).label == "asarray(float64[2])"
    assert last_lines(error, 2)[0] == "checked = masked(ones(2))"


@both_ways
def test_recursion_that_ends_shows_each_level(traced, inline):
    @executor.function
    def power(x, n):
        return x @ power(x, n - 1) if n else x

    @executor.function
    def descend(x, n):
        return descend(x, n - 1) if n else x[9]

    assert power(ones(2, 2), 3).compute(inline=inline)[0, 0] == 8
    error = caught(descend(ones(2), 40).compute, inline=inline)
    assert [frame.name for frame in tracer.explain(error).origin.frames()].count("descend") == 41


@executor.function
def same_arguments(x):
    return same_arguments(x + 1)


@executor.function
def new_arguments(x, n=0):
    return new_arguments(x, n + 1)


def through_cond(x):
    return executor.cond(x > 0, through_cond, abs, x - 1)


def through_interface(x):
    return executor.interface("f")(x)


def through_interface_anew(x, n=0):
    return executor.interface("f")(x, n + 1)


@pytest.mark.parametrize(
    "callee", [same_arguments, new_arguments, through_cond, through_interface, through_interface_anew]
)
def test_unbounded_recursion_gets_a_clear_error(callee):
    with pytest.raises(RecursionError, match=f"{callee.__name__} calls itself without end"):
        callee(ones(1)).compute({"f": callee})
    assert residual(ones(1), 1).compute() == 0


def test_recursion_of_other_code_is_not_blamed_on_the_graph_function():
    def helper():
        return helper()

    with pytest.raises(RecursionError, match="maximum recursion depth"):
        executor.function(helper)()


def test_body_that_raised_is_built_again():
    factors = []
    scale = executor.function(lambda x: x * factors[0])
    with pytest.raises(IndexError):
        scale(ones(1))
    factors.append(3)
    assert scale(ones(1)).compute() == 3


def test_array_that_leaks_from_a_body_is_refused(traced):
    leaked = []

    @executor.function
    def leaky(x):
        leaked.append(x * 2)

    leaky(ones(2))
    error = caught(leaked[0].compute)
    assert "from inside the graph function leaky is used outside it" in str(error)
    assert blamed_line(error) == "leaky(ones(2))"


def test_results_of_an_interface_are_unpacked_or_indexed():
    x = executor.asarray(7)
    quotient, rest = executor.interface("split")(x, by=2)
    named = executor.interface("name")(x)["x"]
    feed = {"split": lambda x, by: (x // by, x % by), "name": lambda x: {"x": x}}
    assert executor.run([quotient, rest, named], feed) == [3, 1, 7]


def test_callee_is_built_once_and_may_close_over_later_arrays():
    result = executor.interface("f")(executor.asarray(1))
    later, built = executor.placeholder("later") * 2, []

    def callee(x):
        built.append(x)
        return x + later

    assert [result.compute({"f": callee, "later": n}) for n in (1, 2)] == [3, 5]
    assert len(built) == 1


@both_ways
@pytest.mark.parametrize(
    ("feed", "message"), [({}, "no function for the interface 'f'"), ({"f": lambda: 1}, "takes 0 positional")]
)
def test_missing_or_ill_fitting_callee_is_blamed_on_its_call(traced, feed, message, inline):
    @executor.function
    def model(x):
        return executor.interface("f")(x)

    model(ones(1))
    used = model(ones(2))
    error = caught(used.compute, feed, inline=inline)
    assert message in str(error)
    assert last_lines(error, 2) == ["used = model(ones(2))", 'return executor.interface("f")(x)']


@pytest.mark.parametrize("depth", [40, 70])
@pytest.mark.parametrize("in_a_branch", [False, True])
def test_the_note_of_deeply_nested_functions_does_not_depend_on_inlining(traced, depth, in_a_branch):
    @executor.function
    def layer(x, left):
        return layer(x + 1, left - 1) if left else x + np.ones(5)

    x = executor.asarray(np.ones(3))
    y = executor.cond(x[0] > 0, lambda x: layer(x, depth), lambda x: x, x) if in_a_branch else layer(x, depth)
    inlined, called = (note_of(caught(y.compute, inline=inline)) for inline in (True, False))
    assert inlined == called
