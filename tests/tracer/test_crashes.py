"""Real crashes, in subprocesses."""

import json
import signal
import sys
import textwrap

import pytest

from tests.support import run_python, write_source
from tracer._capture.core import CORE_NAME

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
in_c = pytest.mark.skipif(CORE_NAME != "c", reason="the handler is C")

ENGINE = """
import ctypes, faulthandler, os, resource, signal, sys, threading, time
import tracer

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

@tracer.builds
class Job:
    def __init__(self, work):
        self.work = work

@tracer.runs("job")
def perform(job):
    job.work()

def segfault():
    ctypes.string_at(0)

def handler_of(number):
    action = ctypes.create_string_buffer(256)
    ctypes.CDLL(None).sigaction(number, None, action)
    return action.raw[:8]
"""
HEADING = "The failing operation, Job, was built here:\nTraceback (most recent call last):\n"


@pytest.fixture
def crash(tmp_path):
    def run(body, *flags, python=("-m", "tracer", "run"), name="job.py"):
        path = write_source(tmp_path / name, ENGINE + textwrap.dedent(body))
        done = run_python(*python, *flags, path, PYTHONFAULTHANDLER="")
        lines = path.read_text(encoding="utf-8").splitlines()
        done.frames = [
            f'  File "{path}", line {number}, in {line.rpartition("# in ")[2]}\n'
            for number, line in enumerate(lines, 1)
            if "# in " in line
        ]
        return done

    return run


@in_c
@pytest.mark.parametrize(
    ("name", "work"),
    [
        ("SIGSEGV", "segfault"),
        ("SIGABRT", "os.abort"),
        ("SIGFPE", "lambda: signal.raise_signal(signal.SIGFPE)"),
        ("SIGILL", "lambda: signal.raise_signal(signal.SIGILL)"),
        ("SIGBUS", "lambda: signal.raise_signal(signal.SIGBUS)"),
    ],
)
def test_each_signal_names_its_op_and_still_kills(crash, name, work):
    done = crash(f"""
        def plan():
            return Job(int), Job({work})  # in plan
        jobs = plan()  # in <module>
        for job in jobs:
            perform(job)
    """)
    assert done.returncode == -getattr(signal, name)
    assert f"The process got {name}.\n{HEADING}{done.frames[1]}{done.frames[0]}\n" in done.stderr
    assert done.stderr.count("most recent call first") == 1
    assert " in perform\n" in done.stderr


@in_c
def test_the_report_file_gets_the_crash(crash, tmp_path):
    report = tmp_path / "réports.jsonl"
    done = crash("job = Job(segfault)  # in <module>\nperform(job)", "--report", report, name='é "😀".py')
    record = json.loads(report.read_text())
    ((frame,),) = record["origins"]
    assert '  File "{filename}", line {lineno}, in {name}\n'.format(**frame) == done.frames[0]
    assert done.frames[0] in done.stderr
    assert (record["signal"], record["label"], record["certain"]) == ("SIGSEGV", "Job", True)
    assert record["pid"] > 0 and record["time"] > 1e9
    assert report.stat().st_mode & 0o077 == 0


@in_c
@pytest.mark.parametrize("reader", ["os.close(reader)", "fill(writer)"], ids=["gone", "stuck"])
def test_a_pipe_does_not_change_how_the_process_dies(crash, reader):
    body = f"""
        def fill(writer):
            os.set_blocking(writer, False)
            with contextlib.suppress(BlockingIOError):
                while True:
                    os.write(writer, bytes(1024))
            os.set_blocking(writer, True)
        import contextlib
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        reader, writer = os.pipe()
        os.dup2(writer, 2)
        {reader}
        perform(Job(segfault))
    """
    assert crash(body, "--report", "/dev/stderr").returncode == -signal.SIGSEGV


@in_c
@pytest.mark.parametrize("start", ["perform(job)", "threading.Thread(target=perform, args=[job]).start()"])
def test_a_stack_overflow(crash, start):
    done = crash(f"""
        threading.stack_size(1 << 20)
        job = Job(faulthandler._stack_overflow)  # in <module>
        {start}
    """)
    assert done.returncode == -signal.SIGSEGV
    assert HEADING + done.frames[0] in done.stderr


@in_c
def test_the_thread_that_faulted_is_reported(crash):
    done = crash("""
        started = threading.Barrier(2)
        idle = Job(lambda: (started.wait(), time.sleep(60)))
        guilty = Job(lambda: (started.wait(), segfault()))  # in <module>
        threading.Thread(target=perform, args=[guilty]).start()
        perform(idle)
    """)
    assert done.stderr.endswith(HEADING + done.frames[0] + "\n")


@in_c
def test_a_crash_outside_any_op_prints_nothing(crash):
    done = crash("perform(Job(int))\nsegfault()")
    assert (done.returncode, done.stderr) == (-signal.SIGSEGV, "")


@in_c
@pytest.mark.parametrize(
    "order", ["faulthandler.enable(); trace.start()", "trace.start(); faulthandler.enable()"]
)
def test_faulthandler_still_gets_the_signal(crash, order):
    done = crash(f"trace = tracer.trace()\n{order}\nperform(Job(segfault))  # in <module>", python=())
    assert done.returncode == -signal.SIGSEGV
    assert HEADING + done.frames[0] in done.stderr
    assert "Extension modules:" in done.stderr  # which only faulthandler writes


@in_c
def test_a_handler_that_leads_back_to_ours_does_not_loop(crash):
    body = """
        with tracer.trace():
            faulthandler.enable()
        with tracer.trace():
            perform(Job(segfault))
    """
    done = crash(body, python=())
    assert done.returncode == -signal.SIGSEGV
    assert done.stderr.count(HEADING) == 1


@in_c
def test_the_programs_earlier_handler_runs(crash):
    body = """
        signal.signal(signal.SIGFPE, lambda *_: print("handled"))
        with tracer.trace():
            signal.raise_signal(signal.SIGFPE)
    """
    done = crash(body, python=())
    assert (done.returncode, done.stdout, done.stderr) == (0, "handled\n", "")


@in_c
def test_a_signal_that_the_program_survives_does_not_hide_a_later_crash(crash):
    body = """
        signal.signal(signal.SIGFPE, lambda *_: None)
        with tracer.trace():
            perform(Job(lambda: signal.raise_signal(signal.SIGFPE)))
            perform(Job(segfault))  # in <module>
    """
    done = crash(body, python=())
    assert done.returncode == -signal.SIGSEGV
    assert done.stderr.endswith(f"SIGSEGV.\n{HEADING}{done.frames[0]}\n")


def test_the_handler_is_removed_unless_the_program_replaced_it(crash):
    body = """
        before = handler_of(signal.SIGSEGV)
        with tracer.trace(signals=False):
            assert handler_of(signal.SIGSEGV) == before
        with tracer.trace():
            assert handler_of(signal.SIGSEGV) != before
        assert handler_of(signal.SIGSEGV) == before
        with tracer.trace():
            signal.signal(signal.SIGFPE, lambda *_: print("handled"))
        signal.raise_signal(signal.SIGFPE)
    """
    done = crash(body, python=())
    assert (done.returncode, done.stdout, done.stderr) == (0, "handled\n", "")


def test_no_signals(crash):
    done = crash("perform(Job(segfault))", "--no-signals")
    assert (done.returncode, done.stderr) == (-signal.SIGSEGV, "")


def test_the_twin_falls_back_to_faulthandler(crash, monkeypatch):
    monkeypatch.setenv("TRACER_CORE", "python")
    done = crash("perform(Job(segfault))")
    assert done.returncode == -signal.SIGSEGV
    assert "Fatal Python error: Segmentation fault" in done.stderr and " in perform\n" in done.stderr


@in_c
def test_a_fetcher_changes_the_crash_report_too(crash):
    body = """
        with tracer.trace(stack_fetcher=lambda: [("jobs.yaml", 7, "nightly")]):
            perform(Job(segfault))
    """
    assert HEADING + '  File "jobs.yaml", line 7, in nightly\n\n' in crash(body, python=()).stderr


@in_c
@pytest.mark.parametrize("inline", [True, False])
@pytest.mark.parametrize("expression", ["samples.sum()", "(samples * 2 + 1).max()"])
def test_a_mapped_file_shrinks_under_the_executor(crash, tmp_path, inline, expression):
    done = crash(f"""
        import numpy as np
        import executor
        @executor.function
        def total(samples):
            return {expression}  # in total
        path = {str(tmp_path / "samples")!r}
        np.ones(1 << 18).tofile(path)
        mapped = np.asarray(np.memmap(path, dtype=float, mode="r"))
        fine = total(executor.asarray(np.ones(3)))
        broken = total(executor.placeholder("samples"))  # in <module>
        os.truncate(path, 0)
        executor.run(fine + broken, {{"samples": mapped}}, inline={inline})
    """)
    label = "sum" if "sum" in expression else "multiply"
    assert done.returncode == -signal.SIGBUS
    assert done.stderr.endswith(HEADING.replace("Job", label) + done.frames[1] + done.frames[0] + "\n")
