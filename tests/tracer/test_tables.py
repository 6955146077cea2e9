"""What adapters keep origins with: set_origin, WeakTable and BoundedTable."""

import copy
import gc
import pickle
import threading
import weakref

import pytest

import tracer
from tests.support import Node, blamed_line, caught, evaluate, fail, warns_once
from tracer import BoundedTable, Origin, WeakTable, origin_of, set_origin


class Plain:
    pass


class Slotted:
    __slots__ = ("__tracer_origin__",)


class Expression:
    """Like an engine's op, it takes every operator and attribute for itself."""

    __hash__ = None

    def __eq__(self, other):
        raise AssertionError

    def __getattr__(self, name):
        raise AssertionError

    def __setattr__(self, name, value):
        raise AssertionError


def origin_at(lineno):
    return Origin.from_frames([("app.py", lineno, "main", "build()")])


@pytest.mark.parametrize("kind", [Plain, Slotted, Expression])
def test_an_origin_is_set_replaced_and_taken_away(kind):
    op = kind()
    assert origin_of(op) is None
    for origin in (origin_at(1), tracer.capture(), None, origin_at(2)):
        set_origin(op, origin)
        assert origin_of(op) is origin


@pytest.mark.parametrize("kind", [Plain, Slotted])
def test_an_origin_goes_with_its_op_or_when_it_is_replaced(kind):
    op, origins = kind(), [origin_at(1), origin_at(2)]
    first, second = map(weakref.ref, origins)
    set_origin(op, origins.pop(0))
    set_origin(op, origins.pop(0))
    assert (first(), second()) == (None, origin_of(op))
    del op
    assert second() is None


def test_setting_an_origin_changes_nothing_in_the_op():
    op = Plain()
    before = pickle.dumps(op)
    set_origin(op, tracer.capture())
    assert pickle.dumps(op) == before
    assert origin_of(copy.copy(op)) is None


def test_an_origin_runs_no_code_of_the_ops_metaclass():
    class Columns(type):
        def __getattr__(cls, name):
            raise AssertionError

    op, origin = Columns("Row", (), {})(), tracer.capture()
    assert origin_of(op) is None
    set_origin(op, origin)
    assert origin_of(op) is origin


def test_a_copied_origin_is_the_one_that_is_blamed(traced):
    written = Node(int)
    rewritten = Node(fail)
    set_origin(rewritten, origin_of(written))
    assert blamed_line(caught(evaluate, rewritten)) == "written = Node(int)"


@pytest.mark.parametrize("arguments", [(), (Plain(),), (Plain(), "app.py:1"), (Plain(), None, None)])
def test_set_origin_refuses_other_arguments(arguments):
    with pytest.raises(TypeError, match="set_origin"):
        set_origin(*arguments)


def test_an_op_that_cannot_carry_an_origin_is_said_once():
    with warns_once("tuple objects cannot carry an origin"):
        set_origin((1,), tracer.capture())
        set_origin((2,), tracer.capture())


def in_threads(work):
    errors = []

    def guarded():
        try:
            work()
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=guarded) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert errors == []


@pytest.mark.parametrize("kind", [Plain, Slotted])
def test_threads_that_set_and_read_the_origin_of_one_op(kind):
    op = kind()

    def work():
        for _ in range(20_000):
            set_origin(op, Origin.from_frames([]))
            assert type(origin_of(op)) is Origin

    in_threads(work)


def test_a_weak_table_goes_by_identity():
    table, key, other = WeakTable(), Expression(), Expression()
    table[key] = 1
    table[key] = 0
    assert (table.get(key), key in table, len(table)) == (0, True, 1)
    assert (table.get(other), other in table, table.get(None)) == (None, False, None)


@pytest.mark.parametrize("in_a_cycle", [False, True])
def test_an_entry_of_a_weak_table_goes_with_its_key(in_a_cycle):
    table, key = WeakTable(), Plain()
    table[key] = Plain()
    value = weakref.ref(table.get(key))
    if in_a_cycle:
        key.itself = key
    del key
    if in_a_cycle:
        gc.collect()
    assert (len(table), value()) == (0, None)
    assert not any(Plain() in table for _ in range(100))


def test_a_weak_table_refuses_a_key_whose_end_it_cannot_see():
    table = WeakTable()
    with pytest.raises(TypeError, match="weak reference"):
        table[1, 2] = 3
    assert len(table) == 0


def test_a_bounded_table_goes_by_equality():
    table = BoundedTable(4)
    table["a", 1] = 1
    table["b"] = 2
    assert (table.get(("a", 1.0)), table.get("c"), "b" in table, table.values()) == (1, None, True, [1, 2])
    assert (table.pop("b"), table.pop("b"), len(table)) == (2, None, 1)


@pytest.mark.parametrize("limit", [1, 2, 3, 4, 7, 100])
def test_a_bounded_table_keeps_at_least_its_newest_three_quarters(limit):
    table = BoundedTable(limit)
    for number in range(5 * limit):
        table[number] = number
        assert min(number + 1, limit * 3 / 4) <= len(table) <= limit
        assert table.values() == list(range(number + 1 - len(table), number + 1))


def test_an_entry_that_is_set_again_counts_as_new():
    table = BoundedTable(3)
    for key in "abcad":
        table[key] = key
    assert table.values() == ["c", "a", "d"]


@pytest.mark.parametrize("limit", [0, -1, 2.5, "8", None])
def test_a_bounded_table_needs_a_positive_limit(limit):
    with pytest.raises(ValueError, match="1 or more"):
        BoundedTable(limit)


def test_threads_that_fill_a_bounded_table():
    table = BoundedTable(16)

    def work():
        for number in range(5000):
            table[threading.get_ident(), number] = number

    in_threads(work)
    assert len(table) <= 16


def test_the_tables_take_type_arguments():
    assert len(WeakTable[Origin]()) == len(BoundedTable[str, Origin](1)) == 0
