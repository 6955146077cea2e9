"""Who opened a resource that was never closed, and who closed one that is used again."""

import asyncio
import gc
import io
import logging
import multiprocessing.pool
import os
import random
import re
import socket
import sqlite3
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import pytest

import tracer
from tests.support import caught, lines_of, note_of, run_python, write_source
from tracer._capture.core import CORE_NAME, core
from tracer._compat import COLLECTOR_HAS_GENERATIONS, FINALISER_ERRORS_NAME_THEIR_OBJECT
from tracer._outputs.unclosed import opening_of
from tracer._probes.printers.warnings import text_on_recorded

needs_files = pytest.mark.skipif(not COLLECTOR_HAS_GENERATIONS, reason="files are known only by name here")
needs_sqlite = pytest.mark.skipif(sys.version_info < (3, 13), reason="sqlite3 does not warn yet")

IMPORTS = "import asyncio, gc, logging, os, pathlib, socket, sqlite3, subprocess, sys, warnings\n"
COMPILED = [
    pytest.param("file", "open(os.devnull, 'w')", marks=needs_files),
    pytest.param("file", "open(os.devnull, 'rb', buffering=0)", marks=needs_files),
    pytest.param("file", "pathlib.Path(os.devnull).open('rb')", marks=needs_files),
    pytest.param("file", "os.fdopen(os.open(os.devnull, os.O_RDONLY))", marks=needs_files),
    ("socket", "socket.socket()"),
    pytest.param("database connection", "sqlite3.connect(':memory:')", marks=needs_sqlite),
]


def run(tmp_path, program, *flags):
    script = write_source(tmp_path / "main.py", program)
    return run_python(*flags, "-m", "tracer", "run", script)


def shown(text):
    """Each heading, with the last source line below it."""
    blocks = re.findall(r"^(\S.*) here:\n(?:Traceback.*\n)?((?:  .*\n?)+)", text, re.MULTILINE)
    return [
        (heading, re.findall(r"  File .*\n +(.*)", block)[-1]) for heading, block in blocks if "File" in block
    ]


def place_of(error):
    ((heading, origin),) = tracer.explain(error).related.items()
    assert heading in note_of(error)
    ours = [frame.line for frame in origin.frames() if frame.filename == __file__]
    return heading, ours[-1]


@pytest.mark.parametrize("action", ["default", "error"])
@pytest.mark.parametrize(("kind", "call"), COMPILED)
def test_a_resource_that_is_dropped(tmp_path, kind, call, action):
    done = run(
        tmp_path,
        f"{IMPORTS}kept = {call}\nlost = {call}\ndel lost\ngc.collect()\nkept.close()",
        f"-W{action}",
    )
    assert shown(done.stderr) == [(f"The {kind} was opened", f"lost = {call}")]
    assert done.stderr.count("ResourceWarning: unclosed") == 1


@pytest.mark.parametrize("action", ["default", "error"])
@pytest.mark.parametrize(("kind", "call"), [("file", "open(os.devnull, 'w')"), *COMPILED[-2:]])
def test_a_resource_that_the_collector_finds(tmp_path, kind, call, action):
    done = run(tmp_path, f"{IMPORTS}a = [{call}]\na.append(a)\ndel a\ngc.collect()", f"-W{action}")
    is_found = COLLECTOR_HAS_GENERATIONS and (action == "default" or FINALISER_ERRORS_NAME_THEIR_OBJECT)
    heading = (
        "A file of that name was opened" if kind == "file" and not is_found else f"The {kind} was opened"
    )
    assert shown(done.stderr) == [(heading, f"a = [{call}]")]


@pytest.mark.skipif(FINALISER_ERRORS_NAME_THEIR_OBJECT, reason="every file is found on this version")
def test_a_file_that_is_known_only_by_name_gets_a_line_if_only_one_opened_it_that_way(tmp_path):
    program = """
        import gc, os, sys
        os.chdir(sys.path[0])
        def lose(file):
            box = [file]
            box.append(box)
            del box, file
            gc.collect()
        lose(open("it's", "w"))
        lose(open("it's"))
        lose(open("it's", "a+"))
        open("twice", "w").close()
        lose(open("twice", "w"))
        lose(open(os.open("twice", os.O_RDONLY)))
    """
    stderr = run(tmp_path, program, "-Werror").stderr
    assert stderr.count("ResourceWarning: unclosed file") == 5
    assert [line for _, line in shown(stderr)] == re.findall("lose.*it's.*", program)


@pytest.mark.parametrize("action", ["default", "error"])
def test_a_subprocess_that_is_still_running(tmp_path, action):
    start = "child = subprocess.Popen([sys.executable, '-c', 'import os; os.read(0, 1)'], stdin=read)"
    done = run(tmp_path, f"{IMPORTS}read, write = os.pipe()\n{start}\ndel child", f"-W{action}")
    assert shown(done.stderr) == [("The subprocess was started", start)]


def test_a_transport_and_its_stream(tmp_path):
    program = """
        import asyncio, gc, socket
        (first, peer), (second, other_peer) = socket.socketpair(), socket.socketpair()
        async def main():
            reader, writer = await asyncio.open_connection(sock=first)
            del reader, writer
            transport, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, sock=second)
        asyncio.run(main())
        gc.collect()
    """
    lines = dict(shown(run(tmp_path, program, "-Wdefault").stderr))
    assert lines["The stream was opened"].startswith("reader, writer =")
    assert lines["The transport was opened"].startswith("transport, _ =")


def test_an_aiohttp_session_is_explained_in_the_log_with_default_filters(tmp_path):
    pytest.importorskip("aiohttp")
    program = """
        import asyncio, aiohttp
        async def main():
            global kept, closed
            session = aiohttp.ClientSession()
            kept = aiohttp.ClientSession()
            async with aiohttp.ClientSession() as closed:
                pass
        asyncio.run(main())
    """
    assert shown(run(tmp_path, program).stderr) == [
        ("The session was opened", "session = aiohttp.ClientSession()"),
        ("The session was opened", "kept = aiohttp.ClientSession()"),
    ]


@pytest.mark.usefixtures("traced")
def test_anyios_memory_streams():
    anyio = pytest.importorskip("anyio")
    with warnings.catch_warnings(record=True, action="always") as seen:
        anyio.create_memory_object_stream()
    lines = [shown(text_on_recorded(each)) for each in seen]
    assert lines == [[("The stream was made", "anyio.create_memory_object_stream()")]] * 2


@pytest.mark.parametrize("setup", ["pass", "logging.basicConfig(); logging.captureWarnings(True)"])
def test_the_warnings_stay_as_they_are_and_a_line_is_shown_once(tmp_path, setup):
    program = f"{IMPORTS}{setup}\nwarnings.simplefilter('always')\nfor _ in range(3):\n    socket.socket()"
    traced = run(tmp_path, program).stderr
    plain = run_python(tmp_path / "main.py").stderr
    assert [line for line in traced.splitlines() if "Warning" in line] == re.findall(".*Warning.*", plain)
    assert shown(traced) == [("The socket was opened", "socket.socket()")]
    assert traced.count("main.py:5, as before.") == 2


def test_no_audit_hook_is_added_while_the_warning_is_ignored(tmp_path):
    program = """
        import socket, sys, warnings
        sys.addaudithook(lambda event, _: event == "sys.addaudithook" and print("added"))
        import tracer
        with tracer.trace():
            warnings.simplefilter("error", DeprecationWarning)
            socket.socket()
            print("ignored")
            warnings.filterwarnings("default", category=ResourceWarning)
    """
    assert run_python(write_source(tmp_path / "main.py", program)).stdout == "ignored\nadded\n"


@pytest.mark.parametrize("flags", [["--no-notes"], ["--adapters", "none"]])
def test_it_can_be_turned_off(tmp_path, flags):
    script = write_source(tmp_path / "main.py", "import socket\nsocket.socket()")
    for action in ("default", "error"):
        stderr = run_python(f"-W{action}", "-m", "tracer", "run", *flags, script).stderr
        assert "ResourceWarning" in stderr and "here:" not in stderr


def test_finalisers_that_run_as_the_interpreter_ends_print_what_they_did(tmp_path):
    program = """
        import sys
        class Broken:
            def __del__(self, id=id):
                raise ValueError(id(None) and "late")
        sys.late = Broken()
    """
    traced = run(tmp_path, program, "-Wdefault").stderr
    plain = run_python("-Wdefault", tmp_path / "main.py").stderr
    assert re.sub("0x[0-9a-f]+", "", traced) == re.sub("0x[0-9a-f]+", "", plain)


@pytest.mark.parametrize("action", ["default", "error"])
def test_resources_that_are_freed_as_the_interpreter_ends(tmp_path, action):
    program = """
        import gzip, io, os, socket, sqlite3, subprocess, sys, threading, warnings
        warnings.filterwarnings("ignore", "unclosed.*type=2")
        sys.stdout = io.TextIOWrapper(sys.stdout.detach())
        with open(os.devnull, "w") as closed:
            pass
        log = open(os.devnull, "w")
        link = socket.socket()
        database = sqlite3.connect(":memory:")
        child = subprocess.Popen([sys.executable, "-c", "import os; os.read(0, 1)"], stdin=os.pipe()[0])
        silenced = socket.socket(type=socket.SOCK_DGRAM)
        one = open(os.devnull, "rb")
        alike = open(os.devnull, "rb")
        never_freed = threading.Timer(60, id, [socket.socket()])
        never_freed.daemon = True
        never_freed.start()
    """
    traced = run(tmp_path, program, f"-W{action}").stderr
    expected = (
        ["link", "child"] + ["log"] * COLLECTOR_HAS_GENERATIONS + ["database"] * (sys.version_info >= (3, 13))
    )
    assert sorted(line.split()[0] for _, line in shown(traced)) == sorted(expected)
    plain = run_python(f"-W{action}", tmp_path / "main.py").stderr
    assert traced.count("ResourceWarning: ") == plain.count("ResourceWarning: ")


@pytest.mark.parametrize(
    ("conditions", "lines"),
    [
        ("message='overflow'", []),
        ("module='elsewhere'", []),
        ("message='unclosed.*type=2'", ["second = socket.socket(type=socket.SOCK_DGRAM)"]),
    ],
)
def test_nothing_is_said_at_exit_about_a_warning_that_stays_ignored(tmp_path, conditions, lines):
    program = f"""
        import socket, warnings
        warnings.filterwarnings("always", {conditions})
        first = socket.socket()
        second = socket.socket(type=socket.SOCK_DGRAM)
    """
    stderr = run(tmp_path, program).stderr
    assert [line for _, line in shown(stderr)] == lines
    assert stderr.count("ResourceWarning: unclosed") == len(lines)


@pytest.mark.parametrize("action", ["default", "error"])
def test_temporary_files_and_folders(tmp_path, action):
    program = "import tempfile\ntempfile.TemporaryDirectory()\ntempfile.SpooledTemporaryFile()"
    assert shown(run(tmp_path, program, f"-W{action}").stderr) == [
        ("The finaliser was registered", "tempfile.TemporaryDirectory()"),
        ("The file was opened", "tempfile.SpooledTemporaryFile()"),
    ]


def test_a_transport_that_outlives_its_loop_with_default_filters(tmp_path):
    program = """
        import asyncio, gc, sys
        async def main():
            await asyncio.create_subprocess_exec(sys.executable, "-c", "input()", stdin=-1, stderr=-1)
        asyncio.run(main())
        gc.collect()
    """
    stderr = run(tmp_path, program).stderr
    if "Event loop is closed" not in stderr:
        pytest.skip("this Python's transports close quietly")
    assert dict(shown(stderr))["The transport was opened"].startswith("await asyncio.create_subprocess_exec")


def test_the_filters_of_unittest_and_dev_mode_turn_it_on(tmp_path):
    program = """
        import socket, sys, unittest
        class Test(unittest.TestCase):
            def test(self):
                socket.socket()
        Test().test() if sys.flags.dev_mode else unittest.main()
    """
    for flags in [], ["-Xdev"]:
        assert shown(run(tmp_path, program, *flags).stderr) == [("The socket was opened", "socket.socket()")]


def test_a_class_of_ones_own(tmp_path):
    leases = """
        import warnings
        class Lease:
            def __init__(self, fails):
                self.fails, self.cycle = fails, self
            def __del__(self):
                if self.fails:
                    raise OSError("gone")
                warnings.warn("never released", ResourceWarning, source=self)
    """
    program = """
        import gc, leases, tracer
        probe = tracer.Place("The lease was taken here:").opened_at("leases:Lease.__init__")
        tracer.register(tracer.Adapter("leases", [probe], packages="leases"))
        leases.Lease(False)
        gc.collect()
        leases.Lease(True)
        gc.collect()
    """
    write_source(tmp_path / "leases.py", leases)
    lines = [line for _, line in shown(run(tmp_path, program, "-Wdefault").stderr)]
    assert lines == ["leases.Lease(False)", "leases.Lease(True)"]


@pytest.mark.parametrize("flags", [["-Wdefault"], ["-Werror"], ["-Wdefault", "-n1"]])
def test_pytests_report(tmp_path, flags):
    if "-n1" in flags:
        pytest.importorskip("xdist")
    tests = """
        import socket, tempfile
        def test_a_socket():
            lost = socket.socket()
            del lost
        def test_a_warning_without_a_source():
            folder = tempfile.TemporaryDirectory()
            del folder
    """
    write_source(tmp_path / "test_it.py", tests)
    plugins = ["-p", "_op_tracer_pytest", *(["-p", "xdist.plugin"] * ("-n1" in flags))]
    done = run_python(
        "-m", "pytest", *plugins, "--tracer", *flags, cwd=tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"
    )
    assert "lost = socket.socket()" in done.stdout.partition("The socket was opened here:")[2], done.stdout
    assert "folder = tempfile" in done.stdout.partition("The finaliser was registered here:")[2], done.stdout
    assert done.returncode == ("-Werror" in flags)


def test_ordinary_errors_and_warnings_gain_no_note(tmp_path):
    program = """
        import logging, os, socket, sqlite3, traceback, warnings
        class Broken:
            def __del__(self):
                raise ValueError("in a finaliser")
        def attempt(function, *arguments):
            try:
                function(*arguments)
            except Exception:
                traceback.print_exc()
        with open(os.devnull) as file, socket.socket() as link:
            attempt(file.write, "text")
            attempt(link.bind, None)
            warnings.warn("not about a leak", UserWarning, source=file)
            warnings.warn("about nothing", ResourceWarning)
        attempt(open, "no such file")
        Broken()
        logging.warning("%d", "text")
    """
    stderr = run(tmp_path, program, "-Wdefault").stderr
    assert stderr.count("Traceback") == 5
    assert "here:" not in stderr and "About" not in stderr


def test_nothing_is_recorded_after_the_trace_and_nothing_older_is_shown_in_the_next():
    with tracer.trace():
        socket.socket().close()
        assert core.openings
    with socket.socket() as link, open(os.devnull) as file:
        assert not core.openings
        with tracer.trace():
            assert opening_of(link) is opening_of(file) is None


@needs_files
@pytest.mark.usefixtures("traced")
def test_a_file_that_cannot_be_followed_gets_no_line_of_an_earlier_one():
    class Subclass(io.FileIO):
        pass

    for make in (lambda: io.FileIO(Path(os.devnull)), lambda: Subclass(os.devnull)):
        io.FileIO(os.devnull).close()
        with make() as file:
            assert opening_of(file) is None
    with tempfile.TemporaryFile() as file:
        assert lines_of(opening_of(file).origin)[-1].startswith("with tempfile")


def openers():
    """Each is on a line of its own, and those of a kind share their path."""
    sqlite = [
        lambda: sqlite3.connect(":memory:", check_same_thread=False),
        lambda: sqlite3.connect(":memory:", check_same_thread=False),
    ]
    files = [
        lambda: open(os.devnull),
        lambda: open(os.devnull),
        lambda: open(os.devnull, "rb"),
        lambda: open(os.devnull, "rb", buffering=0),
    ]
    sockets = [
        lambda: socket.socket(),
        lambda: socket.socket(),
    ]
    return sockets + files * COLLECTOR_HAS_GENERATIONS + sqlite * (sys.version_info >= (3, 13))


@contextmanager
def switching_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.usefixtures("traced")
def test_threads_and_tasks_that_open_close_and_leak_never_get_a_wrong_line(seed, monkeypatch):
    expected, leaks, answers = {}, [], []

    def judge(message):
        opening = opening_of(message.source)
        answers.append((opening and opening.origin.location()[1], expected[id(message.source)]))

    async def churn(chance):
        held = []
        for _ in range(60):
            opener = chance.choice(openers())
            held.append([opener()])
            file = held[-1][0]
            # The collector may finalise any layer of a file first.
            while file is not None:
                expected[id(file)] = opener.__code__.co_firstlineno
                file = getattr(file, "buffer", None) or getattr(file, "raw", None)
            await asyncio.sleep(0)
            while held and chance.random() < 0.5:
                box, fate = held.pop(chance.randrange(len(held))), chance.choice(["close", "drop", "cycle"])
                box[0].close() if fate == "close" else leaks.append(fate)
                box += [box] * (fate == "cycle")
                del box
        for box in held:
            box[0].close()

    async def tasks(number):
        await asyncio.gather(*[churn(random.Random(f"{seed} {number} {task}")) for task in range(3)])

    with warnings.catch_warnings(action="always"), switching_often():
        monkeypatch.setattr(warnings, "_showwarnmsg", judge)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda number: asyncio.run(tasks(number)), range(4)))
        gc.collect()
    assert len(answers) == len(leaks) > 300
    assert [(line, right) for line, right in answers if line not in (right, None)] == []
    missing = {right for line, right in answers if line is None}
    # The Python core gives up on files that two threads open at once, and timing decides how often that is.
    files = {each.__code__.co_firstlineno for each in openers() if "open" in each.__code__.co_names}
    assert missing <= (set() if CORE_NAME == "c" else files)
    assert {line for line, _ in answers} >= files


CHURN = """
import gc, os, socket, tracemalloc
from tracer._capture.core import core

def churn(count):
    for _ in range(count):
        with open(os.devnull), socket.socket():
            pass
    gc.collect()
    return tracemalloc.get_traced_memory()[0]

tracemalloc.start()
print(churn(100), *[churn({count} // 3) for _ in range(3)], len(core.openings))
"""


def test_memory_stays_flat(tmp_path):
    """TRACER_TEST_OPENS=1000000 makes it a long run.

    It has a process of its own, since tracemalloc would also count the threads that other tests leave.
    """
    count = int(os.environ.get("TRACER_TEST_OPENS", 6000 if CORE_NAME == "c" else 900))
    done = run(tmp_path, CHURN.format(count=count), "-Wdefault")
    *totals, recorded = map(int, done.stdout.split())
    assert recorded > 0
    # A leak grows in every round. The table grows only while the allocator hands out new addresses.
    assert min(late - early for early, late in pairwise(totals)) < 8000, totals


def test_the_table_is_bounded_and_keeps_the_newest():
    probe = tracer.Place("It was made here:").opened_at(f"{__name__}:Plain.__init__")
    with tracer.trace(adapters=[tracer.Adapter("plain", [probe])]):
        held = [Plain() for _ in range(20_000)]
        assert len(core.openings) <= 16_384
        assert opening_of(held[0]) is None
        assert opening_of(held[-1]).heading == "It was made here:"
    assert not core.openings


class Plain:
    def __init__(self):
        pass


@pytest.mark.usefixtures("traced")
@pytest.mark.parametrize("kind", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_a_pool_that_was_shut_down(kind):
    pool = kind(1)
    pool.shutdown()  # first
    pool.shutdown()
    for error in (caught(pool.submit, int), caught(pool.map, int, "1")):
        assert place_of(error) == ("The pool was shut down here:", "pool.shutdown()  # first")


@pytest.mark.usefixtures("traced")
def test_a_multiprocessing_pool_that_was_closed():
    with multiprocessing.pool.ThreadPool(1) as pool:
        pool.close()
    assert place_of(caught(pool.map, int, "1")) == ("The pool was closed here:", "pool.close()")


@pytest.mark.usefixtures("traced")
def test_a_closed_event_loop():
    async def leak():
        return asyncio.get_running_loop()

    loop = asyncio.run(leak())
    loop.close()
    assert place_of(caught(loop.call_soon, int)) == (
        "The event loop was closed here:",
        "loop = asyncio.run(leak())",
    )


def test_a_closed_event_loop_in_a_finaliser(tmp_path):
    program = """
        import asyncio
        class Client:
            def __del__(self):
                loop.call_soon(int)
        loop = asyncio.new_event_loop()
        loop.close()
        Client()
    """
    assert shown(run(tmp_path, program).stderr) == [("The event loop was closed", "loop.close()")]


@pytest.mark.usefixtures("traced")
def test_closed_httpx_clients():
    httpx = pytest.importorskip("httpx")
    transport = httpx.MockTransport(lambda _: httpx.Response(200))

    async def main():
        client = httpx.AsyncClient(transport=transport, trust_env=False)
        await client.aclose()
        await client.get("http://127.0.0.1/")

    with httpx.Client(transport=transport, trust_env=False) as client:
        assert tracer.explain(caught(client.__enter__)) is None
    client.close()
    assert place_of(caught(client.get, "http://127.0.0.1/"))[1].startswith("with httpx.Client")
    assert place_of(caught(asyncio.run, main())) == ("The client was closed here:", "await client.aclose()")


@pytest.mark.usefixtures("traced")
def test_an_httpx_client_that_is_closed_during_a_request():
    httpx = pytest.importorskip("httpx")

    def fail_with(error, closes):
        def respond(request):
            if closes:
                client.close()
            raise error

        client = httpx.Client(transport=httpx.MockTransport(respond), trust_env=False)
        return caught(client.get, "http://127.0.0.1/")

    assert tracer.explain(fail_with(RuntimeError("unrelated"), closes=True)) is None
    assert tracer.explain(fail_with(httpx.ReadError("lost"), closes=False)) is None
    error = fail_with(httpx.ReadError("lost"), closes=True)
    assert place_of(error) == ("The client was closed here:", "client.close()")
    assert "a request that was under way as its client was closed" in note_of(error)


@pytest.mark.usefixtures("traced")
def test_an_aiohttp_session_that_is_closed_during_a_request():
    aiohttp = pytest.importorskip("aiohttp")

    async def main(error):
        async def close(*_):
            await session.close()
            raise error

        config = aiohttp.TraceConfig()
        config.on_request_start.append(close)  # so nothing is sent
        session = aiohttp.ClientSession(trace_configs=[config])
        await session.get(f"http://127.0.0.1:{server.getsockname()[1]}/")

    with socket.create_server(("127.0.0.1", 0)) as server:
        assert tracer.explain(caught(asyncio.run, main(RuntimeError("unrelated")))) is None
        error = caught(asyncio.run, main(aiohttp.ServerDisconnectedError()))
    assert place_of(error) == ("The session was closed here:", "await session.close()")


@pytest.mark.usefixtures("traced")
def test_a_closed_aiohttp_session():
    aiohttp = pytest.importorskip("aiohttp")

    async def main(port):
        async with aiohttp.ClientSession() as session:
            pass
        await session.get(f"http://127.0.0.1:{port}/")

    with socket.create_server(("127.0.0.1", 0)) as server:
        heading, line = place_of(caught(asyncio.run, main(server.getsockname()[1])))
    assert (heading, line) == (
        "The session was closed here:",
        "async with aiohttp.ClientSession() as session:",
    )


@pytest.mark.usefixtures("traced")
def test_an_aiohttp_session_whose_connector_another_has_closed():
    aiohttp = pytest.importorskip("aiohttp")

    async def main(port):
        first = aiohttp.ClientSession()
        async with aiohttp.ClientSession(connector=first.connector) as second:
            await first.close()
            await second.get(f"http://127.0.0.1:{port}/")

    with socket.create_server(("127.0.0.1", 0)) as server:
        error = caught(asyncio.run, main(server.getsockname()[1]))
    assert place_of(error) == ("The session's connector was closed here:", "await first.close()")


@pytest.mark.usefixtures("traced")
def test_a_loops_default_pool_that_was_shut_down():
    async def main():
        await asyncio.get_running_loop().shutdown_default_executor()
        await asyncio.to_thread(int)

    assert place_of(caught(asyncio.run, main()))[1].endswith(".shutdown_default_executor()")


@pytest.mark.usefixtures("traced")
def test_a_log_handler_that_fails(capsys):
    stream = io.StringIO()
    handler = logging.StreamHandler(stream)
    stream.close()
    handler.handle(logging.makeLogRecord({"msg": "text"}))
    assert shown(capsys.readouterr().err) == [
        ("The log handler was made", "handler = logging.StreamHandler(stream)")
    ]


@pytest.mark.usefixtures("traced")
@pytest.mark.filterwarnings("ignore:Async generator .* was garbage collected")
@pytest.mark.parametrize("ending", ["dropped", "collected", "kept"])
@pytest.mark.parametrize("library", ["asyncio", "uvloop", "trio"])
def test_an_async_generator_that_fails_as_the_loop_closes_it(library, ending, caplog):
    module, kept = pytest.importorskip(library), []
    sleep = getattr(module, "sleep", asyncio.sleep)

    async def numbers():
        try:
            yield 1
        finally:
            raise ValueError

    async def main():
        box = [numbers()]
        await anext(box[0])
        box += [box] * (ending == "collected")
        kept.extend([box] * (ending == "kept"))
        del box
        for _ in range(4):
            gc.collect(1)
            await sleep(0)

    gc.collect(1)
    module.run(main if library == "trio" else main())
    gc.collect(1)
    assert shown(caplog.text) == [("The async generator was first iterated", "await anext(box[0])")]


@pytest.mark.usefixtures("traced")
def test_an_async_generator_that_is_still_closing_as_its_loop_ends(caplog):
    async def numbers():
        try:
            yield 1
        finally:
            try:
                await asyncio.sleep(60)
            finally:
                raise ValueError

    async def main():
        await anext(numbers())
        for _ in range(3):
            await asyncio.sleep(0)

    asyncio.run(main())
    assert "during asyncio.run() shutdown" in caplog.text
    assert shown(caplog.text) == [("The async generator was first iterated", "await anext(numbers())")]


def test_an_async_generator_that_met_no_loop_gets_no_line_of_an_earlier_one(tmp_path):
    program = """
        import asyncio, contextlib
        async def numbers(fails):
            try:
                yield 1
            finally:
                if fails:
                    raise ValueError
        async def main():
            for each in [numbers(False) for _ in range(50)]:
                async for _ in each:
                    pass
        asyncio.run(main())
        for each in [numbers(True) for _ in range(50)]:
            with contextlib.suppress(StopIteration):
                anext(each).send(None)
        del each
    """
    stderr = run(tmp_path, program, "-Wdefault").stderr
    assert stderr.count("\nValueError") == 50 and shown(stderr) == []


def test_trios_warning_about_an_async_generator_as_an_error(tmp_path):
    pytest.importorskip("trio")
    program = """
        import trio
        async def numbers():
            yield 1
        async def main():
            await anext(numbers())
        trio.run(main)
    """
    stderr = run(tmp_path, program, "-Werror::ResourceWarning").stderr
    assert shown(stderr) == [("The async generator was first iterated", "await anext(numbers())")]


@pytest.mark.skipif(sys.platform == "win32", reason="it signals one thread")
@pytest.mark.parametrize("hook", ["pass", "sys.unraisablehook = lambda error: sys.__unraisablehook__(error)"])
def test_ctrl_c_while_python_waits_for_threads(tmp_path, hook):
    program = """
        import os, signal, sys, threading, time
        from concurrent.futures import ThreadPoolExecutor
        def interrupt(main):
            while sys._current_frames()[main].f_code.co_name not in ("join", "_wait_for_tstate_lock"):
                time.sleep(0.01)
            time.sleep(0.1)
            signal.pthread_kill(main, signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        import atexit; atexit.register(os._exit, 0)
        never, pool = threading.Event(), ThreadPoolExecutor(1)
        pool.submit(never.wait)
        forgotten = threading.Thread(target=never.wait)
        forgotten.start()
        threading.Thread(target=interrupt, args=[threading.get_ident()], daemon=True).start()
        HOOK
    """
    stderr = run(tmp_path, program.replace("HOOK", hook)).stderr
    assert sorted(shown(stderr)) == [
        ("1 made", "forgotten = threading.Thread(target=never.wait)"),
        ("1 started", "forgotten.start()"),
        ("1 started", "pool.submit(never.wait)"),
    ]
    assert "KeyboardInterrupt" in stderr


def test_pending_shows_names_who_awaits_whom_and_cycles(tmp_path):
    """In a process of its own, since a cycle of tasks cannot be cancelled."""
    program = """
        import asyncio, os, tracer
        tasks = {}
        async def follow(name):
            await tasks[name]
        async def group():
            async with asyncio.TaskGroup() as children:
                children.create_task(asyncio.wait([tasks["a"]]), name="child")
        async def main():
            for name, other in ["ab", "bc", "ca"]:
                tasks[name] = asyncio.create_task(follow(other), name=name)
            tasks["all"] = asyncio.gather(*[asyncio.sleep(60) for _ in range(12)])
            tasks["gatherer"] = asyncio.create_task(follow("all"), name="gatherer")
            tasks["parent"] = asyncio.create_task(group(), name="parent")
            for _ in range(3):
                await asyncio.sleep(0)
            print(tracer.pending(), flush=True)
            os._exit(0)
        asyncio.run(main())
    """
    tree, cycle = run(tmp_path, program).stdout.partition("Who awaits whom:\n")[2].split("in a cycle:\n")
    assert (
        "  the task group [parent]\n"
        "    awaits the task wait [child]\n"
        "      awaits the task follow [a]\n"
        "        awaits the task follow [b]\n"
        "          awaits the task follow [c]\n"
        "            awaits the task follow [a], as above\n"
    ) in tree
    assert tree.count("awaits the task sleep [Task-") == 10 and "    awaits 2 more\n" in tree
    assert "".join(re.findall(r"\[(.)\]", cycle)) in ("abca", "bcab", "cabc")


@pytest.mark.usefixtures("traced")
def test_pending_follows_shields_and_async_generators():
    async def results(child):
        yield await asyncio.shield(child)

    async def through_a_generator(child):
        async for _ in results(child):
            pass

    async def as_completed(child):
        await next(iter(asyncio.as_completed([child])))

    async def main():
        child = asyncio.create_task(asyncio.sleep(60), name="child")
        parents = [asyncio.create_task(each(child), name="p") for each in (through_a_generator, as_completed)]
        await asyncio.sleep(0)
        return tracer.pending(), parents

    text, _ = asyncio.run(main())
    assert "in results\n    yield await asyncio.shield(child)" in text
    assert "the task through_a_generator [p]\n    awaits the task sleep [child]" in text
    if sys.version_info >= (3, 13):  # before, only a suspended generator has its tasks
        assert "the task as_completed [p]\n    awaits the task sleep [child]" in text


def test_pending_puts_the_programs_work_first_and_folds_the_rest(tmp_path):
    pytest.importorskip("aiohttp")
    program = """
        import asyncio, os, socket, tracer
        from aiohttp import web
        async def mine():
            await asyncio.sleep(60)
        async def main():
            runner, listener = web.AppRunner(web.Application()), socket.create_server(("127.0.0.1", 0))
            await runner.setup()
            await web.SockSite(runner, listener).start()
            links = [await asyncio.open_connection(*listener.getsockname()) for _ in range(3)]
            task = asyncio.create_task(mine())
            while tracer.pending().count("RequestHandler.start") < 3:
                await asyncio.sleep(0.01)
            await asyncio.sleep(0)
            print(tracer.pending(), flush=True)
            os._exit(0)
        asyncio.run(main())
    """
    text = run(tmp_path, program).stdout
    assert text.index("the task mine") < text.index("the task RequestHandler.start")
    assert "[1 frame in aiohttp]" in text and "site-packages" not in text


def test_looking_for_a_new_file_wakes_no_proxy(tmp_path):
    source = """
        import weakref
        class Lazy:
            @property
            def __class__(self):
                print("woken")
                return Lazy
        proxies = Lazy(), weakref.proxy(Lazy())
        open(__file__ + ".log", "w")
    """
    script = write_source(tmp_path / "main.py", source)
    done = run_python("-W", "default::ResourceWarning", "-m", "tracer", "run", script, TRACER_CORE="python")
    assert done.stdout == ""
    assert "was opened here:" in done.stderr and "TracerWarning" not in done.stderr
