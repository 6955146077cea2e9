"""Jobs that run in the client's own process, as they do in a project's tests. No header is needed."""

import pytest

from tests.adapters.job_queues.processes import outline, running_redis
from tests.support import run_python, write_source


def note_in(text):
    return outline(text.partition("was built here:")[2])


def test_an_eager_celery_task(tmp_path):
    pytest.importorskip("celery")
    program = """
        import sys, traceback
        from celery import Celery

        app = Celery(broker="memory://", task_always_eager=True)

        @app.task
        def fail():
            raise ValueError

        def refund():
            return fail.delay()

        print(refund().traceback)
        app.conf.task_eager_propagates = True
        try:
            refund()
        except ValueError:
            print("raised", traceback.format_exc())
    """
    done = run_python("-m", "tracer", "run", write_source(tmp_path / "main.py", program))
    stored, raised = done.stdout.split("raised ")
    assert note_in(stored) == ["<module>", "refund"]
    assert "was built here" not in raised  # its own traceback has those lines


@pytest.mark.usefixtures("redis_server")
def test_a_synchronous_rq_queue(tmp_path):
    pytest.importorskip("rq")
    program = """
        import sys, redis, rq

        def refund():
            return rq.Queue(connection=redis.from_url(sys.argv[1]), is_async=False).enqueue(len, 10)

        print(refund().latest_result().exc_string)
    """
    with running_redis(tmp_path) as url:
        done = run_python("-m", "tracer", "run", write_source(tmp_path / "main.py", program), url)
    assert note_in(done.stdout) == ["<module>", "refund"]


def test_a_dramatiq_worker_that_sends_a_message_again_does_not_hide_the_clients_line(tmp_path):
    pytest.importorskip("dramatiq")
    program = """
        import traceback, dramatiq
        from dramatiq.brokers.stub import StubBroker
        from dramatiq.middleware import Pipelines, Retries
        from dramatiq.results import Results, ResultFailure
        from dramatiq.results.backends import StubBackend

        results = Results(backend=StubBackend(), store_results=True)
        retries = Retries(max_retries=1, min_backoff=1, max_backoff=1)
        dramatiq.set_broker(broker := StubBroker(middleware=[Pipelines(), results, retries]))

        @dramatiq.actor
        def parse(text):
            return str(int(text)) + "!"

        def retried():
            return parse.send("ten")

        def piped():
            return (parse.message("1") | parse.message()).run()

        dramatiq.Worker(broker, worker_timeout=10).start()
        for sent in [retried(), piped()]:
            try:
                sent.get_result(block=True, timeout=100_000)
            except ResultFailure:
                print(traceback.format_exc(), end="=====")
    """
    done = run_python("-m", "tracer", "run", write_source(tmp_path / "main.py", program))
    notes = list(map(note_in, done.stdout.split("=====")[:-1]))
    assert notes == [["<module>", "retried"], ["<module>", "piped"]]
