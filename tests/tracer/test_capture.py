"""capture() against the tracebacks that the interpreter itself gives."""

import _thread
import gc
import queue
import random
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import tracer
from tests.support import caught, eager_frames, fail, lines_of

# Each public function reaches `leaf()` in its own way and passes the result on.
SHAPES = """
    import functools

    leaf = None

    class Thing:
        def __init__(self, now=False):
            self.value = leaf() if now else None
        def __add__(self, other):
            return leaf()
        def __getitem__(self, key):
            return leaf()
        def __getattr__(self, name):
            return leaf()
        def __enter__(self):
            return leaf()
        def __exit__(self, *error):
            pass
        def method(self, *args):
            return leaf()
        @property
        def prop(self):
            return leaf()

    def _items():
        yield leaf()

    def _relay():
        yield from _items()

    async def _inner():
        return leaf()

    async def _outer():
        return (await _inner(), 1)[0]

    def call():
        return (1, leaf(), 2)[1]

    def constructor():
        return Thing(True).value

    def operator():
        return (Thing() + 1, 2)[0]

    def subscript():
        thing = Thing()
        return thing["key"]

    def prop():
        return Thing().prop

    def missing_attribute():
        return Thing().missing

    def context_manager():
        with Thing() as value:
            return value

    def starred():
        return Thing().method(*[1, 2], **{})

    def several_lines():
        return (
            Thing()
            .method(
                1,

                2,
            )
        )

    def generator():
        for item in _relay():
            return item

    def generator_expression():
        return next(leaf() for _ in "x")

    def comprehension():
        return [(lambda: leaf())() for _ in "x"][0]

    def coroutine():
        try:
            _outer().send(None)
        except StopIteration as stop:
            return stop.value

    def through_c():
        return list(map(functools.partial(Thing().method), [1]))[0]

    def class_body():
        class Body:
            value = leaf()
        return Body.value

    def non_ascii():
        größe = ("日本語", leaf(), "é")
        return größe[1]

    def recursion(depth=20):
        return recursion(depth - 1) if depth else leaf()

    def deep(depth=600):
        return _deeper(depth - 1) if depth else leaf()

    def _deeper(depth):
        return deep(depth - 1)
"""
NAMES = [line[8:].partition("(")[0] for line in SHAPES.splitlines() if line.startswith("    def ")]


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith("_")])
def test_frames_are_those_of_the_traceback_cold_and_specialised(load, name):
    shapes = load("shapes", SHAPES)
    shape = getattr(shapes, name)
    shapes.leaf = fail
    expected = eager_frames(caught(shape), shapes.__file__)
    shapes.leaf = tracer.capture
    origins = [shape() for _ in range(100)]
    for origin in origins[0], origins[-1]:
        text = origin.format()
        assert text[text.index(f'  File "{shapes.__file__}"') :] == expected
    assert origins[0] == origins[-1]


def test_a_thread_has_only_its_own_frames():
    def work():
        return tracer.capture()

    with ThreadPoolExecutor(1) as pool:
        origin = pool.submit(work).result()
    assert lines_of(origin) == ["return tracer.capture()"]


def test_a_thread_with_no_python_frame_has_an_empty_origin():
    results = queue.SimpleQueue()
    _thread.start_new_thread(next, (map(results.put, iter(tracer.capture, None)),))
    origin = results.get()
    assert (origin.format(), origin.location()) == ("", None)


def test_threads_that_make_and_free_origins_at_once_each_get_their_own():
    def descend(depth):
        return descend(depth - 1) if depth else tracer.capture()

    def work(_):
        barrier.wait()
        return [len(descend(depth)._own_entries()) - depth for _ in range(2) for depth in range(300)]

    barrier = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        assert len({extra for extras in pool.map(work, range(4)) for extra in extras}) == 1


@pytest.mark.parametrize("seed", range(5))
def test_each_capture_on_a_random_walk_has_the_frames_that_python_reports(seed):
    """Successive stacks share their outer frames in every way, and frames reuse each other's addresses."""
    choose, left = random.Random(seed), [1500]

    def check():
        origin, frame, expected = tracer.capture(), sys._getframe(1), []
        while frame:
            expected.append((frame.f_code, frame.f_lasti))
            frame = frame.f_back
        assert [(call.code, call.offset) for call in origin._entries()][-2::-1] == expected

    def plain(depth):
        while left[0] > 0 and choose.random() < (0.7 if depth < 40 else 0.2):
            left[0] -= 1
            check()
            if choose.random() < 0.5:
                choose.choice(ways)(depth + 1)
            else:
                choose.choice(ways)(depth + 1)

    def generator(depth):
        yield plain(depth)

    def with_a_site(depth):
        with tracer.running(None, "no op"):
            plain(depth)

    def short_lived(depth):
        eval("plain(depth)", {"plain": plain, "depth": depth})

    ways = [
        plain,
        plain,
        with_a_site,
        short_lived,
        lambda n: next(generator(n)),
        lambda n: [*map(plain, [n])],
    ]
    while left[0] > 0:
        plain(0)


def test_a_frame_that_starts_to_run_an_op_is_noticed_though_the_stack_is_the_same():
    parent = tracer.capture()

    def nest(left):
        return nest(left - 1) if left else tracer.capture()

    def twice():
        with ExitStack() as stack:
            for is_running in (False, True):
                if is_running:
                    stack.enter_context(tracer.running(parent, "op"))
                yield nest(10)

    assert [origin._parent for origin in twice()] == [None, parent]


@pytest.mark.fresh_process
def test_an_origin_at_each_level_of_a_recursion_shares_the_outer_frames():
    def recurse(left, kept):
        kept.append(tracer.capture())
        return recurse(left - 1, kept) if left else tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        shallow, deep = recurse(200, []), recurse(800, [])
    finally:
        tracemalloc.stop()
    assert deep < 8 * shallow  # 16 times, if each held all its frames


def test_one_stack_gives_one_object():
    first, second = [tracer.capture() for _ in range(2)]
    assert first is second


def test_two_calls_on_one_line_differ():
    first, second = tracer.capture(), tracer.capture()
    assert first != second


def test_equal_code_in_two_files_is_told_apart():
    codes = [compile("capture()", name, "eval") for name in ("one.py", "two.py")]
    origins = [eval(code, {"capture": tracer.capture}) for code in codes]
    assert [origin.location() for origin in origins] == [("one.py", 1), ("two.py", 1)]


def many_sites(count):
    code = compile("[" + "capture(),\n" * count + "]", "sites.py", "eval")
    return code, lambda: eval(code, {"capture": tracer.capture})


def test_many_stacks_are_each_interned():
    _, build = many_sites(5000)
    first, second = [build() for _ in range(2)]
    assert all(one is other for one, other in zip(first, second, strict=True))
    assert [origin.location()[1] for origin in first] == list(range(1, 5001))


def test_unused_origins_and_their_code_are_freed_beyond_the_most_recent_256():
    code, build = many_sites(3000)
    origins = [weakref.ref(origin) for origin in build()]
    assert sum(origin() is not None for origin in origins) <= 256
    reference = weakref.ref(code)
    del code, build
    many_sites(256)[1]()
    gc.collect()
    assert reference() is None


def test_an_origin_holds_no_locals():
    def build():
        local = set()
        return tracer.capture(), weakref.ref(local)

    origin, local = build()
    assert local() is None
    assert origin.frames()[-1].name == "build"


def test_capture_takes_no_arguments():
    with pytest.raises(TypeError):
        tracer.capture(sys._getframe())
