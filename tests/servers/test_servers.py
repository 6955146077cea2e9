"""Real servers on loopback: a request's failure shows its own lines, and never those of another."""

import asyncio
import json
import os
import random
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import ROOT, SECONDS_TO_A_HANG, wait_until, write_source

pytest.importorskip("fastapi")
pytest.importorskip("uvicorn")
pytestmark = pytest.mark.skipif(os.name != "posix", reason="the server inherits its socket")

# The line that each kind of request must be blamed on.
BLAMED = {
    "task": "await asyncio.create_task(fail_soon(number))",
    "forgotten": "asyncio.get_running_loop().create_task(fail_soon(number))",
    "group": "children.create_task(fail_soon(number))",
    "anyio": "children.start_soon(fail_soon, number)",
    "queue": "jobs.put_nowait(number)",
    "thread_queue": "thread_jobs.put(number)",
    "background": "later.add_task(fail_soon, number)",
    "sync_background": "later.add_task(fail, number)",
    "sync": "pool.submit(fail, number).result()",
    "connection": "await asyncio.create_task(fail_at_once(number))",
    "sync_connection": "pool.submit(fail, number).result()",
    "shared": "await asyncio.create_task(report_outage(number))",
}
CALLERS = """
async def request_{0}(app, *arguments):
    await app(*arguments)
def sync_request_{0}(work, number):
    work(number)
"""
HINT = "TracerWarning: uvicorn serves from new processes"


class Server:
    def __init__(self, port, folder):
        self.port, self.folder = port, folder

    def ask(self, connections):
        """Opens all the connections at once, and pipelines the paths of each."""

        async def send(paths):
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            heads = [f"GET {path} HTTP/1.1\r\nHost: shop\r\n" for path in paths]
            writer.write(("\r\n".join(heads) + "Connection: close\r\n\r\n").encode())
            await reader.read()
            writer.close()

        async def send_all():
            async with asyncio.timeout(SECONDS_TO_A_HANG):
                await asyncio.gather(*map(send, connections))

        asyncio.run(send_all())

    def failures(self, count):
        """The log entry of each request, by its number."""
        wait_until(lambda: len(self._logged()) == count, lambda: f"only {sorted(self._logged())} were logged")
        return self._logged()

    def _logged(self):
        found = {}
        for line in (self.folder / "log").read_text().split("\n")[:-1]:
            entry = json.loads(line)
            number = re.search(r"(?:Fault:|shared by) (\d+)", entry)
            if number:
                found[int(number[1])] = entry
        return found

    def output(self):
        return (self.folder / "output").read_text()


@contextmanager
def serving(folder, *words, requests=100):
    """Runs `python -m tracer run WORDS`, in which {fd} is a listening socket."""
    write_source(folder / "callers.py", "".join(map(CALLERS.format, range(requests))))
    path = os.pathsep.join(map(str, [ROOT, Path(__file__).parent, folder]))
    variables = os.environ | {"PYTHONPATH": path, "SERVICE_LOG": str(folder / "log")}
    with (
        socket.create_server(("127.0.0.1", 0), backlog=2048) as listener,
        open(folder / "output", "w") as out,
    ):
        words = [word.format(fd=listener.fileno()) for word in words]
        process = subprocess.Popen(
            [sys.executable, "-m", "tracer", "run", *words],
            pass_fds=[listener.fileno()],
            cwd=folder,
            env=variables,
            stdout=out,
            stderr=out,
        )
        try:
            yield Server(listener.getsockname()[1], folder)
        finally:
            process.terminate()
            try:
                process.wait(SECONDS_TO_A_HANG)
            finally:
                process.kill()


def uvicorn(loop="asyncio", http="h11"):
    pytest.importorskip(loop)
    pytest.importorskip(http)
    flags = f"--fd {{fd}} --loop {loop} --http {http} --lifespan off --no-access-log"
    flags += f" --timeout-worker-healthcheck {SECONDS_TO_A_HANG}"  # or it kills a worker that starts slowly
    return ["-m", "uvicorn", "faulty_service:app", *flags.split()]


def gunicorn(app, worker):
    pytest.importorskip("gunicorn", "25.1")
    flags = f"-b fd://{{fd}} -k {worker} --no-control-socket --timeout {SECONDS_TO_A_HANG}"
    return ["gunicorn", f"faulty_service:{app}", *flags.split()]


def notes_in(entry):
    return entry.partition("The failing operation")[2]


def requests_in(text):
    return set(map(int, re.findall(r"request_(\d+)", text)))


def mistakes(kinds, failures):
    """The entries that show another request, or that do not lead from their own to the right line."""
    found = {}
    for number, entry in failures.items():
        notes = notes_in(entry)
        if kinds[number] == "shared":
            # One object fails many requests. Its note names each, or says that it is not sure.
            is_right = number in requests_in(notes) or "may have been built" in notes
        else:
            is_right = requests_in(entry) == requests_in(notes) == {number}
        if not (is_right and BLAMED[kinds[number]] in notes):
            found.setdefault(kinds[number], entry)
    return found


def seeded_requests(count, seed):
    """The kind of each, and their paths by connection. Some follow another on its connection."""
    choices = random.Random(seed)
    kinds = [*BLAMED, *BLAMED, *choices.choices(list(BLAMED), k=count - 2 * len(BLAMED))]
    choices.shuffle(kinds)
    connections, stays_open = [], False
    for number, kind in enumerate(kinds):
        if not stays_open:
            connections.append([])
        connections[-1].append(f"/{kind}/{number}")
        stays_open = kind in ("forgotten", "queue", "thread_queue", "sync", "shared")  # these get a 200
    return kinds, connections


def check_requests(server, count, seed):
    kinds, connections = seeded_requests(count, seed)
    server.ask(connections)
    wrong = mistakes(kinds, server.failures(count))
    assert not wrong, "\n\n".join(f"{kind}:\n{entry}" for kind, entry in wrong.items())
    assert "TracerWarning" not in server.output()


@pytest.mark.parametrize(
    ("loop", "http", "notes", "count"),
    [
        pytest.param("uvloop", "httptools", "--notes=attached", 1000, marks=pytest.mark.slow),
        pytest.param("asyncio", "h11", "--notes=printed", 1000, marks=pytest.mark.slow),
        ("uvloop", "h11", "--context=0", 100),
        ("asyncio", "httptools", "--context=0", 100),
    ],
)
def test_concurrent_requests_never_show_a_line_of_another(tmp_path, loop, http, notes, count):
    with serving(tmp_path, notes, *uvicorn(loop, http)[1:], requests=count) as server:
        check_requests(server, count, seed=f"{loop} {http}")


def test_as_the_main_module_uvicorn_is_still_no_caller_of_a_request(tmp_path):
    with serving(tmp_path, *uvicorn()) as server:
        check_requests(server, 40, seed=1)
        for entry in server.failures(40).values():
            assert "on_response_complete" not in entry and "data_received" not in entry


@pytest.mark.parametrize(
    ("worker", "app"), [("uvicorn.workers.UvicornWorker", "app"), ("asgi", "logging_app")]
)
@pytest.mark.slow
def test_gunicorns_asynchronous_workers(tmp_path, worker, app):
    with serving(tmp_path, *gunicorn(app, worker)) as server:
        check_requests(server, 60, seed=worker)


@pytest.mark.parametrize("worker", ["sync", "gthread --threads 4"])
@pytest.mark.slow
def test_gunicorns_wsgi_workers(tmp_path, worker):
    with serving(tmp_path, "-m", *gunicorn("wsgi", worker), "--workers=2") as server:
        server.ask([[f"/{['sync', 'plain'][number % 2]}/{number}"] for number in range(40)])
        failures = server.failures(40)
    assert mistakes(["sync"] * 40, {number: failures[number] for number in range(0, 40, 2)}) == {}
    assert [number for number in range(1, 40, 2) if "here:" in failures[number]] == []
    assert "TracerWarning" not in server.output()


@pytest.mark.parametrize("flag", ["--workers=2", "--reload"])
@pytest.mark.slow
def test_untraced_workers_get_one_hint(tmp_path, flag):
    with serving(tmp_path, *uvicorn(), flag) as server:
        server.ask([["/task/0"]])
        assert notes_in(server.failures(1)[0]) == ""
    assert server.output().count(HINT) == 1 and "--subprocesses" in server.output()


@pytest.mark.slow
def test_traced_workers_get_notes_and_no_hint(tmp_path):
    with serving(tmp_path, "--subprocesses", *uvicorn(), "--workers=2") as server:
        check_requests(server, 40, seed=2)
