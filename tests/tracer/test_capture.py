"""capture() against the tracebacks that the interpreter itself gives."""

import _thread
import gc
import queue
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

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


def test_interning_survives_the_growth_of_the_table():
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
