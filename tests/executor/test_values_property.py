"""Random expressions have the bits of eager NumPy, however they are run.

For a longer search, set OP_TRACER_SEEDS to a range such as 1000:5000.
"""

import itertools
import math
import operator
import os
import random
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import executor
from executor.runtime.blocks import SMALLEST, Group

SEEDS = range(*map(int, os.environ.get("OP_TRACER_SEEDS", "0:100").split(":")))
SEEDS_IN_A_TEST = 50

UFUNCS = sorted(
    {value for value in vars(np).values() if isinstance(value, np.ufunc) and value.signature is None},
    key=lambda ufunc: ufunc.__name__,
)
BINARY_OPERATORS = "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor lt le gt ge eq ne".split()
FUNCTIONS = [
    *[(ufunc, ufunc.nin) for ufunc in UFUNCS],
    *[(getattr(operator, name), 2) for name in BINARY_OPERATORS + "add sub mul truediv pow".split() * 5],
    *[(getattr(operator, name), 1) for name in ("neg", "pos", "abs", "invert")],
]
DTYPES = [*"dddddffffeeFDgG?bBhHiIlL", ">f8"]
NUMBERS = [0, 1, 2, 2, -1, 3, 300, 2**40, 0.5, 0.5, 2.0, -1.0, -0.0, 1.7, 1e30, math.inf, True, 1.5 - 2j]
SPECIAL = [0.0, -0.0, 0.5, 2.0, -1.0, 1.0, math.inf, -math.inf, math.nan, 1e-310, 1e-42, 6e4]
SHAPES = [
    *[(size,) for size in (SMALLEST - 1, SMALLEST, SMALLEST + 1, SMALLEST + 2, SMALLEST + 8191, 70_001)],
    (2 * SMALLEST + 1,),
    (257, 257),
    (3, 22_001),
    (22_001, 3),
    (1, SMALLEST + 1),
    (SMALLEST + 1, 1),
    (41, 40, 43),
    (7,),
    (0, 3),
]

LOOSE = np.random.default_rng(0).standard_normal(4 * SMALLEST) * 3


def plain_loop(test, body, state):
    while test(state):
        state = body(state)
    return state


EAGER = SimpleNamespace(
    function=lambda function: function,
    cond=lambda test, if_true, if_false, *args: (if_true if test else if_false)(*args),
    while_loop=plain_loop,
)


def random_array(rng, shape):
    dtype, size = np.dtype(rng.choice(DTYPES)), math.prod(shape)
    start = rng.randrange(SMALLEST)
    values = LOOSE[start : start + size].copy()
    if rng.random() < 0.5:
        values = abs(values)
    if rng.random() < 0.5:
        values[::-3] = np.resize(rng.sample(SPECIAL, 7), len(values[::-3]))
    if dtype.kind == "c":
        values = values + 1j * values[::-1]
    array = (values > 1 if dtype.kind == "b" else values.astype(dtype)).reshape(shape)
    layout = rng.randrange(25)
    if layout == 0 and shape:
        return np.asfortranarray(array)
    if layout == 1 and shape:
        return array[::-1]
    if layout == 2 and shape:
        return np.repeat(array, 2, axis=-1)[..., ::2]
    return array


def shape_within(rng, shape):
    if rng.random() < 0.6:
        return shape
    return tuple(rng.choice([size, 1]) for size in shape[rng.choice([0, 0, 1, len(shape)]) :])


def random_number(rng):
    number = rng.choice(NUMBERS)
    return number if rng.random() < 0.7 else np.array(number).real.astype(rng.choice(DTYPES))[()]


def evaluate(steps, engine, *inputs):
    """A step is a function of the engine and all earlier values."""
    values = list(inputs)
    for step in steps:
        values.append(step(engine, values))
    return values


def random_steps(rng, inputs, count, depth):
    """Steps that eager NumPy accepts for these inputs."""
    steps, values = [], list(inputs)
    while len(steps) < count:
        if steps and rng.random() < 0.1:
            step = rng.choice(steps)
        elif depth and rng.random() < 0.12:
            step = random_control(rng, values, depth - 1)
        else:
            step = random_op(rng, values)
        try:
            values.append(step(EAGER, values))
        except (TypeError, ValueError, OverflowError):
            continue
        steps.append(step)
    return steps


def pick(rng, values):
    return len(values) - 1 if rng.random() < 0.5 else rng.randrange(len(values))


def random_op(rng, values):
    function, arity = rng.choice(FUNCTIONS)
    places = [pick(rng, values) for _ in range(arity)]
    numbers = {rng.randrange(2): random_number(rng)} if arity == 2 and rng.random() < 0.4 else {}
    which = rng.randrange(2)

    def step(engine, values):
        result = function(*[numbers.get(index, values[place]) for index, place in enumerate(places)])
        return result[which] if isinstance(result, tuple) else result

    return step


def random_control(rng, values, depth):
    a, b = pick(rng, values), pick(rng, values)
    one, other = (random_steps(rng, [values[a], values[b]], rng.randint(1, 3), depth) for _ in range(2))
    kind, number = rng.randrange(3), rng.randrange(3)

    def last(steps, engine, x, y):
        return evaluate(steps, engine, x, y)[-1]

    def step(engine, values):
        x, y, body = values[a], values[b], partial(last, one, engine)
        if kind == 0:
            shared = engine.function(body)
            return shared(shared(x, y), y)
        if kind == 1:
            return engine.cond(x.ndim == number, body, partial(last, other, engine), x, y)
        return engine.while_loop(lambda s: s[0] < number, lambda s: (s[0] + 1, body(s[1], y)), (0, x))[1]

    return step


def bits(value):
    """All but the sign and payload of a NaN, which in NumPy depend on the element's place in its loop."""
    flat = np.array(value, order="C").reshape(-1)
    if flat.dtype.kind not in "fc":
        return flat.tobytes()
    flat = flat.view(flat.real.dtype)
    flat[np.isnan(flat)] = np.nan
    padded = np.finfo(flat.dtype).nmant == 63  # the 80 bits of x87
    return (flat.view(np.uint8).reshape(-1, flat.itemsize)[:, :10] if padded else flat).tobytes()


def facts(value):
    return type(value), value.dtype, value.shape, value.flags.c_contiguous, value.flags.f_contiguous


def as_data_or_constant(array):
    return executor.asarray(array[()] if array.ndim == 0 and array.dtype.isnative else array)


def check(seed, path):
    rng = random.Random(seed)
    shape = rng.choice(SHAPES)
    inputs = [random_array(rng, shape), *(random_array(rng, shape_within(rng, shape)) for _ in range(2))]
    before = [array.tobytes() for array in inputs]
    steps = random_steps(rng, inputs, rng.randint(2, 9), depth=2)
    wanted = [-1, *(rng.randrange(len(steps)) + len(inputs) for _ in range(rng.randrange(3)))]
    eager = evaluate(steps, EAGER, *inputs)
    expected = [(facts(eager[index]), bits(eager[index])) for index in wanted]

    # A file keeps an array's values and not its strides, so the other layouts are fed.
    feed = {f"x{i}": array for i, array in enumerate(inputs) if not array.flags.forc or rng.random() < 0.5}
    leaves = [
        executor.placeholder(f"x{i}") if f"x{i}" in feed else as_data_or_constant(array)
        for i, array in enumerate(inputs)
    ]
    deferred = evaluate(steps, executor, *leaves)
    outputs = [deferred[index] for index in wanted] + [leaf.ndim for leaf in leaves]
    executor.save(path, outputs)

    runs = [(outputs, *flags) for flags in itertools.product([False, True], repeat=2)]
    for graph, inline, optimize in [*runs, (executor.load(path), True, True)]:
        results = executor.run(graph, feed, inline=inline, optimize=optimize)
        for result, (its_facts, its_bits) in zip(results, expected, strict=False):
            where = f"seed {seed}, {inline=}, {optimize=}"
            assert facts(result) == its_facts, where
            if bits(result) != its_bits:  # pytest would take long to show the difference
                pytest.fail(f"other bits: {where}")
    assert [array.tobytes() for array in inputs] == before, f"seed {seed}"


@pytest.fixture
def group_outcomes():
    """Whether each group on large arrays ran in blocks, or fell back to its single steps."""
    monitoring, outcomes = sys.monitoring, []
    tool = next(tool for tool in range(6) if monitoring.get_tool(tool) is None)
    monitoring.use_tool_id(tool, "group outcomes")
    monitoring.register_callback(tool, monitoring.events.PY_RETURN, lambda *event: outcomes.append(event[-1]))
    monitoring.set_local_events(tool, Group.run.__code__, monitoring.events.PY_RETURN)
    yield outcomes
    monitoring.set_local_events(tool, Group.run.__code__, 0)
    monitoring.register_callback(tool, monitoring.events.PY_RETURN, None)
    monitoring.free_tool_id(tool)


@pytest.mark.parametrize("first", SEEDS[::SEEDS_IN_A_TEST])
@pytest.mark.slow
def test_values_equal_eager_numpy(first, tmp_path, group_outcomes):
    with np.errstate(all="ignore"):  # a warning would end the blocked run
        for seed in range(first, first + SEEDS_IN_A_TEST):
            check(seed, tmp_path / "graph")
    assert sum(group_outcomes) > len(group_outcomes) / 2
