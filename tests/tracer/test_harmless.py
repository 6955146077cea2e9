"""The process around a failure: signals, forks, threads, mocks, greenlets and the program's own files."""

import os
import sys
import textwrap
from importlib.util import find_spec

import pytest

from tests.support import run_python, write_source

needs_posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork and no SIGALRM")

ENGINE = """
import sys, tracer

@tracer.builds
class Job:
    def __init__(self): pass

@tracer.runs("job")
def perform(job):
    raise KeyError

def failure():
    try:
        perform(Job())
    except KeyError as error:
        return error
"""


@pytest.fixture
def run(tmp_path):
    def run_traced_or_not(source, *flags, traced=True, arguments=()):
        script = write_source(tmp_path / "main.py", ENGINE + textwrap.dedent(source))
        launcher = ["-m", "tracer", "run", *flags] if traced else []
        done = run_python("-W", "ignore::DeprecationWarning", *launcher, script, *arguments, cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run_traced_or_not


STORM = """
    import asyncio, gc, os, random, signal, threading, traceback
    from concurrent.futures import Future, ThreadPoolExecutor

    choose = random.Random(int(sys.argv[1]))
    fired = False
    gc.disable()  # it would run asyncio's own weak-reference callbacks here, where Python loses an exception

    def new_failure():
        '''From code that no cache has seen.'''
        code = compile("\\n" * choose.randrange(40) + "perform(Job())", __file__, "exec")
        try:
            exec(code)
        except KeyError:
            pass

    async def task():
        raise KeyError

    async def tasks():
        return await asyncio.gather(task(), return_exceptions=True)

    def in_other_threads():
        with ThreadPoolExecutor(1) as pool:
            while not done.is_set():
                pool.submit(perform, Job()).exception()
                asyncio.run(tasks())
                done.wait(0.002)

    def expire(number, frame):
        global fired
        fired = True
        raise kind

    def expire_once(*arguments):
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        expire(None, None)

    def repeat(work):
        while not fired:
            work()

    def interrupted():
        global fired, kind
        fired, kind = False, choose.choice([TimeoutError, ValueError, RuntimeError, KeyboardInterrupt])
        work = choose.choice([failure, new_failure, Job, Future])
        signal.signal(signal.SIGALRM, choose.choice([expire, expire_once]))
        try:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0001, 0.002))
            repeat(work)
        except kind:
            return kind.__name__
        return "LOST"

    def forked():
        child = os.fork()
        if not child:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            new_failure()
            traceback.format_exception(failure())
            os._exit(7)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    plan = random.Random(int(sys.argv[1]))
    done = threading.Event()
    others = threading.Thread(target=in_other_threads)
    others.start()
    for turn in range(150):
        choose.seed(plan.random())
        print(forked() if plan.random() < 0.1 else interrupted())
    done.set()
    others.join()
    print("still tracing" if sys.argv[2] == "untraced" or tracer.explain(failure()).certain else "off")
"""


@needs_posix
@pytest.mark.parametrize(("seed", "flags"), [(1, []), (2, ["--notes=attached"]), (3, ["--report=lines"])])
def test_signals_forks_and_threads_at_random_moments_change_no_output(run, seed, flags):
    expected = run(STORM, traced=False, arguments=[seed, "untraced"])
    assert "LOST" not in expected
    assert run(STORM, *flags, arguments=[seed, "traced"]) == expected


@needs_posix
def test_a_timeout_never_leaves_a_lock_of_the_tracer_held(run):
    source = """
        import signal
        from tracer._compat import RLock

        def expire(*_):
            raise TimeoutError

        lock = RLock()
        signal.signal(signal.SIGALRM, expire)
        for _ in range(2000):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.00005)
                while True:
                    with lock:
                        pass
            except TimeoutError:
                pass
        print(lock._is_owned())
    """
    assert run(source) == "False\n"


@needs_posix
@pytest.mark.parametrize("has_threads", [False, True])
@pytest.mark.parametrize("event", ["open", "compile"])
def test_a_timeout_at_each_step_of_the_first_report_is_not_lost(run, event, has_threads):
    source = f"""
        import _thread, os, signal, time

        def expire(*_):
            raise TimeoutError

        def outcome_with_a_signal_at(step):
            def hook(event, args):
                if event == {event!r}:
                    steps.append(event)
                    if len(steps) == step:
                        os.kill(os.getpid(), signal.SIGALRM)
                        time.sleep(0.005)
                        signal.pthread_sigmask(signal.SIG_BLOCK, ())  # runs the handlers that are due
            steps = []
            if {has_threads}:
                _thread.start_new_thread(time.sleep, (60,))
            sys.addaudithook(hook)
            try:
                failure()
            except TimeoutError:
                return 1
            return 2 if len(steps) >= step else 0

        signal.signal(signal.SIGALRM, expire)
        for step in range(1, 200, 3):
            if not os.fork():
                os._exit(outcome_with_a_signal_at(step))
            outcome = os.waitstatus_to_exitcode(os.wait()[1])
            if not outcome:
                break
            print(["", "raised", "lost"][outcome])
    """
    assert set(run(source, "--notes=attached").split()) == {"raised"}


@pytest.mark.parametrize("name", ["json", "ast", "typing", "traceback", "re", "token", "dis", "linecache"])
def test_a_report_runs_no_file_of_the_program(run, tmp_path, name):
    write_source(tmp_path / f"{name}.py", "print('my own')")
    source = f"""
        print("perform(Job())" in str(tracer.explain(failure())))
        import {name}
    """
    expected = run(f"import {name}", traced=False)
    assert run(source, "--report=lines") == "True\n" + expected
    assert "was built here" in (tmp_path / "lines").read_text()


def test_a_note_imports_nothing(run):
    source = """
        import traceback
        before = set(sys.modules)
        print("perform(Job())" in str(tracer.explain(failure())), set(sys.modules) - before)
    """
    assert run(source, "--report=lines") == "True set()\n"


def test_a_report_calls_no_mock_of_the_program(run):
    source = """
        from contextlib import ExitStack
        from unittest import mock

        names = "os.stat os.lstat os.listdir os.getpid os.path.exists os.path.isfile builtins.open time.time"
        with ExitStack() as stack:
            mocks = [stack.enter_context(mock.patch(name)) for name in names.split()]
            error = failure()
        print([each for each in mocks if each.called], "perform(Job())" in str(tracer.explain(error)))
    """
    assert run(source, "--report=lines") == "[] True\n"


def test_a_report_trips_no_detector_of_blocking_calls(run):
    pytest.importorskip("blockbuster")
    source = """
        import asyncio, blockbuster
        async def main():
            with blockbuster.blockbuster_ctx():
                return failure()
        print("perform(Job())" in str(tracer.explain(asyncio.run(main()))))
    """
    assert run(source, "--report=lines") == "True\n"


def test_other_greenlets_are_traced_while_on_report_waits(run):
    pytest.importorskip("gevent")
    source = """
        import gevent
        def other():
            return tracer.origin_of(Job()) is not None, tracer.explain(failure()).certain
        with tracer.trace(on_report=lambda *_: gevent.sleep(0.01)):
            jobs = [gevent.spawn(failure), gevent.spawn(other)]
            gevent.joinall(jobs)
        print(jobs[-1].value)
    """
    assert run(source, traced=False) == "(True, True)\n"


def test_an_op_that_fails_in_on_report_does_not_call_it_again(run):
    source = """
        calls = []
        with tracer.trace(on_report=lambda *_: calls.append(failure())):
            failure()
        print(len(calls))
    """
    assert run(source, traced=False) == "1\n"


def test_eventlet_finds_no_lock_to_complain_of(run):
    if not find_spec("eventlet"):  # importing it here would make every later fork warn
        pytest.skip("needs eventlet")
    assert (
        run("import warnings; warnings.simplefilter('ignore'); import eventlet; eventlet.monkey_patch()")
        == ""
    )


def test_a_file_that_is_older_than_its_import_is_not_compiled(run, tmp_path):
    write_source(tmp_path / "layer.py", "def call(function):\n    return function()\n")
    source = """
        import layer, traceback
        compiled = []
        sys.addaudithook(lambda event, args: event == "compile" and compiled.append(args[0]))
        print("return function()" in str(tracer.explain(layer.call(failure))))
        print(any(str(each).startswith(("def call", "b'def call")) for each in compiled))
    """
    run("import time; time.sleep(0.05)")
    assert run(source) == "True\nFalse\n"


def test_an_old_file_that_is_swapped_in_is_not_trusted(run, tmp_path):
    if sys.platform == "win32":
        pytest.skip("links need a privilege")
    write_source(tmp_path / "new/layer.py", "def call(function):\n    return function()\n")
    write_source(tmp_path / "old/layer.py", "def call(function):\n    return something_else()\n")
    (tmp_path / "current").symlink_to("new")
    source = """
        import os
        sys.path.append(os.path.abspath("current"))
        import layer
        os.remove("current")
        os.symlink("old", "current")
        print("the source has changed" in str(tracer.explain(layer.call(failure))))
    """
    run("import time; time.sleep(0.05)")
    assert run(source) == "True\n"
