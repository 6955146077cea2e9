"""Each path through the core leaves the reference counts of what it touches as they were."""

import asyncio
import gc
import sys
import threading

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


def while_running():
    with tracer.running(PARENT, "op", within=PARENT):
        Node(int)


def fetched():
    with tracer.trace(stack_fetcher=lambda: PARENT):
        Node(int)


def in_a_thread():
    thread = threading.Thread(target=Node, args=[int])
    thread.start()
    thread.join()


def in_tasks():
    async def child():
        asyncio.get_running_loop().call_soon(Node, int)
        fail()

    async def main():
        await asyncio.gather(child(), return_exceptions=True)

    asyncio.run(main())


PARENT = tracer.capture()
PATHS = {
    "capture": tracer.capture,
    "deep": lambda: deep(300),
    "slot": Slotted,
    "weak": lambda: tracer.origin_of(Node(int)),
    "rebuilt": rebuilt,
    "failure": lambda: caught(evaluate, Node(fail)),
    "nested": lambda: evaluate(Node(lambda: Node(int))),
    "running": while_running,
    "fetcher": fetched,
    "thread": in_a_thread,
    "tasks": in_tasks,
}


@pytest.mark.parametrize("name", PATHS)
def test_no_reference_is_leaked(traced, name):
    def totals_after(count):
        for _ in range(count):
            PATHS[name]()
        gc.collect()
        objects = gc.get_objects()
        ours = [each for each in objects if type(each) in (tracer.Origin, Node, Slotted)]
        return len(objects), sum(map(sys.getrefcount, ours)), sys.getrefcount(evaluate.__code__)

    # The first rounds fill the cache of the 256 newest origins.
    *_, before, after = [totals_after(300) for _ in range(3)]
    assert all(late - early < 100 for early, late in zip(before, after, strict=True)), (before, after)


def test_an_op_in_a_cycle_is_collected_with_its_origin(traced):
    node = Node(int)
    node.work = node
    origin = tracer.origin_of(node)
    held = sys.getrefcount(origin)
    del node
    gc.collect()
    assert sys.getrefcount(origin) == held - 1
