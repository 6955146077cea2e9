"""A Polars that differs from the adapter's description turns it off, and gives no line."""

import pytest

import tracer
from tests.support import caught, lines_of, warns_once

pl = pytest.importorskip("polars", reason="Polars is not installed")


def explained():
    with tracer.trace():
        return tracer.explain(caught(pl.LazyFrame({"a": [1]}).select("absent").collect))


def function_named(name):
    function = getattr(pl.LazyFrame, name)
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    return function


@pytest.mark.parametrize(
    ("method", "variable"),
    [("with_columns", "pyexprs"), ("join", "validate"), ("_scan_python_function", "scan_fn")],
)
def test_a_renamed_variable(monkeypatch, method, variable):
    assert explained()
    function = function_named(method)
    function = getattr(function, "__func__", function)
    names = tuple(name.replace(variable, f"new_{variable}") for name in function.__code__.co_varnames)
    monkeypatch.setattr(function, "__code__", function.__code__.replace(co_varnames=names))
    with warns_once("polars is off", variable):
        assert explained() is None


def test_a_renamed_function(monkeypatch):
    function = function_named("_filter")
    monkeypatch.setattr(function, "__code__", function.__code__.replace(co_name="_select_rows"))
    with warns_once("polars is off", "_filter"):
        assert explained() is None


def test_a_removed_class(monkeypatch):
    monkeypatch.delattr("polars.functions.lazy._map_batches_wrapper")
    with warns_once("polars is off", "_map_batches_wrapper"):
        assert explained() is None


def test_an_old_version(monkeypatch):
    monkeypatch.setattr(pl, "__version__", "1.33.1")
    with warns_once("polars is off", "1.34"):
        assert explained() is None


def test_origin_of_a_frame_and_an_expression(traced):
    expression = pl.col("a") + 1  # expression
    lf = pl.LazyFrame({"a": [1]}).select(expression)  # frame
    assert lines_of(tracer.origin_of(lf))[-1].endswith("# frame")
    assert lines_of(tracer.origin_of(expression))[-1].endswith("# expression")
    assert tracer.origin_of(lf.collect()) is None
