"""trace(): nesting, threads, options, and its share of sys.monitoring."""

import cProfile
import pickle
import pstats
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

import tracer
from tests.support import Node, blamed_line, caught, evaluate, fail, lines_of
from tracer._outputs import printed

monitoring = sys.monitoring


@pytest.fixture(autouse=True)
def no_exception_waits():
    """One that an earlier test left would keep the probes on the printers, and so the tool id."""
    printed._demand = type(None)
    tracer.trace().start().stop()


def our_tools():
    return [tool for tool in range(6) if monitoring.get_tool(tool) == "op-tracer"]


def is_traced():
    return tracer.origin_of(Node(int)) is not None


@contextmanager
def other_tool(tool):
    monitoring.use_tool_id(tool, "other")
    try:
        yield
    finally:
        monitoring.free_tool_id(tool)


def test_traces_nest_and_the_innermost_options_are_in_force():
    with tracer.trace(context=1, full=True):
        with tracer.trace(context=2):
            assert (tracer.options().context, tracer.options().full, len(our_tools())) == (2, False, 1)
        assert (tracer.options().context, is_traced()) == (1, True)
    assert (tracer.options().context, is_traced()) == (0, False)


def test_traces_can_stop_in_any_order_and_twice():
    first, second = tracer.trace(context=1).start(), tracer.trace(context=2).start()
    first.stop()
    first.stop()
    assert (tracer.options().context, is_traced()) == (2, True)
    second.stop()
    assert not is_traced()


def test_one_trace_can_be_entered_again():
    trace = tracer.trace()
    for _ in range(2):
        with trace:
            with trace:
                pass
            assert is_traced()
        assert not is_traced()


def test_a_trace_covers_a_thread_that_was_already_running():
    with ThreadPoolExecutor(1) as pool:
        assert not pool.submit(is_traced).result()
        with tracer.trace():
            assert pool.submit(is_traced).result()


def test_threads_can_start_and_stop_traces_at_once():
    def work(_):
        barrier.wait()
        lines = set()
        for _ in range(30):
            with tracer.trace():
                node = Node(fail)
                lines.add(blamed_line(caught(evaluate, node)))
        return lines

    barrier = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [{"node = Node(fail)"}] * 4
    assert our_tools() == []


def test_when_off_no_event_is_set_and_the_tool_id_is_free():
    codes = Node.__init__.__code__, evaluate.__code__
    with tracer.trace():
        (tool,) = our_tools()
        assert all(monitoring.get_local_events(tool, code) for code in codes)
        assert monitoring.get_local_events(tool, fail.__code__) == 0
        assert monitoring.get_events(tool) in (0, monitoring.events.PY_UNWIND)
    with other_tool(tool):
        assert [monitoring.get_local_events(tool, code) for code in codes] == [0, 0]
        assert monitoring.get_events(tool) == 0
        assert monitoring.register_callback(tool, monitoring.events.PY_RETURN, None) is None


def test_an_op_that_was_running_when_the_trace_stopped_is_forgotten():
    @tracer.runs("node")
    def run(node):
        with tracer.running(None, "outer"), tracer.running(None, "inner"):
            trace.stop()
        return tracer.capture()

    trace = tracer.trace().start()
    node = Node(int)
    origin = run(node)
    assert lines_of(origin) == ["origin = run(node)", "return tracer.capture()"]


def test_any_free_tool_id_will_do_and_none_is_a_clear_error():
    last, *others = [tool for tool in range(6) if monitoring.get_tool(tool) is None]
    with ExitStack() as taken:
        for tool in others:
            taken.enter_context(other_tool(tool))
        with tracer.trace():
            assert (our_tools(), is_traced()) == ([last], True)
        with other_tool(last), pytest.raises(RuntimeError, match=r"every sys\.monitoring tool id is taken"):
            tracer.trace(context=1).start()
    assert (tracer.options().context, is_traced()) == (0, False)


@pytest.mark.parametrize("order", [1, -1])
def test_a_profiler_works_started_before_or_after(order):
    profile = cProfile.Profile()
    with ExitStack() as stack:
        for tool in [profile, tracer.trace()][::order]:
            stack.enter_context(tool)
        error = caught(evaluate, Node(fail))
    assert blamed_line(error) == "error = caught(evaluate, Node(fail))"
    assert pstats.Stats(profile).get_stats_profile().func_profiles["evaluate"].ncalls == "1"


def test_a_debugger_sees_the_same_events_and_variables():
    def debugged():
        def step(frame, event, argument):
            if frame.f_code in (evaluate.__code__, Node.__init__.__code__):
                seen.append((event, frame.f_lineno, sorted(frame.f_locals)))
                return step

        seen, previous = [], sys.gettrace()
        sys.settrace(step)
        try:
            error = caught(evaluate, Node(fail))
        finally:
            sys.settrace(previous)
        return seen, error

    expected, _ = debugged()
    with tracer.trace():
        seen, error = debugged()
    assert seen == expected != []
    assert blamed_line(error) == "error = caught(evaluate, Node(fail))"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"contxt": 1}, "contxt"),
        ({"context": -1}, "context must be"),
        ({"on_report": "log"}, "on_report must be"),
        ({"hide": [sys]}, "hide takes names"),
        ({"builds": "jobs.Job"}, "MODULE:NAME"),
        ({"builds": "__main__:Job"}, "use @tracer.builds"),
        ({"runs": "jobs:run"}, "MODULE:NAME:ARG"),
        ({"adapters": "no_such_adapter"}, "cannot load the adapter"),
        ({"adapters": "os"}, "holds no tracer.Adapter"),
    ],
)
def test_a_bad_option_is_refused_before_anything_starts(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tracer.trace(**options)
    assert our_tools() == []


def test_options_cannot_be_changed():
    with tracer.trace(context=1), pytest.raises(AttributeError, match="cannot be changed"):
        tracer.options().context = 2


def test_the_equality_of_origins_depends_on_no_option():
    def work():
        captured.append(tracer.capture())

    captured = []
    with tracer.trace():
        first = threading.Thread(target=work)
        second = threading.Thread(target=work)
        for thread in (first, second):
            thread.start()
            thread.join()
    for hidden in ((), __name__):  # a thread that an engine made does not show its creator
        with tracer.trace(hide=hidden):
            assert captured[0] != captured[1]
            assert pickle.loads(pickle.dumps(captured[0])) == captured[0]
