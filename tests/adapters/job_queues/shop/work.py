"""What the jobs of all three queues do."""

import json
import logging
import os
import random
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

URL = os.environ["BROKER_URL"]
DAMAGED = {"op_tracer_origin": "1 " + "[" * 5000}
seen = {"failing": [], "stored": {}, "raised": {}, "messages": []}


class Unpicklable(Exception):
    def __init__(self, name, code):
        super().__init__(f"<{name}>")


def do(name):
    """A job without a name succeeds."""
    if name == "unpicklable":
        raise Unpicklable(name, 1)
    if name == "in a pool":
        with ThreadPoolExecutor() as pool:
            pool.submit(fail, name).result()
    if name == "logged":
        try:
            fail(name)
        except ValueError:
            return logging.getLogger("shop").exception("ignored")
    time.sleep(0.0001)  # lets other threads and greenlets run their jobs meanwhile
    if name:
        fail(name)


def fail(name):
    raise ValueError(f"<{name}>")


def failing(name):
    seen["failing"].append(name)
    return name


def ask(name, get):
    try:
        get()
    except Exception:
        seen["raised"][name] = traceback.format_exc()


def many(send):
    """A fifth of the jobs fail, and each of those is named after the line that queued it."""
    chance = random.Random(7)

    def name(number):
        return failing(f"{number} from {sys._getframe(1).f_lineno}") if chance.random() < 0.2 else None

    senders = [
        lambda number: send(name(number)),
        lambda number: send(name(number)),
        lambda number: send(name(number)),
        lambda number: send(name(number)),
        lambda number: send(name(number)),
    ]
    for number in range(int(os.environ["JOBS"])):
        chance.choice(senders)(number)


def start_sentry(integration):
    import sentry_sdk

    from tracer.sentry import TracerIntegration

    class ToAFile(sentry_sdk.transport.Transport):
        def capture_envelope(self, envelope):
            if event := envelope.get_event():
                with open("events.jsonl", "a") as file:
                    file.write(json.dumps(event) + "\n")

        def flush(self, *args, **keywords):
            pass

    sentry_sdk.init(
        f"http://key@{URL.split('/')[2]}/1",  # never called, since the transport is a file
        transport=ToAFile(),
        default_integrations=False,
        integrations=[integration, TracerIntegration()],
    )
