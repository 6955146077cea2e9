"""Exceptions stay the program's own."""

import traceback
from dataclasses import dataclass

import numpy as np
import pytest

import executor
import tracer
from tests.support import blamed_line, caught, fail, lines_of, note_of

pytestmark = pytest.mark.usefixtures("traced")


class NeedsTwo(Exception):
    def __init__(self, code, *, reason):
        super().__init__(f"{code}: {reason}")


@dataclass(frozen=True)
class Frozen(Exception):
    code: int


class Raises:
    """An element that makes a pure op run Python code."""

    def __init__(self, error):
        self.error = error

    def __neg__(self):
        raise self.error


def failing_op(error, kind):
    if kind == "kernel":
        return executor.apply(fail, error)
    return -executor.asarray(np.array([Raises(error)]))


PLACES = {
    "top": lambda build: build(),
    "call": lambda build: executor.function(build)(),
    "cond": lambda build: executor.cond(executor.asarray(True), build, build),
    "while_loop": lambda build: executor.while_loop(lambda s: True, lambda s: build(), 0),
}
ERRORS = {
    "custom constructor": (lambda: NeedsTwo(1, reason="why"), True),
    "frozen dataclass": (lambda: Frozen(1), True),
    "group": (lambda: ExceptionGroup("both", [ValueError(1), KeyError(2)]), True),
    "MemoryError": (MemoryError, True),
    "StopIteration": (lambda: StopIteration(1), False),
    "KeyboardInterrupt": (KeyboardInterrupt, False),
    "SystemExit": (lambda: SystemExit(3), False),
    "GeneratorExit": (GeneratorExit, False),
}


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize("kind", ["kernel", "pure op"])
@pytest.mark.parametrize("name", ERRORS)
def test_the_very_exception_comes_out_and_nothing_is_printed(name, kind, check, capfd):
    make, gets_note = ERRORS[name]
    for place in PLACES.values():
        error = make()
        before = error.args, str(error)
        output = place(lambda error=error: failing_op(error, kind))
        assert caught(output.compute, inline=False, check_nan_inf=check) is error
        assert (error.args, str(error)) == before
        assert error.__cause__ is error.__context__ is None
        assert "".join(traceback.format_exception(error)).count("was built here:") == gets_note
    assert capfd.readouterr() == ("", "")


def test_cause_traceback_and_own_notes_are_kept():
    cause = KeyError("cause")

    def kernel():
        error = ValueError()
        error.add_note("mine")
        raise error from cause

    error = caught(executor.apply(kernel).compute)
    assert error.__cause__ is cause
    assert error.__notes__ == ["mine"] and "was built here:" in note_of(error)
    assert traceback.extract_tb(error.__traceback__)[-1].line == "raise error from cause"


def test_reader_feeds_a_loop_and_ends_it_without_a_report():
    batch = executor.reader((np.full(2, n), n) for n in range(3))
    step, sums, reports = batch[0].sum() + batch[1], [], []
    with tracer.trace(on_report=lambda *given: reports.append(given)):
        with pytest.raises(executor.EndOfData) as raised:
            while True:
                sums.append(step.compute())
        assert isinstance(caught(step.compute), executor.EndOfData)
    assert sums == [0, 3, 6]
    assert reports == [] and vars(raised.value) == {} and raised.value.__context__ is None


def test_end_of_data_costs_no_formatting():
    class Spy:
        looked_at = 0
        __array_function__ = None

        @property
        def dtype(self):
            self.looked_at += 1

    def kernel(_, error):
        raise error

    spy = Spy()
    caught(executor.apply(kernel, spy, executor.EndOfData()).compute)
    assert spy.looked_at == 0
    caught(executor.apply(kernel, spy, ValueError()).compute)
    assert spy.looked_at > 0


def test_reader_takes_any_iterable_and_is_blamed_for_its_errors():
    class Broken:
        def __next__(self):
            raise OSError("disk")

    class Source:
        def __iter__(self):
            return Broken()

    batch = executor.reader(Source())
    error = caught((batch + 1).compute)
    assert type(error) is OSError
    assert blamed_line(error) == "batch = executor.reader(Source())"


@pytest.mark.parametrize("error", [ValueError(), KeyboardInterrupt(), StopIteration()], ids=repr)
@pytest.mark.parametrize("place", PLACES)
def test_graph_runs_again_after_any_failure(error, place):
    pending = [error]

    def flaky():
        return fail(pending.pop()) if pending else 1

    def build():
        return executor.apply(flaky) + 1

    output = (
        executor.while_loop(lambda s: s < 1, lambda s: build(), 0)
        if "loop" in place
        else PLACES[place](build)
    )
    assert caught(output.compute, inline=False) is error
    assert output.compute(inline=False) == 2


@pytest.mark.parametrize("kind", ["kernel", "pure op"])
@pytest.mark.parametrize("place", PLACES)
def test_exception_raised_again_shows_the_new_origin_once(kind, place):
    error = ValueError()
    first = PLACES[place](lambda: failing_op(error, kind))
    second = PLACES[place](lambda: failing_op(error, kind))
    for output, name in [(first, "first"), (second, "second"), (first, "first")]:
        assert caught(output.compute, inline=False) is error
        assert f"    {name} = PLACES" in note_of(error)


def test_exception_raised_again_by_a_feed_shows_the_new_origin():
    error = ValueError()

    class Unreadable:
        def __array__(self, dtype=None, copy=None):
            raise error

    caught(executor.apply(fail, error).compute)
    x = executor.placeholder("x")
    assert caught(x.compute, {"x": Unreadable()}) is error
    assert blamed_line(error) == 'x = executor.placeholder("x")'


def test_run_inside_a_kernel_is_explained_by_the_inner_op():
    def kernel(value):
        inner = executor.asarray(value)[5]
        return inner.compute()

    outer = executor.apply(kernel, np.ones(2))
    error = caught(outer.compute)
    assert "getitem(float64[2], int)" in note_of(error)
    assert lines_of(tracer.explain(error).origin)[-2:] == [
        "outer = executor.apply(kernel, np.ones(2))",
        "inner = executor.asarray(value)[5]",
    ]
