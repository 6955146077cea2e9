import os

import redis
import work
from celery import Celery, chain, chord, group
from work import failing

app = Celery("shop", broker=work.URL, backend=work.URL)
if "SENTRY" in os.environ:
    from sentry_sdk.integrations.celery import CeleryIntegration

    work.start_sentry(CeleryIntegration())


@app.task(name="do")
def do(name):
    work.do(name)


@app.task(name="retry", bind=True, max_retries=2)
def retry(self, name):
    raise self.retry(exc=ValueError(f"<{name}>"), countdown=0)


@app.task(name="go_on", bind=True)
def go_on(self, name, how=None):
    """Both ways keep the task's id."""
    if how == "retry":
        raise self.retry(args=[name], countdown=0)
    if how == "replace":
        raise self.replace(go_on.si(name))
    work.do(name)


@app.task(name="forward", bind=True)
def forward(self, name):
    do.apply_async([name], headers=self.request.headers)


@app.task(name="again")
def again(name, times):
    if not times:
        work.fail(name)
    again.delay(name, times - 1)


@app.task(name="die")
def die():
    os._exit(3)


def plain():
    return do.delay(failing("plain"))


def forwarded():
    forward.delay(failing("forwarded"))


def damaged():
    do.apply_async([failing("damaged")], headers=work.DAMAGED)


def unknown():
    app.send_task(f"<{failing('unknown')}>")


def retried():
    retry.delay(failing("retried"))


def delayed():
    do.apply_async([failing("delayed")], countdown=0.05)


def chained():
    return chain(do.si(None), do.si(None), do.si(failing("chained"))).delay()


def grouped():
    return group(do.si(None), do.si(failing("grouped"))).delay()


def in_a_chord():
    return chord([do.si(None), do.si(None)], do.si(failing("in_a_chord"))).delay()


def after_a_retry():
    retries = go_on.si(None, "retry")
    chain(retries.clone(), do.si(failing("chained to a retry"))).delay()
    chord([retries.clone()], do.si(failing("in a chord with a retry"))).delay()
    retries.clone().apply_async(link=do.si(failing("linked to a retry")))


def one():
    result = plain()
    work.ask("plain", result.get)
    work.seen["stored"]["plain"] = result.traceback


def steps():
    one()
    forwarded()
    retried()
    damaged()
    for scenario in (chained, grouped, in_a_chord):
        work.ask(scenario.__name__, scenario().get)


def everything():
    delayed()
    unknown()
    steps()
    for name in ("unpicklable", "in a pool", "logged"):
        do.delay(failing(name))
    again.delay(failing("again"), 30)
    for how in ("retry", "replace"):
        go_on.delay(failing(f"new arguments by {how}"), how)
    after_a_retry()


def lost():
    work.ask("lost", die.delay().get)
    plain()


def many():
    work.many(lambda name: do.apply_async([name], ignore_result=True))


def unsent():
    do.apply_async([None], queue="idle", task_id="1", ignore_result=True)
    work.seen["messages"] = [each.decode() for each in redis.from_url(work.URL).lrange("idle", 0, -1)]
