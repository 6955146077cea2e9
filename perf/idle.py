"""What tracing costs a program when it builds no ops: ordinary code, exceptions, failures and start-up."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import tracer

from .budget import Budget, Side, overhead, timed, traced

_ENGINES = ("joblib", "dask", "distributed", "polars", "uvloop")


def _arm_all_adapters() -> None:
    for name in ("asyncio", "multiprocessing.pool", *_ENGINES, "dask.array"):
        import_module(name)
    if find_spec("torch"):  # too large to demand for budgets that never call it
        import_module("torch")


def _ordinary_code() -> Callable[[], object]:
    _arm_all_adapters()

    class Point:
        def __init__(self, x: int, y: int) -> None:
            self.x, self.y = x, y

        def distance(self) -> int:
            return abs(self.x) + abs(self.y)

    def work() -> object:
        points = sorted((Point(i % 97, i % 89) for i in range(20_000)), key=Point.distance)
        return json.loads(json.dumps({f"{p.x},{p.y}": p.distance() for p in points}))

    return work


def _raising(frames: int) -> Callable[[], object]:
    _arm_all_adapters()

    def descend(left: int) -> None:
        if left == 1:
            raise ValueError
        descend(left - 1)

    def work() -> None:
        for _ in range(50_000 // frames):
            try:
                descend(frames)
            except ValueError:
                pass

    return work


@tracer.builds
class _Job:
    def __init__(self, text: str) -> None:
        self.text = text


@tracer.runs("job")
def _perform(job: _Job) -> int:
    return int(job.text)


def _failures(handle: Callable[[], object], count: int) -> Side:
    def work() -> None:
        for _ in range(count):
            try:
                _perform(_Job("two"))
            except ValueError:
                handle()

    return timed(work, count)


def _failure_sides() -> dict[str, Side]:
    plain, formatting = _failures(int, 10_000), _failures(traceback.format_exc, 500)
    return {"over untraced": lambda: traced(plain)() - plain(), "format_exc": formatting}


def _start_up_sides() -> dict[str, Side]:
    folder = tempfile.TemporaryDirectory()
    script = os.path.join(folder.name, "empty.py")
    open(script, "w").close()
    cached = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder.name}

    def python(*words: str) -> Side:
        return timed(
            lambda: (folder, subprocess.run([sys.executable, *words, script], env=cached, check=True))
        )

    return {"traced": python("-m", "tracer", "run"), "python": python()}


BUDGETS = [
    overhead("code that builds no ops", 1.01, _ordinary_code, *_ENGINES),
    overhead("raise and catch through one frame", 1.20, partial(_raising, 1), *_ENGINES),
    overhead("raise and catch through twenty frames", 1.30, partial(_raising, 20), *_ENGINES),
    Budget("each of 10,000 handled failures", _failure_sides, (), at_most=30e-6, rounds=9),
    Budget("the same against format_exc", _failure_sides, ("format_exc",), rounds=9),
    Budget("start-up on an empty script", _start_up_sides, ("python",), at_most=2.5, rounds=41),
]
