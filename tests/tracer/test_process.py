"""What needs a process of its own: the choice of core, imports, forks and shutdown."""

import os
import shutil
import sys

import pytest

from tests.support import ROOT, run_python, write_source
from tracer._capture.core import CORE_NAME

WHICH_CORE = "import tracer._capture.core as core; print(core.CORE_NAME)"
needs_c = pytest.mark.skipif(CORE_NAME != "c", reason="this run uses the Python core")
both_cores = pytest.mark.parametrize("core", [pytest.param("c", marks=needs_c), "python"])


@both_cores
def test_a_core_can_be_forced(core):
    assert run_python("-c", WHICH_CORE, TRACER_CORE=core).stdout == core + "\n"


def test_an_unknown_core_is_an_error():
    assert "TRACER_CORE must be 'c' or 'python'" in run_python("-c", WHICH_CORE, TRACER_CORE="rust").stderr


def test_without_the_c_core_the_twin_is_used_unless_c_is_asked_for(tmp_path):
    shutil.copytree(ROOT / "tracer", tmp_path / "tracer", ignore=shutil.ignore_patterns("native.*"))
    assert run_python("-S", "-c", WHICH_CORE, cwd=tmp_path, TRACER_CORE="").stdout == "python\n"
    result = run_python("-S", "-c", WHICH_CORE, cwd=tmp_path, TRACER_CORE="c")
    assert "ImportError: TRACER_CORE=c, but the C core cannot be used" in result.stderr


@pytest.mark.parametrize(("asked_for", "warnings"), [("", 1), ("python", 0)])
def test_the_python_core_is_announced_once_unless_it_was_asked_for(tmp_path, asked_for, warnings):
    shutil.copytree(ROOT / "tracer", tmp_path / "tracer", ignore=shutil.ignore_patterns("native.*"))
    two_traces = "import tracer; tracer.trace().start().stop(); tracer.trace().start()"
    result = run_python("-S", "-W", "error", "-c", two_traces, cwd=tmp_path, TRACER_CORE=asked_for)
    assert result.returncode == 0
    assert result.stderr.count("the slower Python core") == len(result.stderr.splitlines()) == warnings


@both_cores
@pytest.mark.parametrize("how", ["import", "launcher", "launcher elsewhere", "environment"])
def test_a_programs_file_named_like_a_standard_module_still_wins(tmp_path, core, how):
    names = ["ast", "dis", "token", "typing", "json", "struct", "signal", "dataclasses", "argparse"]
    for name in names:
        write_source(tmp_path / f"app/{name}.py", "print(__name__)")
    program = f"""
        import tracer
        with tracer.trace():
            import threading
            thread = threading.Thread(target=int)
            print("before", "threading.Thread" in tracer.origin_of(thread).format())
            import {", ".join(names)}
    """
    script = write_source(tmp_path / "app/main.py", program)
    launcher = ["-m", "tracer", "run"] * how.startswith("launcher")
    folder = tmp_path if how == "launcher elsewhere" else script.parent
    variables = {"TRACER": "1"} if how == "environment" else {}
    done = run_python(*launcher, script, cwd=folder, TRACER_CORE=core, **variables)
    assert (done.stdout.split(), done.stderr) == (["before", "True", *names], "")


PRELUDE = """
        import os, tracer

        @tracer.builds
        class Node:
            def __init__(self): pass

        @tracer.runs("node")
        def run(node): 1 / 0

        tracer.trace().start()
"""


@both_cores
def test_ops_can_be_built_and_fail_while_the_interpreter_shuts_down(tmp_path, core):
    program = """
        class Late:
            def __del__(self, run=run, Node=Node, write=os.write, expected=ZeroDivisionError):
                try:
                    run(Node())
                except expected:
                    write(1, b"done ")

        late, os.late = Late(), Late()
    """
    result = run_python(write_source(tmp_path / "program.py", PRELUDE + program), TRACER_CORE=core)
    assert (result.stdout, result.stderr, result.returncode) == ("done " * 2, "", 0)


@both_cores
def test_a_trace_that_never_stops_lets_the_programs_globals_be_finalised(tmp_path, core):
    program = """
        tracer.trace(on_report=lambda error, report: None).start()
        try:
            run(Node())
        except ZeroDivisionError:
            pass

        class Last:
            def __del__(self, write=os.write):
                write(1, b"finalised")

        last = Last()
    """
    result = run_python(write_source(tmp_path / "program.py", PRELUDE + program), TRACER_CORE=core)
    assert (result.stdout, result.stderr) == ("finalised", "")


@both_cores
def test_a_fault_is_no_exception_even_when_warnings_are_errors(tmp_path, core):
    script = write_source(tmp_path / "program.py", PRELUDE + "        print(tracer.builds(lambda: 3)())")
    result = run_python("-W", "error", script, TRACER_CORE=core)
    assert (result.stdout, result.returncode) == ("3\n", 0)
    assert result.stderr.count("TracerWarning: int objects cannot carry an origin") == 1


@both_cores
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_stays_traced(tmp_path, core):
    program = """
        if os.fork() == 0:
            with tracer.trace():
                run(Node())
        os.wait()
    """
    result = run_python(write_source(tmp_path / "program.py", PRELUDE + program), TRACER_CORE=core)
    assert "run(Node())" in result.stderr.partition("was built here:")[2]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_fork_while_a_thread_imports_an_adapter_does_not_hang_the_child(tmp_path):
    program = """
        import os, signal, sys, threading, tracer

        importing, forked = threading.Event(), threading.Event()

        def stall(event, arguments):
            if event == "exec" and "_kit" in arguments[0].co_filename and not importing.is_set():
                importing.set()
                forked.wait()

        def use_the_kit():
            with tracer._shadows.tracers_imports():
                import tracer.adapters._kit.jobs as jobs
            return jobs.blame.__name__

        sys.addaudithook(stall)
        threading.Thread(target=use_the_kit).start()
        assert importing.wait(30)
        if os.fork() == 0:
            signal.alarm(30)
            print(use_the_kit(), flush=True)
            os._exit(0)
        forked.set()
        os.wait()
    """
    assert run_python(write_source(tmp_path / "program.py", program)).stdout == "blame\n"


@pytest.mark.skipif(sys.version_info < (3, 15), reason="older versions have no lazy imports")
def test_lazy_imports_change_no_note_and_stay_lazy_for_the_program(tmp_path):
    program = """
        import asyncio, colorsys, sys

        async def fail():
            raise ValueError

        async def main():
            task = asyncio.create_task(fail())
            await task

        print("colorsys" in sys.modules)
        asyncio.run(main())
    """
    launch = ["-m", "tracer", "run", write_source(tmp_path / "program.py", program)]
    eager, lazy = run_python(*launch), run_python("-X", "lazy_imports=all", *launch)
    assert (eager.stdout, lazy.stdout) == ("True\n", "False\n")
    assert "create_task" in lazy.stderr.partition("was built here")[2]
    assert lazy.stderr.partition("was built here")[2] == eager.stderr.partition("was built here")[2]


@pytest.mark.parametrize("meanwhile", ["pass", "import colorsys"])
def test_an_engine_behind_a_lazy_loader_sleeps_until_used_and_then_gets_notes(tmp_path, meanwhile):
    pytest.importorskip("dask")
    program = f"""
        import importlib.util, sys

        spec = importlib.util.find_spec("dask")
        spec.loader = importlib.util.LazyLoader(spec.loader)
        sys.modules["dask"] = dask = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(dask)
        {meanwhile}
        print("dask.base" in sys.modules)
        number = dask.delayed(int)("x")
        number.compute()
    """
    result = run_python("-m", "tracer", "run", write_source(tmp_path / "program.py", program))
    assert result.stdout == "False\n" and "TracerWarning" not in result.stderr
    assert "number = dask.delayed" in result.stderr.partition("was built here")[2]
