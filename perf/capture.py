"""capture() beside its peers. Snapshots are kept, as an engine keeps them."""

from __future__ import annotations

import _thread
import gc
import struct
import traceback
import tracemalloc
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import repeat
from queue import SimpleQueue
from time import perf_counter

import executor
import tracer

from .budget import Budget, Side, traced

PEERS = ("JAX", "PyTorch")


def at_depth(depth: int, function: Callable[[], object], calls: int) -> Side:
    """Calls `function` under exactly `depth` frames, each of another function, in a thread of its own."""
    results: SimpleQueue[float] = SimpleQueue()
    kept: list[object] = []  # for the whole run, as a growing graph keeps them

    def innermost() -> None:
        f, turns = function, calls // 10
        start = perf_counter()
        kept.append([(f(), f(), f(), f(), f(), f(), f(), f(), f(), f()) for _ in repeat(None, turns)])
        middle = perf_counter()
        # The same loop without the calls, since it costs about as much as the fastest of them.
        kept.append([(f, f, f, f, f, f, f, f, f, f) for _ in repeat(None, turns)])
        results.put((2 * middle - start - perf_counter()) / calls)

    innermost.__code__ = innermost.__code__.replace()  # so that its calls specialise for this function alone
    outermost = innermost
    for _ in range(depth - 1):
        outermost = eval("lambda: inner()", {"inner": outermost})

    def sample() -> float:
        gc.disable()  # a collection would land on whichever side happened to start it
        _thread.start_new_thread(outermost, ())
        return results.get()

    return sample


def peers(depth: int) -> dict[str, Side]:
    found = {}
    if find_spec("jax"):
        from jaxlib.xla_client import Traceback

        found["JAX"] = at_depth(depth, Traceback.get_traceback, 10_000)
    if find_spec("torch"):
        from torch._C._profiler import gather_traceback

        found["PyTorch"] = at_depth(depth, partial(gather_traceback, True, False, False), 10_000)
    return found


def _sides(depth: int) -> dict[str, Side]:
    return {
        "tracer": at_depth(depth, tracer.capture, 10_000),
        **peers(depth),
        "extract_stack": at_depth(depth, traceback.extract_stack, 100),
    }


@tracer.builds
class _Op:
    __slots__ = ("__tracer_origin__",)

    def __init__(self) -> None:
        pass


def _probe_sides() -> dict[str, Side]:
    building = at_depth(30, _Op, 10_000)
    return {"probe": lambda: traced(building)() - building(), **peers(30)}


def _memory_sides() -> dict[str, Side]:
    def allocated() -> float:
        tracemalloc.start()
        x = executor.placeholder("x")
        for _ in range(1_000_000):
            x = -x
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size / 1_000_000

    slot = struct.calcsize("P")  # an op has it whether it is traced or not
    return {"origin": lambda: traced(allocated)() - allocated() + slot}


BUDGETS = [
    *(
        Budget(f"capture, depth {depth}", partial(_sides, depth), PEERS, times_as_fast=times, rounds=41)
        for depth, times in [(10, 10), (30, 10), (100, 6)]
    ),
    Budget("a whole probe, depth 30", _probe_sides, ("JAX",), at_most=0.25, rounds=41),
    Budget("memory for each of a million ops", _memory_sides, (), at_most=16, unit="byte", rounds=1),
]
