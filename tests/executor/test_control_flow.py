"""cond and while_loop."""

from collections import namedtuple

import numpy as np
import pytest

import executor
import tracer
from tests.support import blamed_line, caught, note_of

pytestmark = pytest.mark.usefixtures("traced")
both_ways = pytest.mark.parametrize("inline", [True, False])
Pair = namedtuple("Pair", "a b")


@pytest.mark.parametrize(("flag", "value"), [(True, {"a": 5, "b": 0}), (False, {"a": 1, "b": -2})])
def test_only_the_taken_branch_runs(flag, value):
    ran, outer = [], executor.asarray(3)

    def noted(x, branch):
        ran.append(branch)
        return x

    result = executor.cond(
        executor.placeholder("flag"),
        lambda x: {"a": executor.apply(noted, x, True) + outer, "b": 0},
        lambda x: {"b": -executor.apply(noted, x, False), "a": 1},
        executor.asarray(2),
    )
    assert executor.run(result, {"flag": flag}) == value
    assert ran == [flag]


@pytest.mark.parametrize(("count", "value"), [(0, 0), (1, 1), (10, 55)])
def test_loop_carries_its_state(count, value):
    limit = executor.placeholder("count")
    last = executor.while_loop(
        lambda s: s["i"] < limit,
        lambda s: {"pair": Pair(s["pair"].b, sum(s["pair"])), "i": s["i"] + 1},
        {"i": 0, "pair": Pair(0, 1)},
    )
    assert last["pair"].a.compute({"count": count}) == value


@both_ways
@pytest.mark.parametrize("flag", [True, False])
def test_report_says_which_branch_and_iteration(inline, flag):
    table = executor.asarray(np.ones(3, int))

    @executor.function
    def look_up(i):
        return table[i]

    def step(i):
        return i + executor.cond(executor.asarray(flag), look_up, look_up, i)

    error = caught(executor.while_loop(lambda i: i < 9, step, 0).compute, inline=inline)
    branch = str(flag).lower()
    assert blamed_line(error) == "return table[i]"
    assert note_of(error).endswith(
        f"\ninside: iteration 3 of while_loop (the first is 0), then the {branch} branch of cond"
    )


def test_failure_after_a_branch_names_no_branch():
    error = caught(executor.cond(executor.asarray(True), abs, abs, np.ones(2))[5].compute)
    assert tracer.explain(error).details == {}


def test_test_without_a_truth_value_is_blamed_on_its_op():
    x = executor.asarray(np.ones(2)) * 2
    chosen = executor.cond(x, abs, abs, x)
    looped = executor.while_loop(lambda s: s > 0, abs, x)
    errors = [caught(chosen.compute), caught(looped.compute)]
    assert all("ambiguous" in str(error) for error in errors)
    assert [tracer.explain(error).label for error in errors] == ["cond(float64[2])", "while_loop"]
    assert [blamed_line(error).split()[0] for error in errors] == ["chosen", "looped"]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (1, (1, 2), "returns (array, array), but if_true returns array"),
        ([1], (1,), "returns (array,), but if_true returns [array]"),
        ((1, 2), Pair(1, 2), "returns Pair(array, array), but if_true returns (array, array)"),
        ({"a": 1}, {"b": 1}, "returns {'b': array}, but if_true returns {'a': array}"),
        (1, None, "returns None, but if_true returns array"),
    ],
)
def test_branches_must_return_the_same_structure(first, second, message):
    with pytest.raises(TypeError) as raised:
        executor.cond(True, lambda: first, lambda: second)
    assert str(raised.value) == f"if_false of cond {message}"
    assert blamed_line(raised.value) == "executor.cond(True, lambda: first, lambda: second)"


@pytest.mark.parametrize(
    ("test", "body", "message"),
    [
        (
            lambda s: s[0],
            lambda s: s[0],
            "the body of while_loop returns array, but the state is (array, array)",
        ),
        (lambda s: None, lambda s: s, "the test of while_loop returns None, but it must return one array"),
    ],
)
def test_loop_must_keep_its_structure(test, body, message):
    with pytest.raises(TypeError) as raised:
        executor.while_loop(test, body, (0, 1))
    assert str(raised.value) == message
    assert blamed_line(raised.value) == "executor.while_loop(test, body, (0, 1))"
