import os
import time
from datetime import timedelta

import redis
import work
from rq import Callback, Queue, Retry, get_current_job
from work import failing

queue = Queue(connection=redis.from_url(work.URL))
if "SENTRY" in os.environ:
    from sentry_sdk.integrations.rq import RqIntegration

    work.start_sentry(RqIntegration())


def do(name):
    work.do(name)


def retry(name):
    work.fail("not yet" if get_current_job().retries_left else name)


def forward(name):
    queue.enqueue(do, name, meta=get_current_job().meta)


def again(name, times):
    if not times:
        work.fail(name)
    queue.enqueue(again, name, times - 1)


def fail_after(job, connection, result):
    work.fail(result)


class Unreadable:
    def __reduce__(self):
        return work.fail, ("an argument",)


def plain():
    return queue.enqueue(do, failing("plain"))


def forwarded():
    queue.enqueue(forward, failing("forwarded"))


def damaged():
    queue.enqueue(do, failing("damaged"), meta=work.DAMAGED)


def delayed():
    queue.enqueue_in(timedelta(), do, failing("delayed"))


def called_back():
    queue.enqueue(os.fspath, failing("called_back"), on_success=Callback(fail_after))


def unreadable():
    queue.enqueue(do, Unreadable())


def retried():
    queue.enqueue(retry, failing("retried"), retry=Retry(max=2))


def chained(first):
    queue.enqueue(do, failing("chained"), depends_on=first)


def grouped():
    queue.enqueue_many([Queue.prepare_data(do, [name]) for name in (None, failing("grouped"))])


def one():
    job = plain()
    while job.latest_result() is None:
        time.sleep(0.02)
    work.seen["stored"]["plain"] = job.latest_result().exc_string


def steps():
    one()
    forwarded()
    retried()
    damaged()
    chained(queue.enqueue(do, None))
    grouped()


def everything():
    delayed()
    called_back()
    unreadable()
    steps()
    shared = {"shop": 1}
    for name in ("unpicklable", "in a pool", "logged"):
        queue.enqueue(do, failing(name), meta=shared)
    assert shared == {"shop": 1}
    queue.enqueue(again, failing("again"), 10)


def many():
    work.many(lambda name: queue.enqueue(do, name))


def unsent():
    job = Queue("idle", connection=queue.connection).enqueue(do, None, job_id="1")
    work.seen["messages"] = [repr(sorted(queue.connection.hgetall(job.key).items()))]
