"""Prints the events that Sentry gets. Arguments: with|without, its options as JSON, and scenarios."""

import asyncio
import atexit
import json
import logging
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import fastapi
import httpx
import sentry_sdk
from sentry_sdk.integrations.asyncio import AsyncioIntegration
from sentry_sdk.integrations.fastapi import FastApiIntegration
from sentry_sdk.integrations.logging import LoggingIntegration
from sentry_sdk.integrations.starlette import StarletteIntegration

import tracer
from tracer.sentry import TracerIntegration

events = {}
app = fastapi.FastAPI()


class Local(sentry_sdk.transport.Transport):
    def capture_envelope(self, envelope):
        if envelope.get_event():
            events.setdefault(scenario, []).append(envelope.get_event())


@tracer.builds
class Node:
    def __init__(self):
        self.work = fail


@tracer.runs("node")
def evaluate(node):
    node.work()


def fail():
    raise ValueError("failed")


async def fail_later():
    await asyncio.sleep(0)
    fail()


class Worker(threading.Thread):
    def run(self):
        fail()


async def task():
    await asyncio.create_task(fail_later())  # task


async def pool_job():
    with ThreadPoolExecutor() as pool:
        job = pool.submit(fail)  # pool_job
    job.result()


async def builtin_job():
    with ThreadPoolExecutor() as pool:
        job = pool.submit(int, "ten")  # builtin_job
    job.result()


async def thread():
    started = threading.Thread(target=fail)  # thread
    started.start()
    started.join()


async def subclass():
    started = Worker()  # subclass
    started.start()
    started.join()


async def op():
    node = Node()  # op
    evaluate(node)


async def op_in_thread():
    node = Node()  # op_in_thread
    started = threading.Thread(target=evaluate, args=[node])
    started.start()
    started.join()


async def logged():
    node = Node()  # logged
    try:
        evaluate(node)
    except ValueError:
        logging.exception("it failed")


async def cause():
    node = Node()  # cause
    try:
        evaluate(node)
    except ValueError as error:
        error.add_note("the program's own note")
        raise RuntimeError("wrapped") from error


async def from_none():
    node = Node()  # from_none
    try:
        evaluate(node)
    except ValueError:
        raise RuntimeError("in its place") from None


@app.get("/")
async def endpoint():
    await asyncio.create_task(fail_later())  # request


@app.get("/sync")
def sync_endpoint():
    node = Node()  # sync_request
    evaluate(node)


async def request(path="/"):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test") as client:
        await client.get(path)


async def sync_request():
    await request("/sync")


def failure_of(node):
    try:
        evaluate(node)
    except ValueError as error:
        return error


async def group():
    nodes = [Node() for _ in range(30)]  # many
    nodes.append(Node())  # one
    raise ExceptionGroup("several", list(map(failure_of, nodes)))


async def candidates():
    left = tracer.capture()  # left
    right = tracer.capture()  # right
    related = {"It was changed here:": tracer.capture()}  # changed
    error = KeyError("never raised")
    tracer.attach(error, [left, right, None], label="lookup", details={"row": 7}, related=related)
    sentry_sdk.capture_exception(error)


async def huge():
    errors = [ValueError() for _ in range(25)]
    for number, error in enumerate(errors):
        frames = [("deep.py", line, f"step{number}", "x" * 5000) for line in range(1, 301)]
        tracer.attach(error, tracer.Origin.from_frames(frames), label="step")
    raise ExceptionGroup("huge", errors)


async def no_op():
    sentry_sdk.capture_message("hello")
    fail()


async def main():
    global scenario
    integrations = [AsyncioIntegration(), StarletteIntegration(), FastApiIntegration()]
    integrations.append(LoggingIntegration(event_level=logging.ERROR))
    if sys.argv[1] == "with":
        integrations.append(TracerIntegration())
    options = json.loads(sys.argv[2]) | {"auto_enabling_integrations": False, "release": "1"}
    sentry_sdk.init("http://key@127.0.0.1:9/1", transport=Local(), integrations=integrations, **options)
    for scenario in sys.argv[3:]:
        try:
            await globals()[scenario]()
        except Exception:
            sentry_sdk.capture_exception()


atexit.register(lambda: print(json.dumps(events)))
asyncio.run(main())
scenario = "uncaught"
last = Node()  # uncaught
evaluate(last)
