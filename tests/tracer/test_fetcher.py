import traceback

import numpy as np
import pytest

import executor
import tracer
from tests.support import Node, blamed_line, caught, evaluate, fail, note_of, warns_once


def divide_by_zero():
    return (executor.asarray([1.0]) / 0).compute(check_nan_inf=True)


@pytest.mark.parametrize(
    "failure",
    [
        lambda: evaluate(Node(fail)),
        lambda: executor.apply(fail).compute(),
        lambda: executor.placeholder("x").compute(),
        lambda: executor.placeholder("x", shape=[2]).compute({"x": [1]}),
        lambda: executor.placeholder("x").compute({"x": 1, "y": 2}),
        lambda: executor.cond(executor.asarray(True), lambda: 1, lambda: (1, 2)),
        lambda: executor.function(lambda x: x @ np.ones(3))(executor.asarray([1])).compute(),
        divide_by_zero,
    ],
)
def test_every_kind_of_failure_shows_the_fetched_frames(failure):
    with tracer.trace(stack_fetcher=lambda: [("steps.yaml", 3, "clean", "- clean: all")]):
        note = note_of(caught(failure))
    frames = '\nTraceback (most recent call last):\n  File "steps.yaml", line 3, in clean\n    - clean: all'
    assert note.endswith(f"built here:{frames}")


@pytest.mark.parametrize("fetcher", [fail, lambda: 3, lambda: [("only a name",)]])
def test_a_broken_fetcher_warns_once_and_the_stack_is_used(fetcher):
    with warns_once("stack_fetcher"), tracer.trace(stack_fetcher=fetcher):
        Node(fail)
        node = Node(fail)
        assert blamed_line(caught(evaluate, node)) == "node = Node(fail)"


def test_none_stands_for_the_stack_and_the_fetcher_ends_with_its_trace():
    with tracer.trace(stack_fetcher=lambda: None):
        with tracer.trace(stack_fetcher=lambda: [("inner.yaml", 1, "step")]):
            assert tracer.capture().location() == ("inner.yaml", 1)
        assert tracer.capture().location()[0] == __file__
    assert tracer.capture().location()[0] == __file__


@pytest.mark.parametrize("fetcher", [tracer.capture, traceback.extract_stack])
def test_no_frame_of_the_machinery_is_shown(fetcher):
    with tracer.trace(stack_fetcher=fetcher, full=True):
        frames = tracer.origin_of(Node(fail)).frames()
    assert __file__ in [frame.filename for frame in frames]
    assert not [frame for frame in frames if frame.filename.startswith(tracer.__path__[0])]
