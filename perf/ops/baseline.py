"""Code that builds no ops. asyncio is loaded, so each exception fires an event, which is the worst case."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import ipaddress
import json
import os
import warnings
from collections.abc import Iterator

from ..common import Work
from .workload import WIDE_MARGIN, budget, in_a_loop


@budget(1.00, "A record that is sorted and sent through JSON", 2000, margin=WIDE_MARGIN)
def plain() -> Work:
    def work() -> object:
        records = sorted(({"x": number % 97} for number in range(2000)), key=lambda record: record["x"])
        return json.loads(json.dumps(records))

    return work


@budget(1.12, "An exception that is raised and caught", 5000, margin=WIDE_MARGIN)
def catch() -> Work:
    def fail() -> None:
        raise ValueError

    def work() -> None:
        for _ in range(5000):
            try:
                fail()
            except ValueError:
                pass

    return work


@budget(1.04, "Four library calls that use exceptions to say no", 500)
def lookups() -> Work:
    settings: collections.ChainMap[str, str] = collections.ChainMap({}, {})

    def work() -> None:
        for _ in range(500):
            os.environ.get("NOT_SET")
            settings.get("key")
            ipaddress.ip_address("::1")
            with contextlib.suppress(KeyError):
                settings["key"]

    return work


@budget(1.15, "A context manager around an unfinished generator", 1000, margin=WIDE_MARGIN)
def generators() -> Work:
    @contextlib.contextmanager
    def scope() -> Iterator[None]:
        yield

    def work() -> None:
        for _ in range(1000):
            with scope():
                any(number > 2 for number in range(9))

    return work


@budget(1.03, "`await asyncio.sleep(0)`", 2000)
def switch() -> Work:
    async def main() -> None:
        for _ in range(2000):
            await asyncio.sleep(0)

    return in_a_loop(main)


@budget(1.15, "A file that is opened and closed, with `ResourceWarning` on", 1000, is_lasting=True)
def files() -> Work:
    warnings.simplefilter("default", ResourceWarning)

    def work() -> None:
        for _ in range(1000):
            with open(os.devnull, "rb"):
                pass

    return work
