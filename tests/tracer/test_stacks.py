"""A capture builds on the one before it, which may have seen another thread's stack, or a dead one."""

import gc
import os
import random
import sys
import threading
import warnings

import pytest

import tracer


def check():
    origin, frame = tracer.capture(), sys._getframe(1)
    expected = []
    while frame is not None:
        expected.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    *outer, _ = origin._entries()
    assert [(call.code, line_at(call)) for call in reversed(outer)] == expected


def line_at(call):
    return next(line for start, end, line in call.code.co_lines() if start <= call.offset < end)


def descend(chance, depth, at_bottom):
    """Through frames of several kinds. Those that are compiled here die, and leave their addresses."""
    if chance.random() < 0.3:
        check()
    if depth == 0:
        return at_bottom()

    def deeper(*_):
        descend(chance, depth - 1, at_bottom)

    kind = chance.randrange(5)
    if kind == 0:
        next(map(deeper, [0]))
    elif kind == 1:
        next(deeper() for _ in [0])
    elif kind == 2:
        exec(compile("\n" * chance.randrange(3) + "deeper()", "<made>", "exec"), {"deeper": deeper})
    elif kind == 3:
        type("Made", (), {"__init__": deeper})()
    else:
        deeper()
    check()


def wander(seed, at_bottom=check, rounds=15):
    chance = random.Random(seed)
    for _ in range(rounds):
        descend(chance, chance.randrange(12), at_bottom)


def test_code_that_dies_between_captures():
    wander(0, gc.collect, rounds=3)
    wander(1, rounds=60)


def test_one_generator_that_several_callers_resume():
    def steps():
        while True:
            wander(0, rounds=1)
            yield

    generator = steps()
    wander(2, lambda: next(generator))


def test_threads_that_take_turns():
    barrier, finished = threading.Barrier(3, timeout=30), []

    def work(seed):
        wander(seed, lambda: (barrier.wait(), check()))
        finished.append(seed)

    threads = [threading.Thread(target=work, args=[seed]) for seed in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(finished) == [0, 1, 2]


@pytest.fixture
def no_adapters():
    """That for greenlets would add the parent's frames."""
    with tracer.trace(adapters="none"):
        yield


def test_greenlets_that_take_turns(no_adapters):
    greenlet = pytest.importorskip("greenlet")
    main = greenlet.getcurrent()
    workers = [greenlet.greenlet(lambda seed=seed: wander(seed, main.switch)) for seed in range(4)]
    while not all(worker.dead for worker in workers):
        for worker in workers:
            worker.switch()
            check()


def test_a_capture_inside_a_capture(load):
    """Reading a job can run the engine's code, and that can do anything."""
    engine = load("reentrant", "def serve(worker, work):\n    return work()")
    reads = []

    class Worker:
        is_reading = False

        @property
        def job(self):
            if not self.is_reading:
                self.is_reading = True
                wander(len(reads), rounds=1)
                self.is_reading = False
                reads.append(1)

    probe = tracer.Probe("reentrant:serve", handoff=tracer.Resumes("worker.job", None))
    with tracer.trace(adapters=[tracer.Adapter("reentrant", [probe])]):
        engine.serve(Worker(), lambda: wander(3, rounds=3))
    assert reads


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_a_child_that_is_forked_while_another_thread_captures():
    stop = threading.Event()

    def capture_until_stopped():
        while not stop.is_set():
            wander(4, rounds=1)

    thread = threading.Thread(target=capture_until_stopped)
    thread.start()
    try:
        for seed in range(5):
            with warnings.catch_warnings(action="ignore"):
                child = os.fork()
            if child == 0:
                status = 1
                try:
                    wander(seed, rounds=3)
                    status = 0
                finally:
                    os._exit(status)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.set()
        thread.join()
