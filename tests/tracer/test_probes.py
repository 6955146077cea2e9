"""Engines that know nothing of the tracer: builds=, runs= and adapters."""

import importlib
import operator
import signal
import sys

import pytest

import tracer
from tests.support import blamed_line, caught, fail, lines_of, run_python, warns_once, write_source

ENGINE = """
    class Step:
        def __init__(self, work):
            self.work = work

    class Pipeline(list):
        def then(self, work):
            self.append(Step(work))
            return self

        def finish(self):
            return [self.perform(step) for step in self]

        def perform(self, step):
            return step.work()

    class Bare:
        pass

    def deferrer():
        def defer(work):
            return Step(work)
        return defer

    size = len
"""
MARKS = {"builds": "flow.engine:Step", "runs": "flow.engine:Pipeline.perform:step"}
ADAPTER = """
    import tracer

    seen = []

    def blame(frame, error):
        step = frame.f_locals["step"]
        tracer.attach(error, tracer.origin_of(step), label=step.work.__name__)

    def record(frame, value):
        seen.append((frame.f_code.co_name, value))

    ADAPTER = tracer.Adapter("flow", [
        tracer.Probe("flow.engine:Step", builds=True),
        tracer.Probe("flow.engine:Pipeline.perform", {handlers}),
    ], hide="flow")
"""


@pytest.fixture
def engine(load):
    return load("flow.engine", ENGINE)


@pytest.mark.parametrize("imported_before", [True, False])
def test_a_target_is_armed_whenever_it_is_imported(importable, imported_before):
    importable("flow.engine", ENGINE)
    if imported_before:
        importlib.import_module("flow.engine")
    finders = list(sys.meta_path)
    with tracer.trace(**MARKS):
        assert ("flow.engine" in sys.modules, sys.meta_path) == (imported_before, finders)
        from flow import engine

        pipeline = engine.Pipeline().then(fail)
        error = caught(pipeline.finish)
    assert lines_of(tracer.explain(error).origin) == ["pipeline = engine.Pipeline().then(fail)"]


def test_a_target_is_armed_after_an_import_that_first_failed(importable):
    importable("flow.engine", "raise OSError")
    with tracer.trace(**MARKS):
        caught(importlib.import_module, "flow.engine")
        importable("flow.engine", ENGINE)
        assert tracer.origin_of(importlib.import_module("flow.engine").Step(int))


def test_a_nested_function_can_be_a_target(engine):
    with tracer.trace(builds="flow.engine:deferrer.<locals>.defer"):
        step = engine.deferrer()(int)
    assert lines_of(tracer.origin_of(step)) == ["step = engine.deferrer()(int)"]


@pytest.mark.parametrize("is_boxed", [False, True])
def test_a_name_that_fits_two_nested_functions_watches_both(importable, is_boxed):
    source = """
        class Step: ...
        def deferrer(is_boxed):
            if is_boxed:
                def defer(arguments): return Step()
            else:
                def defer(*arguments): return Step()
            return defer
    """
    importable("twice", source)
    with tracer.trace(builds="twice:deferrer.<locals>.defer"):
        step = importlib.import_module("twice").deferrer(is_boxed)([])
    assert tracer.origin_of(step)


def test_the_probes_of_nested_traces_add_up_and_leave_with_them(engine):
    with tracer.trace(builds=MARKS["builds"]):
        pipeline = engine.Pipeline().then(fail)
        with tracer.trace(**MARKS, adapters="none"):
            assert tracer.explain(caught(pipeline.finish)).certain
        assert tracer.explain(caught(pipeline.finish)) is None
        assert tracer.origin_of(engine.Step(int))
    assert tracer.origin_of(engine.Step(int)) is None


def test_a_call_that_outlives_its_probe_is_forgotten(engine):
    def stop():
        inner.stop()
        return tracer.capture()

    with tracer.trace(builds=MARKS["builds"]):
        inner = tracer.trace(runs=MARKS["runs"]).start()
        pipeline = engine.Pipeline().then(stop)
        (origin,) = pipeline.finish()
        assert lines_of(origin) == ["(origin,) = pipeline.finish()", "return tracer.capture()"]


@pytest.mark.parametrize(
    ("options", "fragment"),
    [
        ({"builds": "flow.engine:Stp"}, "has no 'Stp'"),
        ({"builds": "flow.engine:size"}, "written in C"),
        ({"builds": "flow.engine:Bare"}, "no __init__ or __new__ written in Python"),
        ({"builds": "flow.engine:deferrer.<locals>.other"}, "defines no 'other'"),
        ({"builds": "flow.engin:Step"}, "no module named 'flow.engin'"),
        ({"runs": "flow.engine:Pipeline.perform:job"}, "no argument 'job'; it has self, step"),
    ],
)
def test_a_target_that_does_not_fit_is_said_once(engine, options, fragment):
    with warns_once(fragment):
        for _ in range(2):
            tracer.trace(**options).start().stop()


def test_an_adapter_leads_from_a_failure_to_its_op(engine, importable):
    importable("flow_adapter", ADAPTER.format(handlers="on_raise=blame"))
    with tracer.trace(adapters="flow_adapter"):
        pipeline = engine.Pipeline().then(fail)
        error = caught(pipeline.finish)
    assert tracer.explain(error).label == "fail"
    assert blamed_line(error) == "pipeline = engine.Pipeline().then(fail)"


def test_handlers_get_the_frame_and_the_value(engine, load):
    adapter = load(
        "flow_adapter", ADAPTER.format(handlers="on_start=record, on_return=record, on_raise=record")
    )
    with tracer.trace(adapters=["flow_adapter"], runs=MARKS["runs"]):
        error = caught(engine.Pipeline().then(int).then(fail).finish)
    assert adapter.seen == [("perform", value) for value in (None, 0, None, error)]
    assert tracer.explain(error).certain


def test_what_a_handler_returns_is_ignored(engine, importable):
    handlers = "on_raise=lambda *_: __import__('sys').monitoring.DISABLE"
    importable("flow_adapter", ADAPTER.format(handlers=handlers))
    with tracer.trace(adapters="flow_adapter"):
        assert str(caught(engine.Pipeline().then(fail).finish)) == "failed"


@pytest.mark.parametrize("event", ["on_start", "on_return", "on_raise"])
def test_a_broken_adapter_warns_once_and_steps_aside(engine, importable, event):
    importable("flow_adapter", ADAPTER.format(handlers=f"{event}=lambda *_: 1 / 0"))
    with (
        warns_once("flow raised ZeroDivisionError", "flow_adapter.py:"),
        tracer.trace(adapters="flow_adapter"),
    ):
        errors = [caught(engine.Pipeline().then(int).then(fail).finish) for _ in range(2)]
        assert tracer.origin_of(engine.Step(int)) is None
    assert [(str(error), error.__context__) for error in errors] == [("failed", None)] * 2


def test_an_adapter_that_no_longer_fits_steps_aside_whole(load, importable):
    engine = load("flow.engine", ENGINE.replace("perform", "execute"))
    importable("flow_adapter", ADAPTER.format(handlers="on_raise=blame"))
    with warns_once("flow is off", "has no 'perform'"), tracer.trace(adapters="flow_adapter"):
        assert tracer.origin_of(engine.Step(int)) is None


def test_an_op_whose_origin_cannot_be_read_still_runs(engine):
    class Odd(engine.Step):
        __tracer_origin__ = property(lambda self: 1 / 0)

    with warns_once("a probe raised ZeroDivisionError"), tracer.trace(runs=MARKS["runs"]):
        assert engine.Pipeline([Odd(int), Odd(int)]).finish() == [0, 0]


def test_an_in_house_engine_is_described_on_the_command_line(tmp_path):
    program = """
        from flow.engine import Pipeline

        def assemble(pipeline):
            pipeline.then(list)
            pipeline.then(iter)
            pipeline.then(dict)

        work = Pipeline()
        assemble(work)
        work.finish()
    """
    write_source(tmp_path / "flow/engine.py", ENGINE)
    script = write_source(tmp_path / "program.py", program)
    result = run_python("-m", "tracer", "run", "--builds", MARKS["builds"], "--runs", MARKS["runs"], script)
    plain = run_python(script)
    assert result.returncode == plain.returncode == 1
    assert [line for line in result.stderr.removeprefix(plain.stderr).splitlines() if line.strip(" ~^")] == [
        "The failing operation, Step, was built here:",
        "Traceback (most recent call last):",
        f'  File "{script}", line 9, in <module>',
        "    assemble(work)",
        f'  File "{script}", line 5, in assemble',
        "    pipeline.then(iter)",
    ]


def _asked_for(engine, test, works, *other):
    """The works for which a handler was called."""
    seen = []

    def record(frame, _):
        seen.append(frame.f_locals["work"])

    probe = tracer.Probe(
        "flow.engine:Pipeline.then", on_start=record, reads="work", when=("work", test, *other)
    )
    with tracer.trace(adapters=[tracer.Adapter("flow", [probe])]):
        for work in works:
            engine.Pipeline().then(work)
    return seen


def test_either_of_two_tests_lets_a_handler_be_called_once(engine):
    assert _asked_for(engine, str.isupper, ["A", "a", "A1", "a1", 1], str.isalpha) == ["A", "a", "A1"]


@pytest.mark.parametrize(
    ("test", "works", "passed"),
    [
        (str.isupper, ["A", "a", 1, None, ("B", "b"), ()], ["A", ("B", "b")]),
        (operator.attrgetter("imag"), [1, 2j, (3j,)], [2j, (3j,)]),
        (lambda work: work % 2, [1, 2, 3], [1, 3]),
    ],
)
def test_a_handler_is_called_only_when_its_test_passes(engine, test, works, passed):
    assert _asked_for(engine, test, works) == passed


def test_a_test_that_raises_is_said_once_and_does_not_reach_the_program(engine):
    with warns_once("a probe raised AttributeError"):
        assert _asked_for(engine, operator.attrgetter("imag"), ["a", "b", 1j]) == [1j]


def test_ctrl_c_in_a_test_reaches_the_program(engine):
    with pytest.raises(KeyboardInterrupt):
        _asked_for(engine, lambda work: signal.raise_signal(signal.SIGINT), [1])
