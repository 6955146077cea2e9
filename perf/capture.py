"""The time of a whole probe, and the memory of origins. Ops are kept, as an engine keeps them."""

from __future__ import annotations

import _thread
import gc
import struct
import sys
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

_LEVELS = 9_000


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
    from jaxlib.xla_client import Traceback

    found = {"JAX": at_depth(depth, Traceback.get_traceback, 10_000)}
    if find_spec("torch"):
        from torch._C._profiler import gather_traceback

        found["PyTorch"] = at_depth(depth, partial(gather_traceback, True, False, False), 10_000)
    return found


@tracer.builds
class Op:
    __slots__ = ("__tracer_origin__",)

    def __init__(self) -> None:
        pass


def _probe_sides() -> dict[str, Side]:
    building = at_depth(30, Op, 10_000)
    return {"probe": lambda: traced(building)() - building(), **peers(30)}


def _memory_sides(ops: int) -> dict[str, Side]:
    def allocated() -> float:
        tracemalloc.start()
        x = executor.placeholder("x")
        for _ in range(ops):
            x = -x
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size / ops

    slot = struct.calcsize("P")  # an op has it whether it is traced or not
    return {"origin": lambda: traced(allocated)() - allocated() + slot}


def _recursion_sides() -> dict[str, Side]:
    def descend(left: int, ops: list[Op]) -> None:
        ops.append(Op())
        if left > 1:
            descend(left - 1, ops)

    def allocated() -> float:
        ops: list[Op] = []
        tracemalloc.start()
        descend(_LEVELS, ops)
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size / _LEVELS

    sys.setrecursionlimit(_LEVELS + 1000)
    return {"op and origin": traced(allocated)}


BUDGETS = [
    Budget("a whole probe, depth 30", _probe_sides, ("JAX",), at_most=0.25, rounds=41, needs=("jax",)),
    Budget(
        "memory for each of a million ops",
        partial(_memory_sides, 1_000_000),
        (),
        at_most=16,
        unit="byte",
        rounds=1,
        smaller=Budget("memory for each of 10,000 ops", partial(_memory_sides, 10_000), (), unit="byte"),
    ),
    Budget(
        f"memory for each op of a {_LEVELS:,}-deep recursion",
        _recursion_sides,
        (),
        at_most=1000,
        unit="byte",
        rounds=1,
        warm_ups=0,  # a warm-up could leave the stacks cached, and the counted round would get them free
    ),
]
