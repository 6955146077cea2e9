"""Jobs that are queued on a Redis."""

from __future__ import annotations

import atexit
import os
import subprocess
import tempfile
import time
from collections.abc import Callable

from ..common import Work
from .workload import budget

_JOBS = 200


def _redis_socket() -> str:
    """Starts a Redis that has no TCP port. Only the client's instructions are counted."""
    folder = tempfile.TemporaryDirectory()
    path = os.path.join(folder.name, "redis")
    command = ["redis-server", "--port", "0", "--unixsocket", path, "--save", "", "--dir", folder.name]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    atexit.register(folder.cleanup)
    atexit.register(server.kill)
    while not os.path.exists(path):
        if server.poll() is not None:
            raise RuntimeError("redis-server did not start")
        time.sleep(0.01)
    return path


def _receipt(order: int, email: str) -> None:
    pass


def _queuing(send: Callable[[int, str], object]) -> Work:
    def work() -> None:
        for order in range(_JOBS):
            send(order, "ada@example.com")

    return work


@budget(1.03, "A Celery task that is queued", _JOBS, "celery", "redis")
def celery() -> Work:
    from celery import Celery

    return _queuing(Celery(broker=f"redis+socket://{_redis_socket()}").task(_receipt).delay)


@budget(1.03, "The same with `propagate=True`", _JOBS, "celery", "redis", propagate=True)
def celery_propagate() -> Work:
    return celery()


@budget(1.03, "An RQ job that is queued", _JOBS, "rq")
def rq() -> Work:
    from redis import Redis
    from rq import Queue

    jobs = Queue(connection=Redis(unix_socket_path=_redis_socket()))
    return _queuing(lambda order, email: jobs.enqueue(_receipt, order, email))


@budget(1.04, "The same with `propagate=True`", _JOBS, "rq", propagate=True)
def rq_propagate() -> Work:
    return rq()


@budget(1.03, "A Dramatiq message that is sent", _JOBS, "dramatiq", "redis")
def dramatiq() -> Work:
    from dramatiq import actor
    from dramatiq.brokers.redis import RedisBroker

    return _queuing(actor(_receipt, broker=RedisBroker(url=f"unix://{_redis_socket()}")).send)


@budget(1.06, "The same with `propagate=True`", _JOBS, "dramatiq", "redis", propagate=True)
def dramatiq_propagate() -> Work:
    return dramatiq()
