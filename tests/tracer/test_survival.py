"""The tracer beside other tools, and in the hard places of a process's life."""

import os
import sys
import sysconfig
import textwrap

import pytest

from tests.support import run_python, write_source
from tracer._capture.core import CORE_NAME

PRELUDE = """
import gc, os, sys, threading
import tracer
from tests.support import Node, blamed_line, caught, evaluate, fail

def check():
    node = Node(fail)
    assert blamed_line(caught(evaluate, node)) == "node = Node(fail)"
"""


@pytest.fixture
def run(tmp_path):
    def run_and_expect_ok(source, *flags):
        done = run_python(
            *flags, write_source(tmp_path / "main.py", PRELUDE + textwrap.dedent(source)), cwd=tmp_path
        )
        assert (done.returncode, done.stderr, done.stdout[-3:]) == (0, "", "ok\n")
        return done.stdout

    return run_and_expect_ok


TOOLS = {
    "coverage": (
        "import coverage; tool = coverage.Coverage(data_file=None, include=[__file__])",
        "tool.start()",
        "tool.stop()\n"
        "assert check.__code__.co_firstlineno + 1 in tool.get_data().lines(os.path.realpath(__file__))",
    ),
    "cProfile": (
        "import cProfile; tool = cProfile.Profile()",
        "tool.enable()",
        "tool.disable(); assert check.__code__ in [entry.code for entry in tool.getstats()]",
    ),
    "pdb": (
        "import io, pdb; out = io.StringIO()\n"
        "commands = io.StringIO('tbreak check\\ncontinue\\ncontinue\\n')\n"
        "tool = pdb.Pdb(stdin=commands, stdout=out, nosigint=True, readrc=False)",
        "tool.set_trace()",
        "assert '-> node = Node(fail)' in out.getvalue(), out.getvalue()",
    ),
}


@pytest.mark.parametrize("tracer_first", [True, False])
@pytest.mark.parametrize("name", [*TOOLS, "coverage on sys.monitoring"])
def test_beside_another_tool(run, monkeypatch, name, tracer_first):
    if "coverage" in name:
        pytest.importorskip("coverage")
        monkeypatch.setenv("COVERAGE_CORE", "sysmon" if "monitoring" in name else "pytrace")
    make, start, verify = TOOLS[name.split()[0]]
    starts = ["tracer.trace().start()", start][:: 1 if tracer_first else -1]
    run("\n".join([make, *starts, "check()", verify, "check()", "print('ok')"]))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_across_fork_while_another_thread_starts_and_stops_traces(run):
    source = """
        def churn():
            while not done:
                with tracer.trace():
                    check()
        done = False
        with tracer.trace():
            check()
            thread = threading.Thread(target=churn)
            thread.start()
            for _ in range(20):
                if (child := os.fork()) == 0:
                    with tracer.trace(context=1):
                        check()
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
            done = True
            thread.join()
        print("ok")
    """
    run(source, "-W", "ignore::DeprecationWarning")


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs concurrent.interpreters")
def test_a_subinterpreter_runs_on_the_twin(run, monkeypatch):
    monkeypatch.delenv("TRACER_CORE", raising=False)
    run('''
        from concurrent import interpreters
        with tracer.trace():
            other = interpreters.create()
            other.exec("""if True:
                import tracer
                from tests.support import Node, caught, evaluate, fail, warns_once
                with warns_once("the slower Python core"), tracer.trace():
                    assert tracer.explain(caught(evaluate, Node(fail))).certain
                assert tracer._capture.core.CORE_NAME == "python"
            """)
            other.close()
            check()
        print("ok")
    ''')


def test_at_interpreter_exit(run):
    run("""
        import atexit
        tracer.trace().start()
        class Late:
            def __del__(self, Node=Node, caught=caught, evaluate=evaluate, fail=fail, write=os.write):
                if type(caught(evaluate, Node(fail))) is ValueError:
                    write(1, b"ok\\n")
        late = Late()
        atexit.register(check)
    """)


def test_a_daemon_thread_that_fails_while_the_process_ends(run):
    run("""
        tracer.trace().start()
        def forever():
            while True:
                caught(evaluate, Node(fail))
        check()
        threading.Thread(target=forever, daemon=True).start()
        print("ok")
    """)


@pytest.mark.skipif(CORE_NAME != "c", reason="the twin's probes need frames of their own")
def test_the_recursion_limit_is_where_it_was(run):
    run("""
        def deepest(depth=0):
            try:
                node = Node(int)
                return deepest(depth + 1) or (depth, node)
            except RecursionError:
                return None
        untraced, _ = deepest()
        with tracer.trace():
            traced, node = deepest()
        assert traced == untraced and len(tracer.origin_of(node).frames()) > untraced
        print("ok")
    """)


def test_64_threads_while_tracing_starts_and_stops(run):
    run("""
        sys.setswitchinterval(1e-4)
        def work(number):
            for _ in range(60):
                if number % 2:
                    node = Node(lambda _: fail(), Node(int))
                else:
                    node = Node(fail)
                error = caught(evaluate, node)
                assert type(error) is ValueError
                report = tracer.explain(error)
                if report and report.certain:
                    assert ("Node(int)" in blamed_line(error)) == number % 2
                    explained.append(number)
                if number % 8 == 0:
                    with tracer.trace():
                        check()
        explained = []
        threads = [threading.Thread(target=work, args=[number]) for number in range(64)]
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            with tracer.trace():
                check()
        assert explained
        print("ok")
    """)


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs a free-threaded build")
def test_the_core_leaves_the_gil_off(run):
    run("assert not sys._is_gil_enabled()\nprint('ok')")


def test_a_soak_keeps_memory_flat(run):
    """SOAK_OPS=10000000 is the long form."""
    run(f"""
        def either(bits, left):
            if not left:
                return Node(fail)
            return either(bits >> 1, left - 1) if bits & 1 else either(bits >> 1, left - 1)
        def soak(first, count):
            for start in range(first, first + count, 1000):
                scope = {{"either": either}}
                exec("def build(bits): return either(bits, 24)", scope)
                ops = [scope["build"](bits) for bits in range(start, start + 1000)]
                assert all(tracer.explain(caught(evaluate, op)).certain for op in ops[::8])
            del ops, scope
            gc.collect()
            return sys.getallocatedblocks(), sys.getrefcount(either.__code__), sys.getrefcount(Node)
        count = {int(os.environ.get("SOAK_OPS", 30_000))}
        with tracer.trace():
            before, after = soak(0, 5000), soak(5000, count)
        assert all(late - early < 2000 for early, late in zip(before, after)), (before, after)
        print("ok")
    """)
