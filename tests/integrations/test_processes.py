"""Console scripts, workers and the environment. These need the package to be installed."""

import json
import os
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.support import SECONDS_TO_A_HANG, run_python, write_source

FAILS = """
    import executor
    def failure():
        total = executor.asarray([1, 2]) + executor.asarray([1, 2, 3])
        total.compute()
"""
LINE = "total = executor.asarray([1, 2]) +"


def was_explained(text):
    return LINE in text.partition("was built here:")[2]


@pytest.fixture
def script(tmp_path):
    return write_source(tmp_path / "main.py", FAILS + "    failure()\n")


def test_tracer_1_traces_any_process(script, tmp_path):
    report = tmp_path / "my réports.jsonl"
    done = run_python(script, TRACER="1", TRACER_OPTIONS=f"--context 1 --report '{report}'")
    assert was_explained(done.stderr) and "def failure():" in done.stderr
    assert json.loads(report.read_text())["certain"]


def test_without_it_nothing_is_imported():
    program = "import sys; print({'tracer', '_op_tracer'} & set(sys.modules))"
    assert run_python("-c", program, TRACER="").stdout == "set()\n"


def test_tracer_0_turns_all_tracing_off(script):
    stderr = run_python("-m", "tracer", "run", script, TRACER="0").stderr
    assert "ValueError" in stderr and "The failing operation" not in stderr


@pytest.mark.parametrize("options", ["--contxt 1", "stray", "'open"])
def test_a_mistake_in_the_options_is_one_warning(options):
    done = run_python("-c", "print('ran')", TRACER="1", TRACER_OPTIONS=options)
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert len(done.stderr.splitlines()) == 1 and "TRACER_OPTIONS" in done.stderr


@pytest.mark.parametrize("method", ["spawn", "fork", "forkserver"])
def test_subprocesses_are_traced_with_the_same_options(tmp_path, method):
    pool = f"""
    if __name__ == "__main__":
        import multiprocessing, os
        os.chdir("..")
        with multiprocessing.get_context({method!r}).Pool(1) as pool:
            pool.apply(failure)
    """
    script = write_source(tmp_path / "main.py", FAILS + pool)
    done = run_python("-m", "tracer", "run", "--subprocesses", "--report", "it's.jsonl", script, cwd=tmp_path)
    assert was_explained(done.stderr)
    assert LINE in (tmp_path / "it's.jsonl").read_text()


def test_the_console_script(script):
    command = [Path(sys.executable).with_name("op-tracer"), "run", script]
    stderr = subprocess.run(command, capture_output=True, text=True).stderr
    assert stderr == run_python("-m", "tracer", "run", script).stderr and was_explained(stderr)


def test_a_command_that_is_not_python_is_refused():
    done = run_python("-m", "tracer", "run", "ls")
    assert done.returncode == 2 and "is no Python script" in done.stderr


def test_uvicorn_workers(tmp_path):
    pytest.importorskip("uvicorn")
    write_source(tmp_path / "app.py", FAILS + "    async def api(scope, receive, send):\n        failure()\n")
    words = "-m tracer run --subprocesses --report log uvicorn app:api --workers 2 --lifespan off"
    words += f" --timeout-worker-healthcheck {SECONDS_TO_A_HANG}"  # or it kills a worker that starts slowly
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, *words.split(), "--fd", str(listener.fileno())]
        server = subprocess.Popen(
            command, cwd=tmp_path, pass_fds=[listener.fileno()], stderr=subprocess.PIPE, text=True
        )
        try:
            with closing(HTTPConnection(*listener.getsockname(), timeout=SECONDS_TO_A_HANG)) as connection:
                connection.request("GET", "/")
                assert connection.getresponse().status == 500
        finally:
            server.terminate()
            stderr = server.communicate(timeout=SECONDS_TO_A_HANG)[1]
    assert was_explained(stderr)
    assert json.loads((tmp_path / "log").read_text())["pid"] not in (server.pid, os.getpid())


def test_the_list_of_adapters(tmp_path):
    done = run_python("-m", "tracer", "adapters", "asyncio", "threading")
    assert done.returncode == 0
    assert [line.split(",")[0].split()[::3] for line in done.stdout.splitlines()[1:]] == [
        ["asyncio", "fit"],
        ["threading", "fit"],
    ]
    source = "import tracer\nA = tracer.Adapter('mine', [tracer.Probe('json:gone', builds=True)])"
    write_source(tmp_path / "mine.py", source)
    done = run_python("-m", "tracer", "adapters", "mine", cwd=tmp_path)
    assert done.returncode == 1 and "do not fit" in done.stdout and "json:gone" in done.stdout
