"""Each path through the core leaves the reference counts of what it touches as they were."""

import asyncio
import gc
import operator
import sys
import threading
from itertools import pairwise

import pytest

import tracer
from tests.support import Node, caught, evaluate, fail


@tracer.builds
class Slotted:
    __slots__ = ("__tracer_origin__",)

    def __init__(self):
        pass


def deep(left):
    return deep(left - 1) if left else tracer.capture()


def rebuilt():
    node = Node(int)
    node.__init__(int)
    return tracer.origin_of(node)


def while_running():
    with tracer.running(PARENT, "op", within=PARENT):
        return tracer.origin_of(Node(int))


def fetched():
    with tracer.trace(stack_fetcher=lambda: PARENT):
        return tracer.origin_of(Node(int))


def failed():
    node = Node(fail)
    caught(evaluate, node)
    return tracer.origin_of(node)


def replaced():
    node = Node(int)
    tracer.set_origin(node, PARENT)
    return tracer.origin_of(node)


def in_a_thread():
    thread = threading.Thread(target=Node, args=[int])
    thread.start()
    thread.join()
    return tracer.origin_of(thread)


def in_tasks():
    async def child():
        asyncio.get_running_loop().call_soon(Node, int)
        fail()

    async def main():
        task = asyncio.create_task(child())
        await asyncio.gather(task, return_exceptions=True)
        return tracer.origin_of(task)

    return asyncio.run(main())


PARENT = tracer.capture()
# Each returns an origin that it made: the garbage collector cannot find them.
PATHS = {
    "capture": tracer.capture,
    "deep": lambda: deep(300),
    "slot": lambda: tracer.origin_of(Slotted()),
    "weak": lambda: tracer.origin_of(Node(int)),
    "rebuilt": rebuilt,
    "replaced": replaced,
    "failure": failed,
    "nested": lambda: tracer.origin_of(evaluate(Node(lambda: Node(int)))),
    "running": while_running,
    "fetcher": fetched,
    "thread": in_a_thread,
    "tasks": in_tasks,
}


@pytest.mark.parametrize("name", PATHS)
def test_no_reference_is_leaked(traced, name):
    def totals_after(count):
        for _ in range(count):
            origin = PATHS[name]()
        assert isinstance(origin, tracer.Origin)
        gc.collect()
        references = map(sys.getrefcount, [origin, PARENT, tracer.Origin, evaluate.__code__])
        # In one call, or the list could hold a tuple that another thread is filling, which then fails.
        return sum(map(len, map(operator.call, [gc.get_objects]))), *references

    # A leak grows in every round. Caches, and threads that other tests left, do not.
    rounds = [totals_after(300) for _ in range(4)]
    for totals in zip(*rounds, strict=True):
        assert min(late - early for early, late in pairwise(totals)) < 100, rounds


def test_an_op_in_a_cycle_is_collected_with_its_origin(traced):
    node = Node(int)
    node.work = node
    origin = tracer.origin_of(node)
    held = sys.getrefcount(origin)
    del node
    gc.collect()
    assert sys.getrefcount(origin) == held - 1
