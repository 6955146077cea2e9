"""The limit on the report file, and `python -m tracer report`."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import tracer
from tests.support import ROOT, run_python, warns_once, write_source
from tracer import _clock
from tracer._outputs import pipes, report_file
from tracer._render import note as note_text
from tracer._start import summary
from tracer._start.flags import UsageError
from tracer._start.summary import summarise

RELEASED = ROOT / "tests/release/d5bcf70/reports.jsonl"
PROGRAM = """
import os, signal, sys, tracer

def fail(times):
    for _ in range(times):
        tracer.attach(ValueError(), origin, label="load")

origin = tracer.capture()
"""
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and /dev/stdout")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "größe of reports.jsonl"


def fail(times=1, line=1, kind=ValueError, label="load"):
    for _ in range(times):
        origin = tracer.Origin.from_frames([("jobs.py", line, "main", "load()")])
        tracer.attach(kind(), origin, label=label)


def records(path):
    return list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))


def counts(path):
    """Of lines, and of the failures that they stand for."""
    return len(records(path)), sum(1 + record.get("left_out", 0) for record in records(path))


def run(path, source):
    script = write_source(path.with_name("main.py"), PROGRAM + source)
    return run_python("-m", "tracer", "run", "--report", path, script)


def report(*paths, **environment):
    return run_python("-m", "tracer", "report", *paths, **environment)


def line(time=0, lineno=1, **changed):
    frame = {"filename": "jobs.py", "lineno": lineno, "name": "main"}
    record = {"time": time, "pid": 1, "exception": "ValueError", "label": "load", "certain": True}
    return json.dumps(record | {"origins": [[frame]], "note": f"\nline {lineno} at {time}"} | changed) + "\n"


def test_an_origin_gets_ten_lines_and_the_last_counts_the_rest(path):
    seen = []
    with tracer.trace(report=path, on_report=lambda *given: seen.append(given)):
        fail(10)
        size = path.stat().st_size
        fail(990)
    *first, last = records(path)
    assert (len(first), last["left_out"], len(seen)) == (9, 990, 1000)
    assert last["time"] < last["last_time"]
    assert last.keys() - first[0].keys() == {"left_out", "last_time"}
    assert path.stat().st_size == size


def test_the_limit_is_for_each_origin_class_and_file_whatever_the_label(path):
    with tracer.trace(report=path):
        for number in range(50):
            fail(label=f"load({number})")
            fail(line=2)
            fail(kind=KeyError)
        with tracer.trace(report=path.with_name("other")):
            fail(3)
    assert (counts(path), counts(path.with_name("other"))) == ((30, 150), (3, 3))


def test_a_report_that_is_left_out_is_not_formatted(path, monkeypatch):
    formatted = []
    monkeypatch.setattr(note_text, "_format", lambda each: formatted.append(each.label) or "note")
    with tracer.trace(report=path, notes="printed"):
        for number in range(50):
            fail(label=str(number))
    assert formatted == list("0123456789")


def test_a_forgotten_origin_loses_no_count(path, monkeypatch):
    monkeypatch.setattr(report_file, "_shares", tracer.BoundedTable(4))
    with tracer.trace(report=path):
        for number in [*range(20), 0]:
            fail(15, line=number + 1)
    assert counts(path) == (210, 315)


def test_threads_lose_no_count(path):
    with tracer.trace(report=path), ThreadPoolExecutor(8) as pool:
        list(pool.map(fail, [200] * 8))
    assert counts(path) == (10, 1600)


@pytest.mark.parametrize("is_moved", [True, False])
def test_after_rotation_the_new_file_gets_the_origin_and_nothing_is_overwritten(path, is_moved):
    old = path.with_name("old")
    with tracer.trace(report=path):
        fail(25)
        if is_moved:
            path.rename(old)
        else:
            old.write_bytes(path.read_bytes())
            path.write_text(line() * 100)
        fail(40)
    assert counts(old) == (10, 25)
    assert counts(path) == ((1, 40) if is_moved else (101, 140))


@needs_posix
@pytest.mark.parametrize("end", ["", "os._exit(0)", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_no_count_is_lost_however_the_processes_end(path, end):
    source = f"""
fail(30)
for _ in range(4):
    if os.fork() == 0:
        fail(500)
        {end}
        sys.exit()
fail(500)
for _ in range(4):
    os.wait()
{end}
"""
    assert run(path, source).stderr == ""
    assert counts(path) == (50, 2530)
    assert report(path).stdout.startswith("2530 failures from 1 origin\n")


@needs_posix
def test_failures_in_a_signals_handler_are_counted(path):
    source = """
calls = []
def handler(*_):
    calls.append(fail(1))
    signal.setitimer(signal.ITIMER_REAL, 0.0003)
fail(10)
signal.signal(signal.SIGALRM, handler)
handler()
fail(3000)
signal.signal(signal.SIGALRM, signal.SIG_IGN)
print(len(calls))
"""
    calls = int(run(path, source).stdout)
    assert calls > 1
    assert counts(path) == (10, 3010 + calls)


@needs_posix
def test_a_pipe_gets_every_report(tmp_path):
    script = write_source(tmp_path / "main.py", PROGRAM + "fail(25)")
    done = run_python("-m", "tracer", "run", "--report", "/dev/stdout", script)
    assert (len(done.stdout.splitlines()), "left_out" in done.stdout, done.stderr) == (25, False, "")


@needs_posix
def test_a_new_file_is_its_owners_alone_and_an_old_one_keeps_its_mode(path):
    run(path, "os.umask(0); fail(1)")
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o660)
    run(path, "fail(1)")
    assert (path.stat().st_mode & 0o777, counts(path)) == (0o660, (2, 2))


@needs_posix
def test_a_named_pipe_without_a_reader_costs_one_warning(path):
    os.mkfifo(path)
    done = run(path, "fail(3); print('done')")
    assert (done.stdout, done.stderr.count("cannot write the report file")) == ("done\n", 1)


@needs_posix
def test_a_reader_that_is_stuck_is_waited_for_once_and_may_come_back(path, monkeypatch):
    pauses = []
    monkeypatch.setattr(pipes, "PATIENCE", 0.01)
    monkeypatch.setattr(pipes, "_is_stuck", False)
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader, tracer.trace(report=path):
        with warns_once("its reader does not keep up"):
            fail(label="x" * 2_000_000)
            monkeypatch.setattr(_clock, "sleep", pauses.append)
            fail(20)
        reader.read()
        fail(label="later")
        assert (json.loads(reader.read())["label"], pauses) == ("later", [])


@needs_posix
def test_a_slow_reader_gets_long_lines_whole(tmp_path):
    source = """
from tracer._outputs import pipes
pipes.PATIENCE = 600  # a busy machine can hold the reader up for longer than the default
for _ in range(3):
    tracer.attach(ValueError(), origin, label="x" * 300_000)
"""
    script = write_source(tmp_path / "main.py", PROGRAM + source)
    done = run_python("-m", "tracer", "run", "--report", "/dev/stdout", script)
    assert [len(json.loads(each)["label"]) for each in done.stdout.splitlines()] == [300_000] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="opens a pipe again through /dev/fd")
@pytest.mark.parametrize("handler", ["signal.SIG_DFL", "lambda *_: print('handled')"])
@pytest.mark.parametrize("descriptor", [2, 9], ids=["standard error", "another"])
def test_a_reader_that_has_gone_raises_no_sigpipe(tmp_path, handler, descriptor):
    source = f"""
signal.signal(signal.SIGPIPE, {handler})
reader, writer = os.pipe()
os.dup2(writer, {descriptor})
os.close(reader)
with tracer.trace(report="/dev/fd/{descriptor}"):
    fail(3)
print(signal.pthread_sigmask(signal.SIG_BLOCK, ()))
"""
    done = run_python(write_source(tmp_path / "main.py", PROGRAM + source))
    assert (done.returncode, done.stdout) == (0, "set()\n")


def test_counting_imports_nothing_and_calls_no_mock(path):
    source = """
from contextlib import ExitStack
from unittest import mock
fail(1)
modules = set(sys.modules)
names = "os.stat os.fstat os.open os.write os.getpid builtins.open io.open io.FileIO time.time"
with ExitStack() as stack:
    mocks = [stack.enter_context(mock.patch(name)) for name in names.split()]
    modules |= set(sys.modules)
    fail(29)
print([each for each in mocks if each.called], set(sys.modules) - modules)
"""
    assert run(path, source).stdout == "[] set()\n"
    assert counts(path) == (10, 30)


def test_each_origin_is_shown_once_most_frequent_first(path):
    path.write_text(line(5, lineno=2) + line(120, exception="KeyError", label="other") + line(7, lineno=2))
    path.with_name("old").write_text(line(60, left_out=40, last_time=86400))
    done = report(path, path.with_name("old"))
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        "44 failures from 2 origins",
        "",
        "42 failures: 41 ValueError, 1 KeyError",
        "first 1970-01-01 00:01:00 UTC, last 1970-01-02 00:00:00 UTC",
        "line 1 at 120",
        "",
        "2 failures: 2 ValueError",
        "first 1970-01-01 00:00:05 UTC, last 1970-01-01 00:00:07 UTC",
        "line 2 at 7",
    ]


def test_the_last_releases_file_is_read():
    shown = report(RELEASED).stdout
    assert shown.startswith("2 failures from 2 origins\n")
    assert all(record["note"] in shown for record in records(RELEASED))


@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"".join(b"\xef\xbb\xbf" + each for each in data.splitlines(keepends=True)),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n").rstrip(),
    ],
    ids=["BOM", "CRLF", "joined", "blank lines"],
)
def test_a_file_that_was_saved_again_reads_the_same(path, save, capsys):
    path.write_bytes(save(RELEASED.read_bytes()))
    summarise([str(RELEASED)])
    expected = capsys.readouterr()
    summarise([str(path)])
    assert capsys.readouterr() == expected


@needs_posix
def test_a_crash_is_shown(path):
    if tracer._capture.core.CORE_NAME != "c":
        pytest.skip("only the C core reports crashes")
    for origin in ("origin", "origin", "None"):
        done = run(path, f"with tracer.running({origin}, 'sum'): os.abort()")
        assert done.returncode == -signal.SIGABRT
    shown = report(path).stdout
    assert "2 failures: 2 SIGABRT" in shown
    assert re.search(r'sum, was built here:\nTraceback .*\n  File ".*main.py", line 7, in <module>\n', shown)
    assert shown.endswith("sum, has no recorded origin.\n")


def test_a_cut_line_costs_only_itself(path, capsys):
    for length in range(1, len(line()) - 1):
        path.write_text(line() + line()[:length] + line() + line()[:length])
        summarise([str(path)])
        shown, said = capsys.readouterr()
        assert shown.startswith("2 failures from 1 origin\n")
        assert said.endswith("in 2 lines, first in line 2\n")


def test_junk_is_skipped_and_counted(path):
    junk = [b"\xff\xfe\0", b"[]", b"{}", b"null", b'"text"', b"[" * 100_000, b"9" * 10_000]
    wrong = [{"time": 1e30}, {"time": float("nan")}, {"left_out": -1}, {"origins": [[3]]}, {"note": 3}]
    path.write_bytes(b"\n".join(junk) + "".join(["\n", *(line(**each) for each in wrong), line()]).encode())
    done = report(path)
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "1 failure from 1 origin")
    assert done.stderr.endswith("in 12 lines, first in line 1\n")


def test_no_value_of_any_key_breaks_the_command(path, capsys):
    choose = random.Random(0).choice
    values = [None, True, -1, 1e300, "", "\udc80", [], [[]], [[{}]], [[{"lineno": []}]], {}, {"a": 1}]
    keys = [*json.loads(line()), "signal", "left_out", "last_time"]
    lines = [line(**{choose(keys): choose(values) for _ in range(2)}) for _ in range(2000)]
    path.write_text("".join(lines) + line(lineno=99))
    summarise([str(path)])
    assert "line 99 at 0" in capsys.readouterr().out


def test_no_control_character_reaches_the_terminal(path):
    text = "é\x1b[2J\r\x9b\u202e\udc80\x07"
    path.write_text(line(exception=text + "\n", note=text) + line(lineno=2, note=None, label=text))
    shown = report(path, PYTHONIOENCODING="utf-8").stdout
    assert shown.count(r"é\x1b[2J\r\x9b\u202e\udc80\x07") == 3
    assert shown.replace("\n", "").isprintable()
    assert r"\xe9\x1b" in report(path, PYTHONIOENCODING="ascii").stdout


@pytest.mark.fresh_process
def test_a_large_file_is_not_held_in_memory(path, capsys):
    path.write_text(line(note="x" * 2000) * 2500)
    tracemalloc.start()
    try:
        summarise([str(path)])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert capsys.readouterr().out.startswith("2500 failures")
    assert peak < path.stat().st_size / 10


@pytest.mark.parametrize("length", [999, 1000, 1001, 1900, 2000, 5000])
def test_a_line_over_the_limit_costs_only_itself(path, capsys, monkeypatch, length):
    monkeypatch.setattr(summary, "LONGEST_LINE", 1000)
    path.write_text(line() + "\0" * length + line() + "\0" * length + "\n" + line())
    summarise([str(path)])
    shown, said = capsys.readouterr()
    assert shown.startswith("3 failures from 1 origin\n")
    assert "in 2 lines, first in line 2" in said and "over the limit" in said


def test_a_giant_line_is_not_held_in_memory(path, capsys):
    with path.open("wb") as file:
        file.seek(12 * summary.LONGEST_LINE)
        file.write(line().encode())
    tracemalloc.start()
    try:
        summarise([str(path)])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    shown, said = capsys.readouterr()
    assert shown.startswith("1 failure") and said.endswith("(1 line over the limit of 8 MiB)\n")
    assert peak < 6 * summary.LONGEST_LINE


@needs_posix
def test_a_line_without_an_end_is_refused(monkeypatch):
    monkeypatch.setattr(summary, "LONGEST_SKIP", 2 * summary.LONGEST_LINE)
    with pytest.raises(UsageError, match="a line is over the limit"):
        summarise(["/dev/zero"])


def test_an_empty_file_has_no_failures(path):
    path.touch()
    assert report(path).stdout == "0 failures from 0 origins\n"


@needs_posix
def test_a_reader_may_leave_early(path):
    path.write_text("".join(line(lineno=number, note="x" * 500) for number in range(1000)))
    command = [sys.executable, "-m", "tracer", "report", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=ROOT) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
