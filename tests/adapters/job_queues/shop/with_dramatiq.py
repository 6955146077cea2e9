import os

import dramatiq
import work
from dramatiq.brokers.redis import RedisBroker
from dramatiq.middleware import CurrentMessage, Pipelines, Retries
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend
from work import failing

if "SENTRY" in os.environ:
    from sentry_sdk.integrations.dramatiq import DramatiqIntegration

    work.start_sentry(DramatiqIntegration())

# Before 2.0 the default middleware would serve metrics on every address.
results = Results(backend=RedisBackend(url=work.URL), store_results=True)
broker = RedisBroker(
    url=work.URL, middleware=[CurrentMessage(), Pipelines(), results, Retries(max_retries=0)]
)
dramatiq.set_broker(broker)
WAIT = {"block": True, "timeout": 100_000}


@dramatiq.actor
def do(name, earlier=None):
    work.do(name)


@dramatiq.actor(max_retries=1, min_backoff=1, max_backoff=1)
def retry(name):
    work.fail(name if CurrentMessage.get_current_message().options.get("retries") else "not yet")


@dramatiq.actor
def forward(name):
    do.send_with_options(args=[name], **CurrentMessage.get_current_message().options)


@dramatiq.actor
def again(name, times):
    if not times:
        work.fail(name)
    again.send(name, times - 1)


def plain():
    return do.send(failing("plain"))


def forwarded():
    forward.send(failing("forwarded"))


def damaged():
    do.send_with_options(args=[failing("damaged")], **work.DAMAGED)


def unknown():
    broker.enqueue(do.message(None).copy(actor_name=f"<{failing('unknown')}>"))


def retried():
    retry.send(failing("retried"))


def delayed():
    do.send_with_options(args=[failing("delayed")], delay=10)


def chained():
    return (do.message(None) | do.message(None) | do.message(failing("chained"))).run()


def grouped():
    return dramatiq.group([do.message(None), do.message(failing("grouped"))]).run()


def one():
    message = plain()
    work.ask("plain", lambda: message.get_result(**WAIT))


def steps():
    forwarded()
    retried()
    damaged()
    pipeline, group = chained(), grouped()
    one()
    work.ask("chained", lambda: pipeline.get_result(**WAIT))
    work.ask("grouped", lambda: list(group.get_results(**WAIT)))


def everything():
    delayed()
    unknown()
    for name in ("unpicklable", "in a pool", "logged"):
        do.send(failing(name))
    again.send(failing("again"), 10)
    steps()


def many():
    work.many(lambda name: do.send(name))


def unsent():
    broker.enqueue(do.message(None).copy(queue_name="idle", message_id="1"))
    work.seen["messages"] = [each.decode() for each in broker.client.hvals("dramatiq:idle.msgs")]
