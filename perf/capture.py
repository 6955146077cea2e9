"""capture() beside its peers. Snapshots are kept, as an engine keeps them."""

from __future__ import annotations

import _thread
import traceback
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import repeat
from queue import SimpleQueue
from time import perf_counter

import tracer

from .budget import Budget, Side

PEERS = ("JAX", "PyTorch")


def at_depth(depth: int, function: Callable[[], object], calls: int) -> Side:
    """Calls `function` under exactly `depth` frames, each of another function, in a thread of its own."""
    results: SimpleQueue[float] = SimpleQueue()

    def innermost() -> None:
        start = perf_counter()
        kept = [function() for _ in repeat(None, calls)]
        results.put((perf_counter() - start) / len(kept))

    outermost = innermost
    for _ in range(depth - 1):
        outermost = eval("lambda: inner()", {"inner": outermost})

    def sample() -> float:
        _thread.start_new_thread(outermost, ())
        return results.get()

    return sample


def peers(depth: int) -> dict[str, Side]:
    found = {}
    if find_spec("jax"):
        from jaxlib.xla_client import Traceback

        found["JAX"] = at_depth(depth, Traceback.get_traceback, 20_000)
    if find_spec("torch"):
        from torch._C._profiler import gather_traceback

        found["PyTorch"] = at_depth(depth, partial(gather_traceback, True, False, False), 20_000)
    return found


def _sides(depth: int) -> dict[str, Side]:
    return {
        "tracer": at_depth(depth, tracer.capture, 20_000),
        **peers(depth),
        "extract_stack": at_depth(depth, traceback.extract_stack, 100),
    }


BUDGETS = [
    Budget(f"capture, depth {depth}", partial(_sides, depth), PEERS, times_as_fast=times, rounds=41)
    for depth, times in [(10, 10), (30, 10), (100, 6)]
]
