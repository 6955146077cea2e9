"""A service in which every request fails in the way that its path names, for a real server to run.

Request N passes through `callers.request_N` and raises `Fault(N)`, so any line of another request shows.
Each log entry is appended to the file in $SERVICE_LOG as a line of JSON.
"""

import asyncio
import json
import logging
import os
import queue
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import callers
from fastapi import BackgroundTasks, FastAPI

log = logging.getLogger("service")
pool = ThreadPoolExecutor(3)
jobs, thread_jobs = asyncio.Queue(), queue.Queue()
connections, thread_connections = asyncio.LifoQueue(), queue.Queue()
workers, kept = {}, set()
outage = ConnectionError("shared")
for _ in range(5):
    connections.put_nowait(object())
    thread_connections.put(object())


class Entries(logging.FileHandler):
    def format(self, record):
        return json.dumps(super().format(record))


class Fault(Exception):
    pass


def fail(number):
    raise Fault(number)


async def pause(number):
    await asyncio.sleep(random.Random(number).random() / 20)


async def fail_soon(number):
    await pause(number)
    fail(number)


async def in_a_task(number):
    try:
        await asyncio.create_task(fail_soon(number))
    except Fault:
        log.exception("a task failed")


def in_the_pool(number):
    try:
        pool.submit(fail, number).result()
    except Fault:
        log.exception("a pool job failed")


async def worker():
    while True:
        number = await jobs.get()
        task = asyncio.create_task(in_a_task(number))
        kept.add(task)
        task.add_done_callback(kept.discard)


def thread_worker():
    while True:
        number = thread_jobs.get()
        try:
            fail(number)
        except Fault:
            log.exception("a job failed")


def make_api():
    api = FastAPI()

    @api.get("/task/{number}")
    async def task(number: int):
        await asyncio.create_task(fail_soon(number))

    @api.get("/forgotten/{number}")
    async def forgotten(number: int):
        asyncio.get_running_loop().create_task(fail_soon(number))

    @api.get("/group/{number}")
    async def group(number: int):
        async with asyncio.TaskGroup() as children:
            children.create_task(pause(number))
            children.create_task(fail_soon(number))

    @api.get("/anyio/{number}")
    async def anyio_group(number: int):
        async with anyio.create_task_group() as children:
            children.start_soon(pause, number)
            children.start_soon(fail_soon, number)

    @api.get("/queue/{number}")
    async def queued(number: int):
        if worker not in workers:
            workers[worker] = asyncio.create_task(worker())
        await pause(number)
        jobs.put_nowait(number)

    @api.get("/thread_queue/{number}")
    async def queued_for_a_thread(number: int):
        if thread_worker not in workers:
            workers[thread_worker] = threading.Thread(target=thread_worker, daemon=True)
            workers[thread_worker].start()
        thread_jobs.put(number)

    @api.get("/background/{number}")
    async def background(number: int, later: BackgroundTasks):
        later.add_task(pause, number)
        later.add_task(fail_soon, number)

    @api.get("/sync_background/{number}")
    def sync_background(number: int, later: BackgroundTasks):
        later.add_task(fail, number)

    @api.get("/sync/{number}")
    def sync(number: int):
        in_the_pool(number)

    @api.get("/connection/{number}")
    async def with_a_connection(number: int):
        connection = await connections.get()
        try:
            await asyncio.create_task(fail_at_once(number))
        finally:
            connections.put_nowait(connection)

    @api.get("/sync_connection/{number}")
    def sync_with_a_connection(number: int):
        connection = thread_connections.get()
        try:
            in_the_pool(number)
        finally:
            thread_connections.put(connection)

    @api.get("/shared/{number}")
    async def shared(number: int):
        try:
            await asyncio.create_task(report_outage(number))
        except ConnectionError:
            log.exception("shared by %d", number)
            outage.__traceback__ = None  # or it would grow with each request

    return api


async def fail_at_once(number):
    fail(number)


async def report_outage(number):
    await pause(number)
    raise outage


direct, behind_middleware = make_api(), make_api()


@behind_middleware.middleware("http")
async def middleware(request, call_next):
    return await call_next(request)


async def app(scope, receive, send):
    if scope["type"] == "http":
        number = int(scope["path"].rpartition("/")[2])
        api = [direct, behind_middleware][number % 2]
        await getattr(callers, f"request_{number}")(api, scope, receive, send)


async def logging_app(scope, receive, send):
    """For gunicorn's own ASGI worker, which drops an error that comes after a complete response."""
    try:
        await app(scope, receive, send)
    except Exception:
        log.exception("a request failed")


def wsgi(environ, start_response):
    _, kind, number = environ["PATH_INFO"].split("/")
    work = {"sync": in_the_pool, "plain": fail}[kind]
    getattr(callers, f"sync_request_{number}")(work, int(number))
    start_response("200 OK", [("Content-Length", "0")])
    return []


entries = Entries(os.environ["SERVICE_LOG"])
for name in ("service", "asyncio", "uvicorn.error", "gunicorn.error"):
    logging.getLogger(name).handlers = [entries]
    logging.getLogger(name).propagate = False
