"""The process around a failure: signals, forks, threads, mocks, greenlets and the program's own files."""

import os
import sys
import textwrap
from importlib.util import find_spec

import pytest

from tests.support import run_python, write_source
from tracer._capture.core import CORE_NAME
from tracer._reports import late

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
@pytest.mark.parametrize("event", ["import", "open", "compile"])
def test_a_timeout_at_each_step_of_the_first_report_is_not_lost(run, event, has_threads):
    if has_threads and CORE_NAME != "c":
        pytest.skip("the twin can only mask a signal, which then reaches another thread")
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


@needs_posix
def test_a_child_that_is_forked_while_signals_are_held_gets_its_own_and_not_its_parents(run):
    source = """
        import os, signal, threading
        from tracer._reports import late

        def fork():
            signal.pthread_sigmask(signal.SIG_SETMASK, ())  # a thread inherits the twin's mask
            if not os.fork():
                os.kill(os.getpid(), signal.SIGUSR2)
                os._exit(0)
            os.wait()

        def held(_):
            signal.raise_signal(signal.SIGUSR1)
            thread.start()
            thread.join()

        def show(number, _):
            print(os.getpid() == parent, signal.Signals(number).name, flush=True)

        parent, thread = os.getpid(), threading.Thread(target=fork)
        signal.signal(signal.SIGUSR1, show)
        signal.signal(signal.SIGUSR2, show)
        late.with_signals_held(held, None)
    """
    assert run(source) == "False SIGUSR2\nTrue SIGUSR1\n"


@needs_posix
def test_ctrl_c_works_after_a_shell_command_outlasts_the_holding_of_signals(run):
    source = """
        import os, signal, threading, time
        from tracer._reports import late

        def start_the_command(_):
            thread.start()
            while not os.path.exists("began"):
                time.sleep(0.001)

        signal.signal(signal.SIGINT, lambda *_: print("interrupted"))
        signal.alarm(60)
        command = "touch began; until [ -e go ]; do sleep 0.01; done"
        thread = threading.Thread(target=os.system, args=[command])
        late.with_signals_held(start_the_command, None)
        os.mkdir("go")
        thread.join()
        signal.raise_signal(signal.SIGINT)
    """
    assert run(source) == "interrupted\n"


@needs_posix
def test_a_child_that_is_forked_during_a_late_import_does_not_wait_for_it(run):
    source = """
        import os, signal, threading

        importing, forked = threading.Event(), threading.Event()
        def pause(event, args):
            if event == "exec" and threading.current_thread().name == "other" and not importing.is_set():
                importing.set()
                forked.wait()
        sys.addaudithook(pause)
        threading.Thread(target=failure, name="other").start()
        assert importing.wait(30)
        if not os.fork():
            signal.alarm(20)
            print("perform(Job())" in str(tracer.explain(failure())), flush=True)
            os._exit(0)
        forked.set()
        os.wait()
    """
    assert run(source, "--notes=attached") == "True\n"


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


def test_every_module_that_a_report_may_import_is_known(tmp_path):
    program = """
        import os, sys, tracer
        before = set(sys.modules)
        tracer.capture().format(), "é", __import__("dis")
        print(*{name.partition(".")[0] for name in set(sys.modules) - before} - set(sys.builtin_module_names))
    """
    loaded = run_python("-S", write_source(tmp_path / "main.py", program)).stdout.split()
    assert "traceback" in loaded
    frozen = {"io", "ntpath", "importlib"}  # no file can take their place
    assert {name for name in loaded if not name.startswith("_")} - frozen <= late.NEEDED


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
            jobs = gevent.joinall([gevent.spawn(failure), gevent.spawn(other)])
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
