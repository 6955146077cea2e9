"""What the core gives adapters to record with at little cost."""

import gc
import os
import sys
import weakref
from functools import partial

import pytest

from tracer._capture.core import core


class Op:
    pass


class SubOp(Op):
    pass


def test_ops_are_found_in_the_variables_of_a_call():
    def call(plain, *args, **keywords):
        def _closure():
            return plain

        return core.instances_in(sys._getframe(), (Op,))

    ops = [Op() for _ in range(5)]
    found = call(ops[0], ops[1], [ops[2], [Op()]], {"a": ops[3]}, SubOp(), name=ops[4], deeper=[Op()])
    assert found == ops


@pytest.mark.parametrize("container", [list, tuple, lambda items: dict(enumerate(items))])
def test_a_long_container_is_data_unless_it_ends_in_an_op(container):
    op = Op()
    assert core.instances_in([container([op, *range(63)])], (Op,)) == [op]
    assert core.instances_in([container([op, *range(64)])], (Op,)) == []
    assert core.instances_in([container([*range(64), op])], (Op,)) == [op]


def test_the_search_runs_no_code_of_a_metaclass():
    class Unhashable(type):
        __hash__ = None

    assert core.instances_in([Unhashable("Odd", (), {})()], (Op,)) == []


@pytest.mark.parametrize("is_in_a_cycle", [False, True])
def test_a_kept_value_goes_when_it_is_replaced_or_its_holder_dies(is_in_a_cycle):
    holder, first, second = Op(), Op(), Op()
    holder.itself = holder if is_in_a_cycle else None
    assert core.kept_with(holder) is core.kept_with(1) is None
    core.keep_with(holder, first)
    core.keep_with(holder, second)
    alive = [weakref.ref(first), weakref.ref(second)]
    del first, second
    assert alive[0]() is None
    assert core.kept_with(holder) is alive[1]() is not None
    del holder
    gc.collect()
    assert alive[1]() is None


def test_nothing_can_be_kept_with_an_object_that_takes_no_weak_reference():
    with pytest.raises(TypeError, match="weak reference"):
        core.keep_with(1, Op())


def test_a_call_is_outside_a_function_once_another_folder_stands_between_them():
    folder = os.path.join("engine", "")
    engine = {}
    source = "def eager(call): return call()\ndef other(call): return call()\ndef probed(): return test()"
    exec(compile(source, f"{folder}frame.py", "exec"), engine)
    eager, other, probed = engine["eager"], engine["other"], engine["probed"]
    engine["test"] = partial(core.is_outside, {id(eager.__code__): eager.__code__}, folder, None)
    assert other(probed)
    assert not eager(probed)
    assert not eager(partial(other, probed))
    assert eager(lambda: probed())


def test_the_self_of_a_caller_is_given_only_if_that_frame_runs_the_method():
    def look():
        return [core.self_at(depth, Model.call.__code__) for depth in (0, 1, 2, 3, 10_000)]

    class Model:
        def __init__(self):
            self.seen = self.call()

        def call(self):
            return (lambda: self and look())()  # which puts `self` in a cell

    model = Model()
    assert model.seen == [None, None, model, None, None]
