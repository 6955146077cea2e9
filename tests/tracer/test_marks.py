"""@tracer.builds and @tracer.runs."""

import asyncio
import functools
import gc
import pickle
import sys
import weakref
from dataclasses import dataclass
from typing import NamedTuple

import pytest

import tracer
from tests.support import Node, blamed_line, caught, evaluate, fail, lines_of, note_of, warns_once


@tracer.builds
class Plain:
    def __init__(self, value):
        self.value = value


@tracer.builds
class Slotted:
    __slots__ = ("__weakref__", "value")

    def __init__(self, value):
        self.value = value


@tracer.builds
class WithOriginSlot:
    __slots__ = ("__tracer_origin__", "__weakref__", "value")

    def __init__(self, value):
        self.value = value


@tracer.builds
@dataclass(frozen=True)
class Frozen:
    value: int


@tracer.builds
@dataclass(frozen=True, slots=True, weakref_slot=True)
class FrozenSlotted:
    value: int


@tracer.builds
@dataclass
class Unhashable:
    value: int


@tracer.builds
class OnlyNew(frozenset):
    def __new__(cls, value):
        return super().__new__(cls, [value])


@tracer.builds
class SelfInACell:
    def __init__(self, value):
        self.value = (lambda: self and value)()


class Unmarked:
    def __init__(self, value):
        self.value = value


@tracer.builds
class Inheriting(Unmarked):
    pass


class Subclass(Plain):
    def __init__(self, value):
        super().__init__(value)


@tracer.builds
def factory(value):
    return Unmarked(value)


PICKLED = [Plain, Slotted, Frozen, FrozenSlotted, Unhashable, SelfInACell, Inheriting, Subclass, factory]
BUILDERS = [*PICKLED, WithOriginSlot, OnlyNew]


def built_at(op):
    return lines_of(tracer.origin_of(op))[-1]


@pytest.mark.parametrize("build", BUILDERS)
def test_an_op_gets_the_line_that_built_it_only_while_tracing(build):
    before = build(1)
    with tracer.trace():
        ops = [build(1) for _ in range(100)]
    after = build(1)
    assert {built_at(op) for op in ops} == {"ops = [build(1) for _ in range(100)]"}
    assert tracer.origin_of(before) is tracer.origin_of(after) is None


@pytest.mark.parametrize("build", PICKLED)
def test_pickles_are_unchanged(build):
    with tracer.trace():
        op = build(1)
    assert pickle.dumps(op) == pickle.dumps(build(1))


@pytest.mark.parametrize("build", BUILDERS)
def test_an_op_dies_with_its_last_reference(traced, build):
    reference = weakref.ref(build(1))
    assert reference() is None


def test_equal_ops_stay_equal_and_keep_their_own_origins(traced):
    one = Frozen(1)
    other = Frozen(1)
    assert (one, hash(one)) == (other, hash(other))
    assert (built_at(one), built_at(other)) == ("one = Frozen(1)", "other = Frozen(1)")


def test_an_object_at_the_address_of_a_dead_op_has_no_origin(traced):
    addresses = {id(op) for op in [Plain(1) for _ in range(1000)]}
    later = [Unmarked(1) for _ in range(1000)]
    assert addresses & set(map(id, later))
    assert not any(map(tracer.origin_of, later))


def test_an_inherited_constructor_marks_neither_the_base_nor_a_sibling(traced):
    class Sibling(Unmarked):
        pass

    assert tracer.origin_of(Unmarked(1)) is tracer.origin_of(Sibling(1)) is None


def test_marks_return_their_target_unchanged():
    def function(node):
        pass

    code = function.__code__
    assert tracer.builds(function) is tracer.runs("node")(function) is function
    assert (function.__code__, vars(function)) == (code, {})


def test_a_mark_keeps_nothing_alive():
    @tracer.builds
    class Temporary:
        def __init__(self):
            pass

    with tracer.trace():
        Temporary()
        reference = weakref.ref(Temporary)
        del Temporary
        gc.collect()
        assert reference() is None


def test_methods_and_wrapped_functions_can_be_factories(traced):
    class Graph:
        @tracer.builds
        def __add__(self, other):
            return Unmarked(1) if other else NotImplemented

        @tracer.builds
        @classmethod
        def of_class(cls):
            return Unmarked(1)

        @staticmethod
        @tracer.builds
        def static():
            return Unmarked(1)

        @tracer.builds
        @property
        def prop(self):
            return Unmarked(1)

        @tracer.builds
        @functools.cached_property
        def cached(self):
            return Unmarked(1)

    graph = Graph()
    ops = [graph + 1, Graph.of_class(), Graph.static(), graph.prop, graph.cached]
    assert all(built_at(op).startswith("ops = [") for op in ops)
    assert len(set(map(tracer.origin_of, ops))) == 5
    assert isinstance(caught(lambda: graph + 0), TypeError)


def test_a_marked_init_marks_its_instance(traced):
    class Job:
        @tracer.builds
        def __init__(self):
            pass

    job = Job()
    assert built_at(job) == "job = Job()"


def test_coroutine_and_generator_functions_can_be_factories(traced):
    @tracer.builds
    async def later():
        await asyncio.sleep(0)
        return Unmarked(1)

    @tracer.builds
    def several():
        yield Unmarked(1)

    async def main():
        return await later()

    (op,) = several()
    assert built_at(op) == "(op,) = several()"
    assert built_at(asyncio.run(main())) == "return await later()"


def test_an_op_that_a_factory_passes_on_keeps_its_origin(traced):
    passes_on = tracer.builds(lambda op: op)
    op = Plain(1)
    assert built_at(passes_on(op)) == "op = Plain(1)"


def test_a_constructor_that_fills_the_slot_has_the_last_word(traced):
    class Derived(WithOriginSlot):
        def __init__(self, source):
            self.__tracer_origin__ = tracer.origin_of(source)
            super().__init__(source.value)

    source = WithOriginSlot(1)
    assert built_at(Derived(source)) == "source = WithOriginSlot(1)"


def test_origin_of_asks_a_property_but_never_getattr():
    origin = tracer.capture()

    class Handle:
        __tracer_origin__ = property(lambda self: origin)

    class Proxy:
        def __getattr__(self, name):
            pytest.fail("asked the proxy")

    assert tracer.origin_of(Handle()) is origin
    assert tracer.origin_of(Proxy()) is tracer.origin_of(3) is None


def test_a_constructor_that_keeps_its_locals_sees_no_change(traced):
    @tracer.builds
    class Layer:
        def __init__(self, width):
            self.settings = locals()
            del self.settings["self"]

    assert Layer(3).settings == {"width": 3}


def test_an_op_that_cannot_carry_an_origin_is_named_once(traced):
    @tracer.builds
    class Pair(NamedTuple):
        left: int

    with warns_once("Pair objects cannot carry an origin", "__weakref__", "tracer.attach"):
        pairs = [Pair(1), Pair(2)]
    assert tracer.origin_of(pairs[0]) is None


def test_a_target_written_in_c_is_named_once_when_tracing_starts():
    assert tracer.builds(len) is len
    with warns_once("cannot probe len", "written in C", "tracer.capture()"):
        for _ in range(2):
            tracer.trace().start().stop()


def test_runs_refuses_an_argument_that_is_not_there():
    with pytest.raises(ValueError, match="has no argument 'job'; it has node"):
        tracer.runs("job")(lambda node: None)
    with pytest.raises(TypeError, match="name of the argument"):
        tracer.runs(evaluate)


def test_a_failure_belongs_to_the_innermost_op(traced):
    bad = Node(fail)
    error = caught(evaluate, Node(print, Node(int), Node(abs, bad)))
    assert blamed_line(error) == "bad = Node(fail)"
    assert note_of(error).startswith("\nThe failing operation, Node, was built here:\n")


def test_an_op_without_an_origin_does_not_pass_the_blame_on():
    early = Node(fail)
    with tracer.trace():
        error = caught(evaluate, Node(abs, early))
    assert tracer.explain(error).origins == ()
    assert "built before `tracer.trace()` started" in note_of(error)


def test_runs_finds_a_keyword_argument_that_is_rebound_or_in_a_cell(traced):
    class Engine:
        @tracer.runs("node")
        def run(self, *rest, node=None):
            work = (lambda: node.work)()
            node = None
            work()

    node = Node(fail)
    assert blamed_line(caught(Engine().run, 1, 2, node=node)) == "node = Node(fail)"
    assert tracer.explain(caught(Engine().run)) is None


def test_runs_does_not_keep_its_arguments_alive(traced):
    @tracer.runs("node")
    def run(node):
        reference = weakref.ref(node)
        del node
        return reference()

    result = run(Node(int))
    assert result is None


def test_runs_on_a_generator(traced):
    @tracer.runs("node")
    def stream(node):
        yield 1
        yield node.work()

    node = Node(fail)
    items = stream(node)
    next(items)
    meanwhile = tracer.capture()
    assert lines_of(meanwhile) == ["meanwhile = tracer.capture()"]
    assert blamed_line(caught(next, items)) == "node = Node(fail)"


def test_interleaved_coroutines_blame_their_own_ops(traced):
    @tracer.runs("node")
    async def run(node):
        await asyncio.sleep(0)
        node.work()

    async def main():
        first = Node(fail)
        second = Node(fail)
        return await asyncio.gather(run(first), run(second), return_exceptions=True)

    assert list(map(blamed_line, asyncio.run(main()))) == ["first = Node(fail)", "second = Node(fail)"]


def test_an_op_built_by_a_running_op_continues_its_origin(traced):
    def spawn():
        return Node(fail)

    parent = Node(spawn)
    lines = lines_of(tracer.origin_of(evaluate(parent)))
    assert (lines[0], lines[-1]) == ("parent = Node(spawn)", "return Node(fail)")


def test_ops_that_respawn_use_bounded_memory(traced):
    def respawn():
        return Node(respawn)

    node, origins = Node(respawn), []
    for _ in range(3000):
        node = evaluate(node)
        origins.append(weakref.ref(tracer.origin_of(node)))
    assert sum(origin() is not None for origin in origins) < 350
    lines = lines_of(tracer.origin_of(node))
    assert len(lines) < 350
    assert (lines[0], lines[-1]) == ("node, origins = Node(respawn), []", "return Node(respawn)")


def test_a_recursion_error_stays_the_programs_own(traced):
    node = Node(int)
    for _ in range(sys.getrecursionlimit()):
        node = Node(abs, node)
    error = caught(evaluate, node)
    assert type(error) is RecursionError
    assert tracer.explain(error) is None or blamed_line(error) == "node = Node(abs, node)"


def test_a_failure_near_the_recursion_limit_is_not_blamed_on_an_outer_op(traced):
    def retreat(room):
        # Succeeds only where `room` more frames fit, which leaves too few to format a report.
        return retreat(room - 1) if room else None

    def near_the_limit():
        try:
            return near_the_limit()
        except RecursionError:
            retreat(12)
        return evaluate(bad)

    bad = Node(fail)
    error = caught(evaluate, Node(near_the_limit))
    assert type(error) is ValueError
    assert tracer.explain(error) is None or blamed_line(error) == "bad = Node(fail)"


@pytest.mark.parametrize("slots", [False, True])
def test_a_dataclass_that_extends_a_marked_class_while_tracing(traced, slots):
    @tracer.builds
    @dataclass(frozen=True)
    class Base:
        pass

    @dataclass(frozen=True, slots=slots)
    class Add(Base):
        left: int

    assert lines_of(tracer.origin_of(Add(1)))[-1].startswith("assert lines_of(")


def test_a_subclasss_constructor_is_no_part_of_the_origin(traced):
    class Wrapper(Node):
        def __init__(self):
            self.inner = Node(int)
            super().__init__(int)

    wrapper = Wrapper()
    assert lines_of(tracer.origin_of(wrapper)) == ["wrapper = Wrapper()"]
    assert lines_of(tracer.origin_of(wrapper.inner)) == ["wrapper = Wrapper()", "self.inner = Node(int)"]
