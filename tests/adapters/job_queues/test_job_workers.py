"""Real clients and workers of Celery, RQ and Dramatiq, on a real Redis."""

import json
import re
import subprocess

import pytest

from tests.adapters.job_queues import processes
from tests.adapters.job_queues.processes import PROPAGATING, SHOP, TRACED, UNTRACED, WORKERS, Run, outline

pytestmark = pytest.mark.usefixtures("redis_server")
HOP = "[in a job queued here]"
USUAL = ["celery prefork", "rq forking", "dramatiq threads"]


def need(worker):
    for package in {"celery", "rq", "dramatiq", "gevent"} & set(worker.split()):
        pytest.importorskip(package)


@pytest.fixture(scope="module", params=USUAL)
def run(request, tmp_path_factory):
    need(request.param)
    done = Run(tmp_path_factory.mktemp("run"), request.param, "everything")
    done.queue = request.param.split()[0]
    return done


def test_what_a_worker_shows(run):
    """One test, so that parallel runs of the suite start each worker once."""
    notes = run.notes
    label = {"celery": "the task do", "rq": "the job with_rq.do", "dramatiq": "the actor do"}[run.queue]
    assert notes["plain"].startswith(f"\nThe failing operation, {label}, was built here:\n")
    assert outline(notes["plain"]) == ["<module>", "everything", "steps", "one", "plain"]
    for stored in run.client["stored"].values():
        assert notes["plain"] in stored
    assert notes["plain"] in [report["note"] + "\n" for report in run.json_lines("reports.jsonl")]

    # The worker has loaded the module of the jobs, but not the client's script.
    assert 'failing("plain"))\n' in notes["plain"]
    assert re.search(r'client.py", line \d+, in <module>\n  File', notes["plain"])

    own_lines = "retried delayed chained grouped in_a_chord damaged unknown called_back".split()
    for name in set(own_lines) & set(run.client["failing"]):
        assert outline(notes[name])[-1] == name
        assert HOP not in notes[name]
    if run.queue == "rq":
        assert re.search(r"DeserializationError.*\n\n.* built here:\n(.+\n)+.* in unreadable\n", run.log)
    if run.queue == "celery":
        for how in ("retry", "replace"):
            assert outline(notes[f"new arguments by {how}"]) == ["<module>", "everything", HOP, "go_on"]
        for how in ("chained to", "in a chord with", "linked to"):
            assert outline(notes[f"{how} a retry"]) == ["<module>", "everything", "after_a_retry"]
    assert outline(notes["forwarded"])[-3:] == ["forwarded", HOP, "forward"]
    assert outline(notes["unpicklable"]) == outline(notes["logged"]) == ["<module>", "everything"]
    assert outline(notes["in a pool"]) == ["<module>", "everything", HOP, "do", "do"]

    long = outline(notes["again"])
    assert long[:4] == ["<module>", "everything", HOP, "[some calls are left out here]"]
    assert long[4:] == [HOP, "again"] * 6

    for name, printed in run.client["raised"].items():
        assert outline(printed.partition("was built here:")[2])[-1] == name


@pytest.mark.slow
@pytest.mark.parametrize("worker", WORKERS)
def test_a_thousand_jobs_each_show_their_own_line(worker, tmp_path):
    need(worker)
    jobs = 60 if worker == "rq forking" else 1000  # it forks for each
    run = Run(tmp_path, worker, "many", JOBS=str(jobs))
    assert set(run.notes) == set(run.client["failing"])
    shown = {name: re.findall(r'work.py", line (\d+), in <lambda>', note) for name, note in run.notes.items()}
    assert shown == {name: [name.split()[-1]] for name in run.notes}
    assert len({line for (line,) in shown.values()}) == 5


@pytest.mark.slow
@pytest.mark.parametrize("worker", USUAL)
def test_an_untraced_worker_runs_a_traced_clients_jobs(worker, tmp_path):
    need(worker)
    run = Run(tmp_path, worker, "one", worker_flags=UNTRACED)
    assert run.notes == {"plain": ""}


@pytest.mark.slow
@pytest.mark.parametrize("worker", USUAL)
def test_without_the_option_only_the_client_knows_the_line(worker, tmp_path):
    need(worker)
    run = Run(tmp_path, worker, "steps", client_flags=TRACED)
    assert run.notes["damaged"] == ""
    # The worker's own launch is not where a later step was built.
    assert {name: outline(note) for name, note in run.notes.items() if note} == {"forwarded": ["forward"]}
    assert bool(run.client["raised"]) == (worker != "rq forking")
    for name, printed in run.client["raised"].items():
        assert outline(printed.partition("was built here:")[2])[-1] == name


@pytest.mark.slow
@pytest.mark.parametrize("queue", ["celery", "rq", "dramatiq"])
def test_only_the_option_changes_a_message(queue, tmp_path):
    need(queue)
    varying = r"[0-9a-f]{8}-[0-9a-f-]{27}|gen\d+@|\d{4}-\d\d-\d\dT[\d:.]+|\d{13}"  # ids and times
    messages = {}
    with processes.running_redis(tmp_path) as url:
        for flags in (UNTRACED, TRACED, PROPAGATING):
            with pytest.importorskip("redis").from_url(url) as server:
                server.flushdb()
            command = [*processes.python(flags), SHOP / "client.py", queue, "unsent"]
            subprocess.run(command, cwd=tmp_path, env=processes.environment(url), check=True)
            (message,) = json.loads((tmp_path / "client.json").read_text())["messages"]
            messages[flags] = re.sub(varying, "", message)
    assert messages[TRACED] == messages[UNTRACED]
    assert "op_tracer_origin" in messages[PROPAGATING]
    assert len(messages[PROPAGATING]) - len(messages[UNTRACED]) < 1000


@pytest.mark.slow
@pytest.mark.parametrize("worker", USUAL)
def test_sentrys_event_has_the_line(worker, tmp_path):
    need(worker)
    pytest.importorskip("sentry_sdk")
    run = Run(tmp_path, worker, "steps", SENTRY="1")
    frame = run.sentry_events()["<plain>"]["threads"]["values"][-1]["stacktrace"]["frames"][-1]
    assert frame["function"] == "plain"
    assert 'failing("plain")' in frame["context_line"]
    assert outline(run.notes["retried"])[-1] == "retried"


@pytest.mark.slow
def test_a_celery_task_whose_process_dies(tmp_path):
    need("celery")
    run = Run(tmp_path, "celery prefork", "lost")
    assert re.search(r"(?s)WorkerLostError.*the task die, was built here:.*die.delay\(\)", run.log)
    assert outline(run.client["raised"]["lost"].partition("was built here:")[2])[-1] == "lost"
