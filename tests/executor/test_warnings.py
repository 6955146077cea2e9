"""Warnings and np.errstate work as in eager code, at the line that built the op."""

import io
import traceback
import warnings

import numpy as np
import pytest

import executor
import tracer
from executor.runtime.blocks import SMALLEST
from tests.support import blamed_line, caught, run_python, write_source

pytestmark = pytest.mark.usefixtures("traced")
every_size = pytest.mark.parametrize("size", [3, 3 * SMALLEST])
SETTINGS = [
    {"inline": inline, "optimize": optimize} for inline in (False, True) for optimize in (False, True)
]


def divides_by_zero(x):
    zeros = x - 1
    inverse = 1 / zeros
    return inverse + 1


def two_ops_warn(x):
    huge = np.exp(x * 1000)
    return np.sqrt(-x) + huge


def divides_integers(x):
    return -(x.astype(int) // 0)


def overflows_a_cast(x):
    return -(x.astype(np.float16) + 1e10)


def drops_an_imaginary_part(x):
    return (x * 1j).astype(float) + 1


def averages_nothing(x):
    return np.nanmean(x[:0]) + x


def averages_nothing_by_method(x):
    return x[:0].mean() + x


def inverts_a_bool(x):
    return x * 2 + ~(x.ndim == 1)


def warnings_of(function, *args, action="always", **keywords):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter(action)
        function(*args, **keywords)
    return [(warning.category, str(warning.message), warning.filename, warning.lineno) for warning in seen]


@every_size
@pytest.mark.parametrize(
    "function",
    [
        divides_by_zero,
        two_ops_warn,
        divides_integers,
        overflows_a_cast,
        drops_an_imaginary_part,
        averages_nothing,
        averages_nothing_by_method,
        inverts_a_bool,
    ],
)
def test_the_warnings_are_those_of_eager_code(function, size):
    data = np.ones(size)
    expected = warnings_of(function, data)
    assert expected
    for build in (function, executor.function(function)):
        output = build(executor.asarray(data))
        for settings in SETTINGS:
            assert warnings_of(output.compute, **settings) == expected


def test_a_constant_warns_at_each_run_and_not_in_a_branch_that_is_not_taken():
    output = divides_by_zero(executor.asarray([1.0]))
    expected = warnings_of(divides_by_zero, np.ones(1))
    assert warnings_of(output.compute) == warnings_of(output.compute) == expected
    assert not warnings_of(
        executor.cond(False, lambda: divides_by_zero(executor.asarray(1.0)), float).compute
    )


def test_a_loaded_graph_warns_at_the_same_line(tmp_path):
    executor.save(tmp_path / "graph", divides_by_zero(executor.asarray(np.ones(3))))
    assert warnings_of(executor.load(tmp_path / "graph").compute) == warnings_of(divides_by_zero, np.ones(3))


def test_by_default_each_line_warns_once():
    output = two_ops_warn(executor.asarray(np.ones(3)))
    assert len(warnings_of(lambda: [output.compute() for _ in range(3)], action="default")) == 2


def test_a_filter_matches_the_module_that_built_the_op(load):
    model = load("noisy_model", "def invert(x):\n    return 1 / x\n")
    zeros = executor.asarray(np.zeros(3))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="noisy_model")
        assert np.isinf(model.invert(zeros).compute()).all()
        assert type(caught((1 / zeros).compute)) is RuntimeWarning


@every_size
def test_a_warning_made_an_error_names_the_op(size):
    error = caught(divides_by_zero(executor.asarray(np.ones(size))).compute)
    assert type(error) is RuntimeWarning
    assert blamed_line(error) == "inverse = 1 / zeros"
    assert __file__ not in [frame.filename for frame in traceback.extract_tb(error.__traceback__)]


@every_size
class TestErrstate:
    @pytest.fixture
    def output(self, size):
        return divides_by_zero(executor.asarray(np.ones(size)))

    def test_ignore(self, output):
        with np.errstate(divide="ignore"):
            assert np.isinf(output.compute()).all()

    def test_raise(self, output):
        with np.errstate(divide="raise"):
            error = caught(output.compute)
            assert np.geterr()["divide"] == "raise"
        assert type(error) is FloatingPointError
        assert blamed_line(error) == "inverse = 1 / zeros"

    def test_call(self, output):
        calls = []
        with np.errstate(divide="call", call=lambda kind, flags: calls.append(kind)):
            assert np.isinf(output.compute()).all()
        assert calls == ["divide by zero"]

    def test_log(self, output):
        with np.errstate(divide="log", call=(log := io.StringIO())):
            output.compute()
        assert log.getvalue().count("divide by zero") == 1

    def test_print(self, output, capfd):
        with np.errstate(divide="print"):
            output.compute()
        assert "".join(capfd.readouterr()).count("divide by zero") == 1

    def test_underflow_warns_only_on_request(self, size):
        output = np.exp(executor.asarray(np.ones(size)) * -1000)
        assert not warnings_of(output.compute)
        with np.errstate(under="warn"):
            assert len(warnings_of(output.compute)) == 1


def test_a_program_prints_the_same_warning_as_its_eager_twin(tmp_path):
    script = write_source(
        tmp_path / "model.py",
        """
        import sys
        import numpy as np
        import executor

        wrap = executor.asarray if sys.argv[1:] else np.asarray
        y = np.log(wrap(np.ones(200_000)) - 1) * 2
        print(y.compute()[0] if sys.argv[1:] else y[0])
        """,
    )
    eager, deferred = run_python(script), run_python("-m", "tracer", "run", script, "deferred")
    assert "model.py:6: RuntimeWarning" in eager.stderr
    assert (deferred.stdout, deferred.stderr) == (eager.stdout, eager.stderr)


def test_a_ufunc_given_to_apply_warns_at_that_line(traced):
    graph = executor.apply(np.log, executor.asarray([0.0]))
    with pytest.warns(RuntimeWarning) as seen:
        graph.compute()
    assert [(w.filename, w.lineno) for w in seen] == [tracer.origin_of(graph).location()]


def test_a_filter_by_module_acts_the_same_with_and_without_a_trace(tmp_path):
    program = """
        import warnings
        import numpy as np
        import executor

        warnings.filterwarnings("error", module="__main__")
        for invert in (lambda x: 1 / x, executor.function(lambda x: 1 / x), np.reciprocal):
            try:
                invert(executor.asarray(np.zeros(3))).compute()
            except RuntimeWarning:
                print("raised")
    """
    script = write_source(tmp_path / "model.py", program)
    assert run_python(script).stdout == run_python("-m", "tracer", "run", script).stdout == "raised\n" * 3
