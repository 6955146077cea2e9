"""Elementwise chains on large arrays run in blocks, and nothing but time and memory shows it."""

import operator
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import executor
import tracer
from executor.runtime.blocks import SMALLEST
from tests.support import blamed_line, caught, note_of

SIZE = 1_000_003


def chain(x, y):
    z = (x - y) ** 2
    return (z * 3 + x) * (z - y)


def peak_in_results(output, **options):
    """The most memory that a run needs. Run one by one, the ops of a chain need at least two results."""
    output.compute(**options)
    threads = executor.set_threads(1)  # each has buffers of its own
    tracemalloc.start()
    try:
        result = output.compute(**options)
        return tracemalloc.get_traced_memory()[1] / result.nbytes
    finally:
        tracemalloc.stop()
        executor.set_threads(threads)


def assert_same_as_eager(function, *arrays):
    expected, result = function(*arrays), function(*map(executor.asarray, arrays)).compute()
    assert (type(result), result.dtype, result.strides) == (type(expected), expected.dtype, expected.strides)
    assert np.array_equal(np.frombuffer(result.tobytes(), "B"), np.frombuffer(expected.tobytes(), "B"))


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "longdouble", "complex128", "int32"])
def test_a_chain_needs_no_whole_intermediate(dtype, check):
    x, y = (executor.asarray(np.full(SIZE, value, dtype)) for value in (1, 2))
    assert peak_in_results(chain(x, y), check_nan_inf=check) < 1.5


def test_without_optimize_it_does():
    assert peak_in_results(chain(executor.asarray(np.ones(SIZE)), 2), optimize=False) >= 2


@pytest.mark.parametrize("shape", [(), (1, 1), (1001,), (999, 1), (999, 1001)])
def test_broadcast_operands_run_in_blocks(shape):
    x, y = np.linspace(0, 1, 999 * 1001).reshape(999, 1001), np.full(shape, 0.3)
    assert peak_in_results(chain(executor.asarray(x), executor.asarray(y))) < 1.5
    assert_same_as_eager(chain, x, y)


@pytest.mark.parametrize(
    "build",
    [
        executor.function(chain),
        lambda x, y: executor.cond(x.ndim == 1, chain, operator.add, x, y),
        lambda x, y: executor.while_loop(lambda s: s[0] < 1, lambda s: (s[0] + 1, chain(s[1], y)), (0, x))[1],
    ],
)
def test_bodies_run_in_blocks(build):
    x = executor.asarray(np.ones(SIZE))
    assert peak_in_results(build(x, x), inline=False) < 1.5


def test_a_chain_longer_than_a_group():
    def long(x):
        for step in range(129):
            x = x * 0.5 if step % 2 else x + step
        return x

    assert_same_as_eager(long, np.linspace(0, 1, SMALLEST))


@pytest.mark.parametrize("size", [SMALLEST, SMALLEST + 1, SMALLEST + 2])
@pytest.mark.parametrize("exponent", [np.array([0.5]), np.array(0.5), np.float32([0.5])])
def test_power_takes_the_same_shortcuts_in_the_last_block(size, exponent):
    assert_same_as_eager(lambda x, y: -(x**y), np.full(size, -0.0), exponent)


@pytest.mark.parametrize("function", [np.fmax, np.fmin, np.maximum, np.minimum, np.power])
@pytest.mark.parametrize("shape", [(3,), (22_001, 1), (22_001, 3)])
def test_the_sign_of_zero_survives_broadcasting(function, shape):
    other = np.full(shape, 0.5 if function is np.power else 0.0)
    assert_same_as_eager(lambda x, y: -function(x, y), np.full((22_001, 3), -0.0), other)


@pytest.mark.parametrize(
    "array",
    [
        np.ma.masked_less(np.arange(SMALLEST), 5),
        np.arange(SMALLEST).astype("timedelta64[s]"),
        np.arange(SMALLEST).reshape(256, -1).T,
        np.arange(2 * SMALLEST)[::-2],
    ],
    ids=["masked", "timedelta", "transposed", "strided"],
)
def test_other_arrays_keep_their_type_and_layout(array):
    assert_same_as_eager(lambda x, y: (x + y) * 2 - y, array, np.ones(array.shape, array.dtype))


def test_fed_arrays_are_never_written_and_results_share_nothing():
    data, x = np.ones(SMALLEST), executor.placeholder("x")
    outputs = [+x, -(-x), x * 1 + 0]  # noqa: B002
    first, second = executor.run(outputs, {x: data}), executor.run(outputs, {x: data})
    for index, result in enumerate(first + second):
        assert (result == 1).all()
        result += index + 1
    assert (data == 1).all()


def test_the_run_stays_on_its_thread_and_a_plan_serves_several():
    x = executor.placeholder("x")
    output, threads = chain(x, 2), set(threading.enumerate())
    output.compute({x: np.ones(SIZE)})
    assert set(threading.enumerate()) <= threads  # an idle one of another test may have ended
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda value: output.compute({x: np.full(SIZE, value)}), range(8))
        assert all((result == chain(value, 2)).all() for value, result in enumerate(results))


@pytest.mark.usefixtures("traced")
class TestFailures:
    def failure(self, output):
        fused, plain = caught(output.compute), caught(output.compute, optimize=False)
        assert (type(fused), str(fused), note_of(fused)) == (type(plain), str(plain), note_of(plain))
        assert fused.__context__ is plain.__context__ is None
        return fused

    def test_shapes_that_do_not_fit(self):
        x = executor.asarray(np.ones(SIZE)) * 2
        bad = x + np.ones(SIZE - 1)
        error = self.failure(-bad)
        assert blamed_line(error) == "bad = x + np.ones(SIZE - 1)"
        assert tracer.explain(error).label == f"add(float64[{SIZE}], float64[{SIZE - 1}])"

    def test_dtypes_that_do_not_fit(self):
        bad = (executor.asarray(np.ones(SIZE)) * 2) << 1
        assert tracer.explain(self.failure(-bad)).label == f"left_shift(float64[{SIZE}], int)"

    def test_a_number_out_of_range(self):
        bad = -executor.asarray(np.ones(SIZE, np.int8)) + 1000
        assert type(self.failure(-bad)) is OverflowError

    def test_a_value_in_the_last_block(self):
        exponents = np.ones(SIZE, int)
        exponents[-1] = -1
        bad = 2 ** (executor.asarray(exponents) * 2)
        assert tracer.explain(self.failure(bad + 1)).label == f"power(int, int64[{SIZE}])"

    def test_the_first_op_is_blamed_though_a_later_one_fails_in_an_earlier_block(self):
        data = np.full(SIZE, 5.0)
        data[0], data[-1] = 0, -1
        x = executor.asarray(data)
        root = np.sqrt(x)
        with np.errstate(all="raise"):
            assert blamed_line(self.failure(root + 1 / x)) == "root = np.sqrt(x)"


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_the_error_of_a_signal_handler_is_not_swallowed():
    def time_out(number, frame):
        if frame.f_code.co_qualname == "_run_block":
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raised.append(TimeoutError())
            raise raised[-1]

    def run_until_signal():
        for _ in range(500):
            output.compute()
            assert not raised

    raised, output = [], np.sin(np.sin(executor.asarray(np.ones(SIZE))))
    previous = signal.signal(signal.SIGVTALRM, time_out)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.005, 0.005)
    try:
        assert [caught(run_until_signal)] == raised
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
