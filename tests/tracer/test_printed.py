"""By default the note is wherever the traceback is printed, and never on the exception."""

import asyncio
import logging
import multiprocessing
import textwrap
import traceback
import weakref

import pytest

import tracer
from tests.support import Node, caught, evaluate, fail, note_of, run_python, warns_once, write_source

PRELUDE = """
import atexit, sys, tracer

@tracer.builds
class Job:
    def __init__(self): pass

@tracer.runs("job")
def perform(job):
    errors.append(KeyError("tea"))
    raise errors[-1]

def work():
    job = Job()
    perform(job)

def in_a_group():
    try:
        work()
    except KeyError as error:
        raise RuntimeError from ExceptionGroup("", [error])

errors = []
atexit.register(lambda: print("untouched:", [vars(error) for error in errors] == [{}]))
"""
HANDLING = "try:\n    work()\nexcept KeyError as error:\n    "
WAYS = {
    "uncaught": (None, "work()"),
    "uncaught cause and member": (None, "in_a_group()"),
    "thread": (None, "import threading; threading.Thread(target=work).start()"),
    "own excepthook": (None, "import traceback; sys.excepthook = traceback.print_exception; work()"),
    "a hook that calls the one before it": (
        None,
        "earlier = sys.excepthook; sys.excepthook = lambda *info: earlier(*info); work()",
    ),
    "a thread's hook that calls the one before it": (
        None,
        """
        import threading
        earlier = threading.excepthook
        threading.excepthook = lambda info: earlier(info)
        threading.Thread(target=work).start()
        """,
    ),
    "a console": (None, "import code; code.InteractiveConsole(globals()).push('work()')"),
    "Django's error mail and debug page": (
        "django",
        "from django.conf import settings; settings.configure(USE_I18N=False)\n"
        "from django.views.debug import ExceptionReporter\n"
        + HANDLING
        + "print(ExceptionReporter(None, *sys.exc_info()).get_traceback_text())",
    ),
    "logging": (None, "import logging\n" + HANDLING + "logging.exception('failed')"),
    "traceback": (None, HANDLING + "import traceback; traceback.print_exc()"),
    "asyncio's handler, from the garbage collector": (
        None,
        """
        import asyncio, gc
        async def job():
            cycle = asyncio.current_task()
            try:
                work()
            finally:
                sys.modules[__name__].errors = [KeyError()]
        async def main():
            asyncio.create_task(job())
            await asyncio.sleep(0.01)
            gc.collect()
        asyncio.run(main())
        """,
    ),
    "rich": ("rich", "import rich.traceback; rich.traceback.install(width=200); work()"),
    "loguru": ("loguru", "from loguru import logger\n" + HANDLING + "logger.exception('failed')"),
    "structlog": (
        "structlog",
        "import structlog\n" + HANDLING + "structlog.get_logger().exception('failed')",
    ),
    "structlog as data": (
        "structlog",
        "import structlog\n"
        + HANDLING
        + "print(structlog.processors.dict_tracebacks(None, '', {'exc_info': error}))",
    ),
    "IPython": (
        "IPython",
        "from IPython import InteractiveShell; InteractiveShell(user_ns={'work': work}).run_cell('work()')",
    ),
}


@pytest.mark.parametrize("way", list(WAYS)[:7])
def test_the_note_is_printed_once_without_the_launcher(tmp_path, way):
    source = PRELUDE + "tracer.trace().start()\n" + textwrap.dedent(WAYS[way][1])
    done = run_python(write_source(tmp_path / "main.py", source))
    assert done.stderr.count("The failing operation, Job, was built here:") == 1, done.stderr
    assert done.stdout == "untouched: True\n"


@pytest.mark.parametrize(
    "hook",
    [
        "earlier",
        "chained(chained(earlier))",
        "functools.partial(lambda inner, *info: inner(*info), earlier)",
        "type('Hook', (), {'__call__': lambda _, *info: earlier(*info)})()",
    ],
)
@pytest.mark.parametrize("launcher", [[], ["-m", "tracer", "run"]])
def test_an_uncaught_error_leaves_files_to_be_flushed_and_calls_unwatched(tmp_path, hook, launcher):
    source = f"""
        import atexit, functools, sys, tracer
        from concurrent.futures import ThreadPoolExecutor
        def chained(inner):
            return lambda *info: inner(*info)
        def main():
            log = open(sys.argv[1], "w")
            log.write("kept")
            with ThreadPoolExecutor() as pool:
                job = pool.submit(int, "text")
            job.result()
        earlier = sys.excepthook
        sys.excepthook = {hook}
        tracer.trace().start()
        atexit.register(lambda: print(sys.monitoring.get_events(4) & sys.monitoring.events.CALL))
        main()
    """
    done = run_python(*launcher, write_source(tmp_path / "main.py", source), tmp_path / "log")
    assert done.stderr.count("was built here:") == 1
    assert (done.stdout, (tmp_path / "log").read_text()) == ("0\n", "kept")


def test_a_threads_hook_that_exits_leaves_files_to_be_flushed_and_calls_unwatched(tmp_path):
    source = """
        import sys, threading
        def work():
            raise KeyError
        log = open(sys.argv[1], "w")
        log.write("kept")
        threading.excepthook = lambda info: sys.exit()
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        print(sys.monitoring.get_events(4) & sys.monitoring.events.CALL)
    """
    done = run_python("-m", "tracer", "run", write_source(tmp_path / "main.py", source), tmp_path / "log")
    assert (done.stdout, (tmp_path / "log").read_text()) == ("0\n", "kept")


def test_a_hook_that_poses_as_the_default_one_runs_once_and_sees_no_note(tmp_path):
    source = """
        def hook(*info, earlier=sys.excepthook):
            print(vars(info[1]))
            earlier(*info)
            sys.exit(5)
        sys.excepthook = sys.__excepthook__ = hook
        tracer.trace().start()
        work()
    """
    done = run_python(write_source(tmp_path / "main.py", PRELUDE + textwrap.dedent(source)))
    assert (done.returncode, done.stdout) == (5, "{}\nuntouched: True\n")
    assert done.stderr.count("was built here:") == 1


def test_a_summary_that_is_dropped_halfway_is_freed(traced):
    for _ in range(3):  # the frame of a later `format` may get the address of an earlier one
        error = caught(evaluate, Node(fail))
        summary = traceback.TracebackException.from_exception(error)
        next(summary.format())
        reference = weakref.ref(summary)
        del summary
        assert reference() is None
        assert "".join(traceback.format_exception(error)).count("was built here:") == 1


def test_a_note_does_not_repeat_the_compilers_warning_on_its_line(tmp_path):
    source = r"""
        import re
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor() as pool:
            job = pool.submit(re.match, "\d", None)
        job.result()
    """
    stderr = run_python("-m", "tracer", "run", write_source(tmp_path / "main.py", source)).stderr
    assert (stderr.count("SyntaxWarning"), stderr.count("was built here:")) == (1, 1)


def test_a_hook_that_prints_no_traceback_sees_no_note(tmp_path):
    source = PRELUDE + "sys.excepthook = lambda kind, error, _: print(error, vars(error)); work()"
    done = run_python("-m", "tracer", "run", write_source(tmp_path / "main.py", source))
    assert (done.stdout, done.stderr) == ("'tea' {}\nuntouched: True\n", "")


def test_an_op_that_fails_while_nothing_is_traced_has_its_note_printed(tmp_path):
    source = """
        import executor, tracer
        with tracer.trace():
            total = executor.asarray([1, 2]) + executor.asarray([1, 2, 3])
        total.compute()
    """
    stderr = run_python(write_source(tmp_path / "main.py", source)).stderr
    assert stderr.count("was built here:") == 1 and "RuntimeError" not in stderr


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
@pytest.mark.parametrize(
    "job",
    ["ProcessPoolExecutor(1, context).submit(work).result()", "pool = context.Pool(1); pool.apply(work)"],
)
def test_a_note_comes_back_from_a_pool_of_processes(tmp_path, method, job):
    source = f"""
        if __name__ == "__main__":
            import multiprocessing
            from concurrent.futures import ProcessPoolExecutor
            context = multiprocessing.get_context({method!r})
            {job}
    """
    script = write_source(tmp_path / "main.py", PRELUDE + textwrap.dedent(source))
    stderr = run_python("-m", "tracer", "run", "--subprocesses", script).stderr
    assert stderr.count("The failing operation, Job, was built here:") == 1, stderr


@pytest.mark.parametrize("way", WAYS)
def test_the_note_is_printed_once(tmp_path, way):
    needed, source = WAYS[way]
    if needed:
        pytest.importorskip(needed)
    script = write_source(tmp_path / "main.py", PRELUDE + textwrap.dedent(source))
    done = run_python("-m", "tracer", "run", script, IPYTHONDIR=str(tmp_path))
    output = done.stdout + done.stderr
    assert output.count("The failing operation, Job, was built here:") == 1, output
    assert "untouched: True" in output
    assert "TracerWarning" not in output


def test_pytest_prints_it_and_does_not_match_against_it(tmp_path):
    tests = """
        import pytest
        def test_match():
            with pytest.raises(KeyError, match="^'tea'$"):
                work()
        def test_fails():
            work()
    """
    write_source(tmp_path / "test_it.py", PRELUDE + textwrap.dedent(tests))
    done = run_python("-m", "tracer", "run", "-m", "pytest", "-q", cwd=tmp_path)
    assert "1 failed, 1 passed" in done.stdout
    assert "was built here:" in done.stdout


def test_an_error_that_leaves_the_trace_is_printed_with_its_note(tmp_path):
    script = write_source(tmp_path / "main.py", PRELUDE + "with tracer.trace(notes='printed'):\n    work()")
    assert run_python(script).stderr.count("was built here:") == 1


def test_the_tool_id_is_freed_once_no_exception_waits_to_be_printed():
    program = """
import gc, sys, tracer
def tools():
    return [sys.monitoring.get_tool(number) for number in range(6)].count("op-tracer")
error = ValueError()
with tracer.trace(notes="printed"):
    tracer.attach(error, tracer.capture(), label="op")
print(tools())
del error
with tracer.trace():
    pass
print(tools())
"""
    assert run_python("-c", program).stdout.split() == ["1", "0"]


def test_the_message_alone_has_no_note():
    with tracer.trace(notes="printed"):
        error = caught(evaluate, Node(fail))
        summary = traceback.TracebackException.from_exception(error)
        assert "was built here:" in "".join(summary.format())
        for lines in (
            traceback.format_exception_only(error),
            summary.format_exception_only(),
            traceback.format_exception(ValueError, error, None),
            traceback.format_exception(error, limit=0),
        ):
            assert list(lines) == ["ValueError: failed\n"]


def test_without_notes_nothing_is_printed():
    with tracer.trace(notes=False):
        assert "built here" not in "".join(traceback.format_exception(caught(evaluate, Node(fail))))


def test_a_failure_that_nobody_prints_reads_and_imports_nothing(tmp_path):
    source = """
        with tracer.trace(notes="printed"):
            seen = []
            watched = "open", "import", "compile"
            sys.addaudithook(lambda event, args: event in watched and seen.append(args[0]))
            try:
                work()
            except KeyError:
                print([each for each in seen if ".dist-info" not in each])
    """
    script = write_source(tmp_path / "main.py", PRELUDE + textwrap.dedent(source))
    assert run_python(script).stdout.startswith("[]\n")


def test_a_printer_that_fails_gives_the_note_back():
    rich = pytest.importorskip("rich.traceback")
    with tracer.trace(notes="printed"):
        error = caught(evaluate, Node(fail))
        assert isinstance(caught(rich.Traceback.extract, None, error, None), AttributeError)
    assert vars(error) == {}


def test_a_diagnosis_waits_until_its_note_is_wanted():
    calls = []

    def diagnose():
        calls.append(None)
        return tracer.Blame(origin, label="the step", details={"column": "a"})

    with tracer.trace():
        error, origin = caught(fail), tracer.capture()
        tracer.attach(error, diagnose, label="a query")
        traceback.format_exception_only(error)
    assert calls == []
    assert "the step, was built here:" in note_of(error)
    assert (tracer.explain(error).details, len(calls)) == ({"column": "a"}, 1)


def test_a_diagnosis_may_find_nothing_or_break():
    errors = caught(fail), caught(fail)
    tracer.attach(errors[0], lambda: None, label="a query")
    tracer.attach(errors[1], lambda: 1 / 0, label="a query")
    with warns_once("the diagnosis of a query raised ZeroDivisionError"):
        assert [tracer.explain(error) for error in errors] == [None, None]
    assert all(traceback.format_exception(error)[-1] == "ValueError: failed\n" for error in errors)


def test_a_jobs_note_is_left_out_if_the_traceback_has_all_its_calls(tmp_path):
    source = """
        import asyncio, sys, tracer
        async def main():
            await asyncio.to_thread(int, "x")
        try:
            asyncio.run(main())
        finally:
            print(tracer.explain(sys.exception()).label)
    """
    done = run_python("-m", "tracer", "run", write_source(tmp_path / "main.py", source))
    assert "pool job" in done.stdout and "The failing operation" not in done.stderr


def test_one_traceback_shows_a_note_once(traced):
    node = Node(fail)
    text = "".join(traceback.format_exception(ExceptionGroup("", [caught(evaluate, node) for _ in range(3)])))
    assert (text.count("was built here:"), text.count("as shown for another exception.")) == (1, 2)


def test_a_note_that_is_in_the_text_of_a_remote_traceback_is_not_repeated(traced):
    error = caught(evaluate, Node(fail))
    error.__cause__ = Exception("".join(traceback.format_exception(error)))
    assert "".join(traceback.format_exception(error)).count("was built here:") == 1


def test_a_worker_shows_its_own_start_once_to_each_handler(traced, caplog):
    async def consume():
        for _ in range(5):
            try:
                fail()
            except ValueError:
                for _ in range(2):
                    logging.exception("failed")

    async def main():
        await asyncio.create_task(consume())

    asyncio.run(main())
    assert (caplog.text.count("was built here:"), caplog.text.count("as before.")) == (2, 8)


def test_a_mistyped_mode_is_refused():
    with pytest.raises(ValueError, match="printed"):
        tracer.trace(notes="print")


def test_the_launcher_prints_an_exception_that_refuses_attributes(tmp_path):
    source = """
        import dataclasses
        @dataclasses.dataclass(frozen=True)
        class Refused(Exception):
            code: int
        raise Refused(1)
    """
    script = write_source(tmp_path / "main.py", source)
    assert run_python("-m", "tracer", "run", script).stderr == run_python(script).stderr


def test_an_error_that_is_printed_as_globals_are_freed_has_its_note(tmp_path):
    source = """
        import linecache, sys, traceback
        from concurrent.futures import ThreadPoolExecutor
        class Reporter:
            def __del__(self):
                traceback.print_exception(self.job.exception())
        reporter = Reporter()
        with ThreadPoolExecutor() as pool:
            reporter.job = pool.submit(int, "text")
        # On 3.13.0 `traceback` itself could not read a file by then.
        linecache.getlines(sys.modules[ThreadPoolExecutor.__module__].__file__)
    """
    done = run_python("-m", "tracer", "run", write_source(tmp_path / "main.py", source))
    assert done.stderr.count("was built here:") == 1, done.stderr


_LOGS = {
    "a file": "logging.FileHandler('log', encoding='cp1252')",
    "a file that is not open yet": "logging.FileHandler('log', encoding='cp1252', delay=True)",
    "a stream": "logging.StreamHandler(open('log', 'w', encoding='cp1252'))",
}
_ENTRIES = {
    "a logged error": "await asyncio.wait([task]); logging.error('failed', exc_info=task.exception())",
    "a lost task": "await asyncio.wait([task]); del task",
    "a warning": "task.cancel(); logging.captureWarnings(True); await asyncio.to_thread(leak, '✅ café')",
}


@pytest.mark.parametrize("handler", _LOGS.values(), ids=_LOGS)
@pytest.mark.parametrize("entry", _ENTRIES.values(), ids=_ENTRIES)
def test_a_log_that_cannot_encode_the_source_keeps_its_entry(tmp_path, handler, entry):
    source = f"""
        import asyncio, io, logging
        logging.basicConfig(handlers=[logging.StreamHandler(io.StringIO()), {handler}])
        async def send(text):
            raise ConnectionError
        def leak(text):
            file = open('leaked', 'w')
            del file
        async def main():
            task = asyncio.create_task(send('✅ café'))
            {entry}
        asyncio.run(main())
    """
    script = write_source(tmp_path / "main.py", source)
    done = run_python("-W", "default::ResourceWarning", "-m", "tracer", "run", script, cwd=tmp_path)
    assert done.stderr == ""
    assert r"'\u2705 café'" in (tmp_path / "log").read_text(encoding="cp1252")


@pytest.mark.parametrize(("encoding", "quoted"), [("utf-8", "✅ café"), ("ascii", r"\u2705 caf\xe9")])
def test_a_printed_note_escapes_only_what_its_file_cannot_encode(tmp_path, traced, encoding, quoted):
    node = Node(fail)  # ✅ café
    with open(tmp_path / "log", "w", encoding=encoding) as log:
        traceback.print_exception(caught(evaluate, node), file=log)
    assert f"# {quoted}" in (tmp_path / "log").read_text(encoding=encoding)
