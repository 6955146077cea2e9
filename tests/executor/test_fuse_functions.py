"""Every kind of function can be fused, and stays the function that it was to Python's tools."""

import asyncio
import functools
import inspect
import pickle
import runpy
import sys
from collections import namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import executor
from tests.support import run_python, write_source

X = np.linspace(1, 2, 1_100_000)
WANTED = X * 2 + 1
calls = 0


def is_fused(function):
    return ": fused" in executor.explain_fusion(function)


def runs_fused(function, *args):
    return np.array_equal(function(*args), WANTED) and is_fused(function)


@executor.fuse
def documented[T](x: T, /, factor=2, *more, depth: int = 0, **rest) -> T:
    """Its docstring."""
    global calls
    calls += 1
    if depth:
        return documented(x, depth=depth - 1)
    return x * factor + 1


def test_metadata_pickling_globals_and_recursion():
    assert runs_fused(documented, X)
    before = calls
    assert np.array_equal(documented(X, depth=2), WANTED) and calls == before + 3
    assert pickle.loads(pickle.dumps(documented)) is documented
    assert (documented.__doc__, documented.__module__) == ("Its docstring.", __name__)
    assert inspect.signature(documented, follow_wrapped=False) == inspect.signature(documented.__wrapped__)
    assert inspect.getsource(documented).startswith("@executor.fuse\n")
    assert executor.fuse(documented) is documented


def test_a_closure_is_shared_and_can_be_pickled_by_value():
    cloudpickle = pytest.importorskip("cloudpickle")
    factor, count = 0, 0

    @executor.fuse
    def scale(x):
        nonlocal count
        count += 1
        return x * factor + 1

    factor = 2
    assert runs_fused(scale, X) and count == 1
    assert runs_fused(pickle.loads(cloudpickle.dumps(scale)), X)


class Base:
    def shift(self):
        return 1


class Model(Base):
    __factor = 2

    def __init__(self):
        self.x = X

    @executor.fuse
    def method(self):
        __shift = super().shift()
        factor = self.__factor
        return self.x * factor + __shift

    @executor.fuse
    @staticmethod
    def static(x):
        return x * 2 + 1

    @executor.fuse
    @classmethod
    def of_class(cls, x):
        return (x * 4 + 2) / cls.__factor

    def plain(self, shift):
        return self.x * 2 + shift


def test_methods_with_super_and_private_names():
    assert runs_fused(Model().method)
    assert runs_fused(Model.static, X) and runs_fused(Model.of_class, X)
    assert runs_fused(executor.fuse(Model().plain), 1)
    assert runs_fused(executor.fuse(functools.partial(Model.plain, shift=1)), Model())


@dataclass(slots=True)
class Slots:
    x: object


@pytest.mark.parametrize("holder", [Slots(X), SimpleNamespace(x=X), namedtuple("Pair", "x")(X), Model()])
def test_an_array_in_an_attribute_or_a_container(holder):
    function = executor.fuse(lambda holders, key: holders[key][0].x * 2 + 1)
    [expression] = executor.fusing.function.rewrite_in(function.__code__).expressions
    expression.has_fused = False
    assert runs_fused(function, {"it": [holder]}, "it")


def test_lambdas_on_one_line_are_told_apart():
    first, second, outer = lambda x: x * 3 + 1, lambda x: x * 2 + 1, lambda k: lambda x: x * 2 + 1
    assert np.array_equal(executor.fuse(first)(X), X * 3 + 1)
    assert runs_fused(executor.fuse(second), X) and runs_fused(executor.fuse(outer(2)), X)
    assert runs_fused(executor.fuse(executor.fuse(outer)(2)), X)
    assert np.array_equal(executor.fuse((lambda k: lambda x: x * k + 1)(2))(X), WANTED)


def test_generators_and_coroutines():
    @executor.fuse
    def rows(x):
        yield x * 2 + 1

    @executor.fuse
    async def later(x):
        return x * await asyncio.sleep(0, 1) * 0 + (x * 2 + 1)

    assert np.array_equal(next(rows(X)), WANTED) and is_fused(rows)
    assert np.array_equal(asyncio.run(later(X)), WANTED) and is_fused(later)


def counted(function):
    @functools.wraps(function)
    def wrapper(*args):
        wrapper.calls += 1
        return function(*args)

    wrapper.calls = 0
    return wrapper


def registered(function):
    factors = {function: 2}

    @functools.wraps(function)
    def wrapper(x):
        return function(x, factors[function])

    return wrapper


def test_other_decorators_still_run():
    @executor.fuse
    @counted
    @np.errstate(divide="ignore")
    def below(x):
        return x * 2 + 1 + 1 / (1 / (x - x))

    @counted
    @executor.fuse
    def above(x):
        return x * 2 + 1

    @executor.fuse
    @registered
    def by_identity(x, factor):
        return x * factor + 1

    assert runs_fused(below, X) and below.calls == 1
    assert runs_fused(above, X) and above.calls == 1
    assert np.array_equal(by_identity(X), WANTED)
    assert "directly above" in executor.explain_fusion(by_identity)


def test_a_wrapper_keeps_the_state_that_it_sets_later():
    def remembering(function):
        def wrapper(x):
            wrapper.last = function(x)

        return wrapper

    def replaceable(function):
        @functools.wraps(function)
        def wrapper(x):
            return function(x)

        def replace(other):
            nonlocal function
            function = other

        wrapper.replace = replace
        return wrapper

    remembers = executor.fuse(remembering(lambda x: x * 2 + 1))
    remembers(1)
    assert remembers.last == 3
    replaced = executor.fuse(replaceable(lambda x: x * 2 + 1))
    replaced.replace(abs)
    assert replaced(-5) == 5


def test_a_function_without_its_source_is_the_plain_one(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def f(x):\n    return x * 2 + 1\n")
    edited = runpy.run_path(str(path))["f"]
    path.write_text("def f(x):\n    return x * 3 + 1\n")

    def rewritten_by_pytest(x):
        assert x.ndim == 1
        return x * 2 + 1

    for function, reason in [
        (eval("lambda x: x * 2 + 1"), "not available"),
        (edited, "not the code that was loaded"),
        (rewritten_by_pytest, "not the code that was loaded"),
        (np.sqrt, "not a Python function"),
    ]:
        assert executor.fuse(function) is function
        assert reason in executor.explain_fusion(function)


def test_the_report_gives_each_expression_its_reason():
    @executor.fuse
    def mixed(x, columns, small):
        a = x * 2 + 1
        b = columns * 2 + 1
        c = small * 2 + 1
        return a - 1, b, c

    mixed(X, X.reshape(1000, -1).T, X[:3])
    first = mixed.__code__.co_firstlineno
    assert executor.explain_fusion(mixed).splitlines() == [
        f"line {first + 2}: x * 2 + 1: fused",
        f"line {first + 3}: columns * 2 + 1: not fused: "
        "columns is not a real number or a plain real array in row order",
        f"line {first + 4}: small * 2 + 1: not fused: "
        "it has not been tried on an array of 262,144 elements or more",
        f"line {first + 5}: a - 1: not fused: this op has no other to run with",
    ]


def branches(x):
    total = 0
    for step in range(3):
        if step % 2:
            total = total + x * step
            continue
        try:
            total += x * 2 + step
        finally:
            x = x * 1 + 0
    return total * 2 + x


@pytest.mark.parametrize("x", [X, 1.0])
def test_a_debugger_sees_the_same_lines_and_variables(x):
    def steps(function):
        seen = []

        def follow(frame, event, _):
            if frame.f_code.co_name == "branches":
                seen.append((event, frame.f_lineno, list(frame.f_locals)))
                return follow

        earlier = sys.gettrace()
        sys.settrace(follow)
        try:
            function(x)
        finally:
            sys.settrace(earlier)
        return seen

    assert steps(executor.fuse(branches)) == steps(branches)


COVERED = """
import numpy as np, executor

@executor.fuse
def f(x):
    for _ in range(2):
        y = (
            x * 2
            + 1
        )
    if x.size > 9:
        return y * y + 1
    return y * 2 - 1

f(np.ones(2_000_000))
f(np.ones(2))
"""


def test_coverage_sees_every_line_and_branch(tmp_path):
    pytest.importorskip("coverage")
    path = write_source(tmp_path / "covered.py", COVERED)
    run_python("-m", "coverage", "run", "--branch", f"--include={path}", path, cwd=tmp_path)
    assert run_python("-m", "coverage", "report", "--format=total", cwd=tmp_path).stdout == "100\n"


NOTEBOOK = """
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.run_cell('''
from __future__ import annotations
import asyncio, executor, numpy as np
%precision 3
await asyncio.sleep(0)
@executor.fuse
def f(x: Later):
    return np.sqrt(x) + 1
g = executor.fuse(lambda x: np.exp(x) * 2)
''')
shell.run_cell("for h in f, g: h(np.ones(2_000_000)); print(executor.explain_fusion(h))")
"""


def test_a_notebook_cell(tmp_path):
    pytest.importorskip("IPython")
    assert run_python("-c", NOTEBOOK, IPYTHONDIR=str(tmp_path)).stdout.splitlines() == [
        "line 7: np.sqrt(x) + 1: fused",
        "line 8: np.exp(x) * 2: fused",
    ]


def test_a_lambda_that_is_returned_and_a_ufunc_that_is_imported_locally():
    def make(factor):
        return lambda x: x * factor + 1

    @executor.fuse
    def imports(x):
        from numpy import add

        y: int | float | Model = add(x * 2, 1)
        return y

    assert runs_fused(executor.fuse(make(2)), X)
    assert runs_fused(imports, X) and len(executor.explain_fusion(imports).splitlines()) == 1
