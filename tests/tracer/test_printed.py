"""notes="printed": the note is wherever the traceback is printed, and never on the exception."""

import textwrap
import traceback

import pytest

import tracer
from tests.support import Node, caught, evaluate, fail, run_python, write_source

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


@pytest.mark.parametrize("way", WAYS)
def test_the_note_is_printed_once(tmp_path, way):
    needed, source = WAYS[way]
    if needed:
        pytest.importorskip(needed)
    script = write_source(tmp_path / "main.py", PRELUDE + textwrap.dedent(source))
    done = run_python("-m", "tracer", "run", "--notes", "printed", script, IPYTHONDIR=str(tmp_path))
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
    done = run_python("-m", "tracer", "run", "--notes=printed", "-m", "pytest", "-q", cwd=tmp_path)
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
        assert traceback.format_exception_only(error) == ["ValueError: failed\n"]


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


def test_a_mistyped_mode_is_refused():
    with pytest.raises(ValueError, match="printed"):
        tracer.trace(notes="print")
