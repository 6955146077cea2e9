"""The project under `runserver`, gunicorn, uvicorn and `manage.py test`, each in processes of its own."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.support import ROOT, free_port, run_python, wait_until, write_source

pytestmark = pytest.mark.skipif(os.name != "posix", reason="a server is ended by its process group")

PROJECT = Path(__file__).parent
WITH_A_NOTE = ["plain", "awaited", "listed", "committed"]
VIEWS = [*WITH_A_NOTE, "direct", "direct_awaited"]
HINT = "TracerWarning: Django's reloader serves from new processes"
NOTE = r"was built here:\nTraceback.*\n((?:  .*\n)+)"


def status_of(port, view):
    connection = HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request("GET", f"/{view}")
        return connection.getresponse().status
    except ConnectionError:
        return None
    finally:
        connection.close()


@contextmanager
def serving(folder, variables, command, launcher="-m tracer run"):
    """Runs `python LAUNCHER COMMAND` in a copy of the project. Gives its port and its log."""
    shutil.copytree(PROJECT / "bookshop", folder / "bookshop")
    shutil.copy(PROJECT / "manage.py", folder)
    port = free_port()
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(
            [sys.executable, *launcher.split(), *command.format(port=port).split()],
            cwd=folder,
            env=os.environ | variables | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        wait_until(lambda: process.poll() is not None or status_of(port, "nothing") == 404)
        yield port, folder / "log"
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def views_blamed(log):
    """The view that each note ends in, if that is also the one that its error names."""
    pairs = re.findall(rf"Error: .*\bin_(\w+)'?\n\nThe failing operation.*{NOTE}", log)
    assert len(pairs) == log.count("built here:"), log
    assert all(re.findall(r'"in_(\w+)"', note) == [view] for view, note in pairs), log
    return sorted(view for view, _ in pairs)


def check_requests(port, log):
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(partial(status_of, port), VIEWS * 3)) == {500}
    assert views_blamed(log.read_text()) == sorted(WITH_A_NOTE * 3)
    assert "TracerWarning" not in log.read_text()


def test_runserver_before_and_after_it_reloads(project, tmp_path):
    with serving(tmp_path, project, "--subprocesses manage.py runserver 127.0.0.1:{port}") as (port, log):
        check_requests(port, log)
        urls = tmp_path / "bookshop/urls.py"
        urls.write_text(urls.read_text().replace("in_plain", "in_edited"))

        def has_reloaded():
            urls.touch()  # the reloader misses a change that comes before its first look
            time.sleep(0.5)
            return log.read_text().count("Performing system checks") > 1

        wait_until(has_reloaded)
        wait_until(lambda: status_of(port, "plain") == 500 and "in_edited" in log.read_text())
        assert "edited" in views_blamed(log.read_text())


@pytest.mark.slow
def test_an_untraced_reloader_gets_one_hint(project, tmp_path):
    with serving(tmp_path, project, "manage.py runserver 127.0.0.1:{port}") as (port, log):
        assert status_of(port, "plain") == 500
    assert log.read_text().count(HINT) == 1 and "--subprocesses" in log.read_text()


@pytest.mark.slow
def test_a_trace_that_the_program_starts_covers_the_reloader(project, tmp_path):
    write_source(
        tmp_path / "traced.py",
        "import tracer\ntracer.trace().start()\n" + (PROJECT / "manage.py").read_text(),
    )
    with serving(tmp_path, project, "runserver 127.0.0.1:{port}", launcher="traced.py") as (port, log):
        check_requests(port, log)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("server", "command"),
    [
        ("django", "manage.py runserver --noreload 127.0.0.1:{port}"),
        ("gunicorn", "gunicorn bookshop.servers:wsgi -b 127.0.0.1:{port} --no-control-socket --threads 4"),
        ("uvicorn", "uvicorn bookshop.servers:asgi --host 127.0.0.1 --port {port} --lifespan off"),
    ],
)
def test_concurrent_requests_each_show_their_own_line(project, tmp_path, server, command):
    pytest.importorskip(server)
    with serving(tmp_path, project, command) as (port, log):
        check_requests(port, log)


@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_the_test_command(project, processes):
    if processes > 1:
        pytest.importorskip("tblib")  # without it, Django cannot send a failure between processes
    # Django pickles the errors of its workers, and only an attached note is in a pickle.
    flags = "--subprocesses --notes attached" if processes > 1 else ""
    words = f"-m tracer run {flags} manage.py test bookshop.failing --parallel {processes}".split()
    done = run_python(*words, cwd=PROJECT, **project)
    assert "FAILED (errors=2)" in done.stderr and "TracerWarning" not in done.stderr
    summary = done.stderr[done.stderr.index("=" * 70) :]
    assert views_blamed(summary) == ["captured", "plain"]
