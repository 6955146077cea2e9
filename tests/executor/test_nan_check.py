"""check_nan_inf stops at the first op that makes a NaN or an infinity."""

import itertools

import numpy as np
import pytest

import executor
import tracer
from executor import asarray
from executor.runtime.blocks import SMALLEST
from tests.support import blamed_line, caught, lines_of, note_of, run_python, write_source

pytestmark = pytest.mark.usefixtures("traced")
every_size = pytest.mark.parametrize("size", [5, SMALLEST + 5])
SETTINGS = [
    {"inline": inline, "optimize": optimize, "check_nan_inf": True}
    for inline, optimize in itertools.product([False, True], repeat=2)
]


def stopped(outputs, feed=None):
    """The check's error, which is the same under every setting."""
    errors = [caught(executor.run, outputs, feed, **settings) for settings in SETTINGS]
    assert {type(error) for error in errors} == {FloatingPointError}, errors
    assert len({(str(error), note_of(error)) for error in errors}) == 1
    return errors[0]


def assert_passes(output, expected):
    for settings in SETTINGS:
        np.testing.assert_array_equal(output.compute(**settings), expected)


def ones_ending_in(value, size=5, dtype=float):
    data = np.ones(size, dtype)
    data[-1] = value
    return data


@every_size
def test_the_message_and_the_note(size):
    x = asarray(ones_ending_in(0, size))
    ratio = (x * 2) / x
    error = stopped(ratio + 1)
    assert str(error) == (
        f"divide made 1 NaN and 0 infinite values of {size} in its result; "
        f"the first is nan, at index ({size - 1},), where its inputs are 0.0, 0.0"
    )
    assert blamed_line(error) == "ratio = (x * 2) / x"
    assert tracer.explain(error).label == f"divide(float64[{size}], float64[{size}])"


def test_the_inputs_are_shown_as_broadcast():
    error = stopped(asarray(np.array([[0.0], [7.0]])) / [1, 0, 0])
    assert "2 NaN and 2 infinite values of 6" in str(error)
    assert str(error).endswith("at index (0, 1), where its inputs are 0.0, 0")


def test_the_message_says_which_result():
    quotient, _ = np.divmod(asarray(np.ones(2)), 1e-320)
    assert "in its result[0];" in str(stopped(quotient))
    assert "in its result['loss'];" in str(stopped(executor.apply(lambda: {"step": 1, "loss": np.nan})))


@every_size
@pytest.mark.parametrize("dtype", [*"efdgFDG", ">f8"])
def test_every_float_and_complex_dtype(dtype, size):
    x = asarray(ones_ending_in(np.finfo(dtype).max, size, dtype))
    assert str(stopped(-(x + x))).startswith("add made 0 NaN and 1 infinite")
    assert_passes((x - x).real, np.zeros(size))


@every_size
def test_an_infinity_in_the_imaginary_part(size):
    x = asarray(ones_ending_in(1e308j, size, complex))
    assert str(stopped((x + x) - 1)).startswith("add made")


@pytest.mark.parametrize(
    "hide",
    [
        lambda y: 1 / y,
        lambda y: np.exp(-y),
        lambda y: y > 0,
        lambda y: y**0,
        lambda y: np.minimum(y, 1),
        lambda y: 1 % y,
        np.tanh,
        np.sign,
    ],
)
def test_a_value_that_a_later_op_of_the_group_would_hide(hide):
    huge = np.exp(asarray(ones_ending_in(1000, SMALLEST + 5)))
    assert str(stopped(hide(huge + 1) * 2)).startswith("exp made")


def test_a_small_operand_of_a_large_group():
    large, scale = asarray(np.ones((SMALLEST, 2))), asarray(np.zeros(2))
    assert str(stopped(large / np.log(scale))).startswith("log made 0 NaN and 2 infinite values of 2")


def test_the_first_op_is_blamed_though_a_later_one_goes_wrong_in_an_earlier_block():
    data = ones_ending_in(-1, 2 * SMALLEST)
    data[0] = 0
    x = asarray(data)
    assert str(stopped(np.sqrt(x) + 1 / x)).startswith("sqrt made")


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("matmul", lambda x: x @ x),
        ("einsum", lambda x: np.einsum("ij,ij->i", x, x)),
        ("det", lambda x: np.linalg.det(x + np.eye(128) * 1e199)),
        ("astype", lambda x: x.astype(np.float32)),
        ("prod", lambda x: x.prod()),
    ],
)
def test_ops_that_are_not_elementwise(name, build):
    assert str(stopped(build(asarray(np.full((128, 128), 1e200))))).startswith(f"{name} made")


@every_size
def test_large_finite_values_pass_silently(size, capfd):
    with np.errstate(all="raise"):
        assert_passes(-(asarray(np.full(size, 1e300)) * 2), np.full(size, -2e300))
        assert_passes(-(asarray(np.full(size, 1e-300)) * 2), np.full(size, -2e-300))
    assert capfd.readouterr() == ("", "")


class TestInputs:
    def test_a_placeholder(self):
        x = executor.placeholder("x")
        error = stopped(x + 1, {x: [1, np.inf, np.nan]})
        assert str(error) == (
            "the input 'x' already holds 1 NaN and 1 infinite values of 3; the first is inf, at index (1,)"
        )
        assert blamed_line(error) == 'x = executor.placeholder("x")'

    @pytest.mark.parametrize("data", [np.array([1, np.nan]), [1, np.nan], np.array([(np.nan,)], "f8,")])
    def test_data(self, data):
        x = asarray(data)
        error = stopped(x[:1])
        assert str(error).startswith("the input given to asarray")
        assert blamed_line(error) == "x = asarray(data)"

    def test_an_item_of_a_reader(self):
        item = executor.reader(itertools.repeat({"x": np.ones(2), "y": np.array([np.nan])}))
        error = stopped(item["x"] + 1)
        assert str(error).startswith("the reader's item['y'] already holds 1 NaN")
        assert blamed_line(error).startswith("item = executor.reader(")

    def test_masked_values_do_not_count(self):
        assert_passes((asarray(np.ma.masked_invalid([1, np.nan])) * 2).sum(), 2)

    def test_an_input_that_no_output_needs(self):
        first = executor.function(lambda x, y: x + 1)
        assert_passes(first(asarray(np.ones(1)), asarray(np.array([np.nan]))), [2])


class TestDeliberateValues:
    @every_size
    @pytest.mark.parametrize("literal", [-np.inf, np.float32("-inf"), np.array([-np.inf]), [-np.inf]])
    def test_a_mask(self, literal, size):
        data = ones_ending_in(-1, size)
        x = asarray(data)
        assert_passes(np.exp(np.where(x > 0, x, literal) - 1), data > 0)
        assert_passes(np.exp(x + literal), np.zeros(size))

    def test_a_scalar_given_to_asarray(self):
        assert_passes(asarray(np.nan) + 1, np.nan)

    def test_a_nan_made_from_a_deliberate_infinity(self):
        masked = asarray(np.ones(2)) - np.inf
        assert str(stopped(masked - masked.max())).startswith("subtract made 2 NaN")

    @pytest.mark.parametrize("literal", [[np.nan, 0.0], np.array([np.nan, 0.0])])
    @pytest.mark.parametrize(
        "divide", [np.divide, divmod, np.divmod, lambda x, y: np.divide(x, y, dtype=np.float32)]
    )
    def test_a_deliberate_nan_excuses_only_its_own_element(self, divide, literal):
        assert "made 1 NaN" in str(stopped(divide(asarray(np.zeros(2)), literal)))

    @pytest.mark.filterwarnings("ignore:'where' used without 'out'")
    def test_where_excuses_only_the_elements_that_it_skips(self):
        x = asarray(np.array([-1.0, -2.0]))
        assert "at index (1,)" in str(stopped(np.log(x, where=[False, True])))

    def test_containers_and_records_pass_them_on(self):
        x = asarray(np.ones((2, 2)))
        assert_passes(x.shape + (np.inf, 1, 1), (2, 2, np.inf, 1, 1))  # noqa: RUF005
        with executor.unchecked():
            records = asarray(np.array([(np.nan,)], "f8,"))
        assert_passes(records[0]["f0"], np.nan)

    @pytest.mark.parametrize(
        "build",
        [np.empty_like, lambda x: np.empty(5, like=x), lambda x: np.add(x, 1, where=False)],
    )
    @pytest.mark.filterwarnings("ignore:'where' used without 'out'")
    def test_uninitialised_memory(self, build):
        output = build(asarray(np.ones(5)))
        for settings in SETTINGS * 2:
            leftovers = [np.full(5, np.nan) for _ in range(8)]
            del leftovers  # NumPy hands these out again
            assert output.compute(**settings).shape == (5,)


@every_size
class TestUnchecked:
    def test_a_region_is_exempt_and_later_ops_pass_its_values_on(self, size):
        x = asarray(ones_ending_in(0, size))
        with executor.unchecked():
            logarithm = np.log(x)
        assert_passes(np.exp(logarithm * 2), ones_ending_in(0, size))
        assert str(stopped(logarithm * 0)).startswith("multiply made")

    def test_the_same_op_outside_is_checked(self, size):
        x = asarray(np.zeros(size))
        with executor.unchecked():
            exempt = np.log(x)
        assert blamed_line(stopped(exempt + np.log(x))).startswith("assert blamed_line")

    def test_it_hides_no_earlier_op(self, size):
        bad = np.log(asarray(np.zeros(size)))
        with executor.unchecked():
            output = bad + 1
        assert str(stopped(output)).startswith("log made")

    def test_it_covers_one_call_of_a_shared_body(self, size):
        logarithm, x = executor.function(lambda x: np.log(x) + 1), asarray(np.zeros(size))
        with executor.unchecked():
            exempt = logarithm(x)
        checked = logarithm(x)
        assert_passes(exempt, np.full(size, -np.inf))
        assert lines_of(tracer.explain(stopped(exempt + checked)).origin)[-2] == "checked = logarithm(x)"


@every_size
def test_inside_a_loop_and_a_branch(size):
    def step(x):
        return executor.cond(x.ndim == 1, lambda x: np.sqrt(x - 2) + 0, np.negative, x)

    error = stopped(executor.while_loop(lambda x: x[0] > 0, step, asarray(np.full(size, 3.0))))
    assert str(error).startswith("sqrt made")
    assert "iteration 1 of while_loop" in note_of(error)


def test_an_op_on_constants():
    assert str(stopped(1 / np.log(asarray(0.0)))).startswith("log made")


def test_a_python_kernel_is_checked_and_runs_once():
    calls = []

    def kernel(x):
        calls.append(x)
        return x

    bad = np.sqrt(executor.apply(kernel, asarray(np.ones(SMALLEST)) * 2) - 3)
    assert str(stopped(bad + 1)).startswith("sqrt made")
    assert len(calls) == len(SETTINGS)
    assert str(stopped(executor.apply(lambda x: x / 0, asarray([1.0])))).startswith("<lambda> made")


def test_the_argument_overrides_the_option_of_the_trace():
    output = np.log(asarray(np.zeros(1)))
    with np.errstate(divide="ignore"):
        assert output.compute() == -np.inf
        with tracer.trace(check_nan_inf=True):
            assert type(caught(output.compute)) is FloatingPointError
            assert output.compute(check_nan_inf=False) == -np.inf


def test_the_flag_finds_one_bad_value_in_a_fused_chain(tmp_path):
    script = write_source(
        tmp_path / "prices.py",
        """
        import numpy as np
        import executor

        def returns(prices):
            padded = np.log(prices + 10)
            plain = np.log(prices)
            return np.log(padded - plain) / 2

        prices = np.full(500_000, 2.0)
        prices[-3] = -1
        print(returns(executor.asarray(prices)).mean().compute())
        """,
    )
    done = run_python("-m", "tracer", "run", "--check-nan-inf", script)
    message, note = done.stderr.split("was built here:")
    assert (done.returncode, done.stdout) == (1, "")
    assert "log made 1 NaN" in message and "(499997,)" in message and "Warning" not in message
    assert "line 11, in <module>" in note and "line 6, in returns" in note


def test_a_kernel_that_writes_a_nan_into_its_argument_is_blamed():
    graph = executor.apply(lambda a: np.log(a, out=a), executor.asarray([-1.0]))
    with pytest.raises(FloatingPointError, match="<lambda> made 1 NaN"):
        graph.compute(check_nan_inf=True)


@pytest.mark.parametrize("size", [3, 1 << 17])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("formula", ["x * y + 1", "x / y + 1", "np.exp(-y) + x", "(y + x) * 0"])
def test_a_bad_input_of_a_first_fused_group_is_reported_as_that_input(traced, formula, bad, size):
    graph = eval(formula, {"np": np, "x": executor.placeholder("x"), "y": executor.placeholder("y")})
    feed = {"x": np.ones(size), "y": np.ones(size)}
    assert np.array_equal(graph.compute(feed, check_nan_inf=True), eval(formula, {"np": np, **feed}))
    feed["y"][-1] = bad
    with pytest.raises(FloatingPointError, match="the input 'y' already holds") as failure:
        graph.compute(feed, check_nan_inf=True)
    assert "placeholder 'y', was built here" in str(tracer.explain(failure.value))
