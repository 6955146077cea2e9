"""Building and running: origins, memory, plans, threads and feeds."""

import ast
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import executor
import tracer
from executor.runtime.run import _MOST_PLANS
from tests.support import ROOT, blamed_line, caught, lines_of, note_of, run_python, write_source

both_ways = pytest.mark.parametrize("inline", [True, False])


def ones(*shape):
    return executor.asarray(np.ones(shape))


def test_executor_uses_only_the_public_names_of_tracer():
    used = set()
    for path in (ROOT / "executor").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.Import(names=names):
                    assert not any(
                        n.name.startswith("tracer.") or (n.name == "tracer" and n.asname) for n in names
                    )
                case ast.ImportFrom(module=str(module), level=0) if module.partition(".")[0] == "tracer":
                    assert module == "tracer", path
                    used |= {alias.name for alias in node.names}
                case ast.Attribute(value=ast.Name(id="tracer"), attr=name):
                    used.add(name)
    assert "attach" in used
    assert used <= set(tracer.__all__)


def test_op_built_while_tracing_is_explained_afterwards():
    with tracer.trace():
        total = ones(10) + ones(9)
    error = caught(total.compute)
    assert "The failing operation, add(float64[10], float64[9]), was built here:" in note_of(error)
    assert blamed_line(error) == lines_of(tracer.origin_of(total))[-1] == "total = ones(10) + ones(9)"


def test_op_built_untraced_is_named_with_the_way_to_its_line():
    total = ones(10) + ones(9)
    note = note_of(caught(total.compute))
    assert tracer.origin_of(total) is None
    assert "add(float64[10], float64[9]), has no recorded origin" in note
    assert "python -m tracer run" in note


def test_label_holds_no_values(traced):
    secret = "hunter" + "2"
    error = caught(executor.apply(int, secret, base=ones(2)).compute)
    assert tracer.explain(error).label == "int(str, base=float64[2])"
    assert secret not in note_of(error)


def test_first_failure_in_build_order_is_reported(traced):
    first = ones(2) + ones(3)
    second = ones(4) + ones(5)
    assert blamed_line(caught(executor.run, [second, first])) == "first = ones(2) + ones(3)"


def test_outputs_keep_their_containers():
    x = executor.asarray(2)
    assert executor.run({"a": [x, (x + 1, "text")], "b": None}) == {"a": [2, (3, "text")], "b": None}
    with pytest.raises(TypeError, match="run takes an Array"):
        executor.run(np.ones(2))


@pytest.mark.slow
def test_a_very_long_chain_builds_runs_and_is_freed():
    done = run_python(
        "-c",
        """if True:
        import gc, weakref, numpy as np, executor, tracer
        gc.disable()
        start = np.zeros(())
        freed = weakref.ref(start)
        with tracer.trace():
            x = executor.asarray(start)
            for _ in range(200_000):  # a recursion this deep would overflow the C stack
                x = x + 1
        print(x.compute())
        del x, start
        gc.collect()
        print(freed())
        """,
    )
    assert (done.stdout, done.stderr, done.returncode) == ("200000.0\nNone\n", "", 0)


class Census:
    """A kernel that makes an array, and notes how many of its earlier ones are still alive."""

    def __init__(self):
        self.made, self.alive = [], []

    def __call__(self, *inputs):
        self.alive.append(sum(made() is not None for made in self.made))
        value = np.ones(2)
        self.made.append(weakref.ref(value))
        return value

    def thrice(self, x):
        return executor.apply(self, executor.apply(self, executor.apply(self, x)))


@both_ways
@pytest.mark.parametrize("through", ["nothing", "call", "nested calls", "interface", "cond", "while_loop"])
def test_intermediates_are_freed_at_last_use(through, inline):
    census = Census()
    thrice = census.thrice
    middle = {
        "nothing": thrice,
        "call": executor.function(thrice),
        "nested calls": executor.function(executor.function(thrice)),
        "interface": executor.interface("middle"),
        "cond": lambda x: executor.cond(executor.asarray(True), thrice, thrice, x),
        "while_loop": lambda x: executor.while_loop(
            lambda s: s[0] < 2, lambda s: (s[0] + 1, thrice(s[1])), (0, x)
        )[1],
    }[through]
    thrice(middle(thrice(0))).compute({"middle": thrice} if through == "interface" else {}, inline=inline)
    assert len(census.alive) >= 9
    assert set(census.alive[1:]) == {1}  # the kernel's own input


def plans_of(*arrays):
    return [prepared.plan for array in arrays for prepared in (array._plans or {}).values()]


def test_graph_that_runs_again_is_not_planned_again():
    x = executor.placeholder("x")
    outputs = [x + 1, x * 2]
    assert executor.run(outputs, {"x": 1}) == [2, 2]
    (plan,) = plans_of(*outputs)
    assert executor.run(tuple(outputs), {"x": 5}) == (6, 10)
    assert plans_of(*outputs) == [plan]
    assert executor.run(outputs[::-1], {"x": 5}) == [10, 6]


def test_plans_are_few_and_are_freed_with_their_output():
    result = executor.interface("f")(ones(1))
    for n in range(_MOST_PLANS + 5):
        assert result.compute({"f": lambda x, n=n: x + n}) == n + 1
    references = [weakref.ref(plan) for plan in plans_of(result)]
    assert len(references) == _MOST_PLANS
    del result
    gc.collect()
    assert not any(reference() for reference in references)


@both_ways
def test_threads_run_one_graph_and_each_gets_its_own_report(traced, inline):
    together = threading.Barrier(4)

    def meet(value):
        together.wait(60)
        return value

    @executor.function
    def shift(a):
        return executor.apply(meet, a) + np.ones(2)

    left = shift(executor.placeholder("left"))
    right = shift(executor.placeholder("right"))

    def work(number):
        for _ in range(10):
            good, bad = np.full(2, number), np.ones(3 + number)
            values = executor.run([left, right], {"left": good, "right": -good}, inline=inline)
            np.testing.assert_equal(values, [1 + good, 1 - good])
            error = caught(executor.run, [left, right], {"left": good, "right": bad}, inline=inline)
            assert tracer.explain(error).label == f"add(float64[{3 + number}], float64[2])"
            assert lines_of(tracer.explain(error).origin)[-2].startswith("right = ")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.parametrize(
    ("value", "kind", "message"),
    [
        (np.ones((2, 4), "i1"), ValueError, "takes the shape (None, 3), but the feed has (2, 4)"),
        (np.ones(3, "i1"), ValueError, "takes the shape (None, 3), but the feed has (3,)"),
        (np.ones((2, 3)), TypeError, "takes int8, but the feed is float64[2, 3]"),
        ([[1, 2, 300]], ValueError, "values that int8 cannot hold"),
        (np.array([[1, 2, 255]], "u1"), ValueError, "values that int8 cannot hold"),
        ([[1], [2, 3]], ValueError, "inhomogeneous"),
        (executor.asarray(1), TypeError, "compute it first"),
    ],
)
def test_ill_fitting_feed_is_blamed_on_its_placeholder(traced, value, kind, message):
    x = executor.placeholder("x", np.int8, (None, 3))
    error = caught((x + 1).compute, {"x": value})
    assert type(error) is kind and message in str(error)
    assert tracer.explain(error).label == "placeholder 'x'"
    assert blamed_line(error).startswith("x = executor.placeholder(")


def test_missing_feed_is_found_before_any_op_runs(traced):
    ran = []
    early = executor.apply(ran.append, 1)
    x = executor.placeholder("batch")
    error = caught(executor.run, [early, x], {"bacth": 1})
    assert str(error) == "the feed has no value for the placeholder 'batch'; it has 'bacth'"
    assert blamed_line(error) == 'x = executor.placeholder("batch")'
    assert ran == []


def test_unknown_feed_names_the_inputs_as_candidates(traced):
    total = executor.placeholder("a") + executor.placeholder("b")
    error = caught(total.compute, {"a": 1, "b": 2, "c": 3})
    assert "'c', which is no input of these outputs; they have 'a', 'b'" in str(error)
    assert note_of(error).count("may have been built here:") == 2


def test_feed_is_keyed_by_name_or_placeholder_and_is_converted():
    x = executor.placeholder("x", np.float32)
    assert x.compute({x: [1, 2]}).dtype == x.compute({"x": np.ones(2)}).dtype == np.float32
    with pytest.raises(TypeError, match="a name or a placeholder"):
        x.compute({x + 1: 1})
    with pytest.raises(TypeError, match="maps names to values"):
        x.compute([1])


def test_checks_and_kernel_errors_share_one_reporting_path():
    x, seen = executor.placeholder("x", shape=2), []
    with tracer.trace(on_report=lambda error, report: seen.append((error, report.label))):
        errors = [
            caught(x.compute),
            caught(x.compute, {"x": [1, 2], "y": 1}),
            caught(x.compute, {"x": [1]}),
            caught(executor.cond, x, lambda: 1, lambda: (1, 2)),
            caught((x / 0).compute, {"x": [1, 2]}, check_nan_inf=True),
            caught(x[2].compute, {"x": [1, 2]}),
        ]
    assert [error for error, _ in seen] == errors
    assert [label.partition("(")[0] for _, label in seen] == [
        *("placeholder 'x'", "feed of 'y'", "placeholder 'x'", "cond", "divide", "getitem")
    ]


def test_script_with_a_late_bad_batch_shows_the_layer_that_was_built_first(tmp_path):
    script = write_source(
        tmp_path / "train.py",
        """
        import numpy as np
        import executor

        def layer(inputs, width_in, width_out):
            return np.tanh(inputs @ np.ones((width_in, width_out)))

        def error_of(batch):
            features = layer(batch, 5, 7)
            return abs(layer(features, 7, 2)).sum()

        step = error_of(executor.placeholder("batch"))
        for columns in [5] * 20 + [6]:
            step.compute({"batch": np.zeros((3, columns))})
        """,
    )
    done = run_python("-m", "tracer", "run", script)
    _, heading, frames = done.stderr.partition("matmul(float64[3, 6], float64[5, 7]), was built here:\n")
    assert heading and (done.returncode, done.stdout) == (1, "")
    assert [line.strip() for line in frames.splitlines() if "File" in line] == [
        f'File "{script}", line 11, in <module>',
        f'File "{script}", line 8, in error_of',
        f'File "{script}", line 5, in layer',
    ]
