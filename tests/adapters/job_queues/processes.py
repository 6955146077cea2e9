"""A Redis of the tests' own on loopback, and the clients and workers of the programs in shop/."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support import ROOT, free_port, wait_until

SHOP = Path(__file__).with_name("shop")
PROPAGATING = "--propagate"
TRACED = ""
UNTRACED = None

_CELERY = "celery -A with_celery worker --without-gossip --without-mingle --without-heartbeat -P"
_RQ = "rq.cli worker --url {url} --with-scheduler --worker-class"
WORKERS = {
    "celery prefork": f"{_CELERY} prefork -c 2",
    "celery threads": f"{_CELERY} threads -c 4",
    "celery gevent": f"{_CELERY} gevent -c 20",
    "rq forking": f"{_RQ} rq.worker.Worker",
    "rq simple": f"{_RQ} rq.worker.SimpleWorker",
    "dramatiq threads": "dramatiq with_dramatiq -p 1 -t 4",
    "dramatiq gevent": "gevent.monkey --module dramatiq with_dramatiq -p 1 -t 20",
}


@contextmanager
def running(command, log, **options):
    """A process with all that it starts."""
    with log.open("ab") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def running_redis(folder):
    """Gives its URL."""
    port, log = free_port(), folder / "redis.log"
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", folder]
    with running(command, log) as server:
        wait_until(lambda: "Ready to accept" in log.read_text() or server.poll() is not None, log.read_text)
        assert server.poll() is None, log.read_text()
        yield f"redis://127.0.0.1:{port}/0"


def python(flags):
    return [sys.executable] if flags is UNTRACED else [sys.executable, "-m", "tracer", "run", *flags.split()]


def environment(url, **more):
    return os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{SHOP}", "BROKER_URL": url, **more}


class Run:
    """One client runs `scenario` against one worker, until the log has each failure that it expects."""

    def __init__(self, folder, worker, scenario, client_flags=PROPAGATING, worker_flags=PROPAGATING, **more):
        self.folder = folder
        log, client_log = folder / "worker.log", folder / "client.log"
        if worker_flags is not UNTRACED:
            worker_flags += f" --report {folder / 'reports.jsonl'}"
        with running_redis(folder) as url:
            options = {"cwd": folder, "env": environment(url, **more)}
            serve = [*python(worker_flags), "-m", *WORKERS[worker].format(url=url).split()]
            ask = [*python(client_flags), SHOP / "client.py", worker.split()[0], scenario]
            with running(serve, log, **options) as server, running(ask, client_log, **options) as client:
                wait_until(lambda: client.poll() is not None or server.poll() is not None, log.read_text)
                assert client.poll() == 0, client_log.read_text() + log.read_text()
                self.client = json.loads((folder / "client.json").read_text())
                expected = set(self.client["failing"])
                wait_until(lambda: expected <= set(failures_in(log.read_text())), log.read_text)
                if "SENTRY" in more:  # a job's event may be sent after its log entry
                    wait_until(lambda: "<plain>" in self.sentry_events(), log.read_text)
        self.log = log.read_text()
        self.notes = failures_in(self.log)
        assert "TracerWarning" not in self.log + client_log.read_text()

    def json_lines(self, name):
        """The whole ones. The worker may be writing another, or have been killed in the middle of it."""
        path = self.folder / name
        path.touch()
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]]

    def sentry_events(self):
        return {event["exception"]["values"][-1]["value"]: event for event in self.json_lines("events.jsonl")}


def failures_in(log):
    """The note of each failure, or "", by the name in its message."""
    pattern = r"(?m)^[\w.]+: .*<(.+)>.*\n(\nThe failing operation.*\nTraceback.*\n(?:  .*\n)+)?"
    return dict(re.findall(pattern, log))


def outline(note):
    """The function of each frame, and the remarks."""
    found = re.findall(r"(?m)^  (?:File .*, in (.+)|(\[.+\]))$", note)
    return [function or remark for function, remark in found]
