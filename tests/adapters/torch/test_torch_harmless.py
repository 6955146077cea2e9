"""A trace leaves the program's hooks as they are, and none of its own behind."""

import sys

import pytest

import tracer
from tests.support import blamed_line, caught, lines_of

torch = pytest.importorskip("torch", minversion="2.14", reason="PyTorch is large and optional")


def inner():
    return torch.ones(3, requires_grad=True).clone()


def listing_in(names):
    return torch.autograd.graph.node_creation_hook(lambda node: names.append(node.name()))


def test_a_trace_that_ends_inside_the_programs_hooks_leaves_them_on():
    x, first, second = inner(), [], []
    trace = tracer.trace().start()
    with listing_in(first):
        with listing_in(second):
            trace.stop()
            assert not x.sin().grad_fn.metadata
        x.cos()
    x.exp()
    assert (first, second) == (["SinBackward0", "CosBackward0"], ["SinBackward0"])


def test_a_hook_that_ends_inside_a_trace_is_off():
    x, names = inner(), []
    with listing_in(names):
        trace = tracer.trace().start()
        x.sin()
    later = x.cos()
    trace.stop()
    x.exp()
    assert names == ["SinBackward0"]
    assert later.grad_fn.metadata


def test_a_backward_pass_after_the_trace_runs_nothing_of_the_tracer():
    with tracer.trace():
        loss = inner().exp().sum()
    modules = set()
    sys.setprofile(lambda frame, *_: modules.add(frame.f_globals["__name__"].partition(".")[0]))
    try:
        loss.backward()
    finally:
        sys.setprofile(None)
    assert "torch" in modules and "tracer" not in modules


def test_a_graph_from_an_earlier_trace_is_explained_in_a_later_one():
    with tracer.trace():
        gate = inner().sigmoid()
        gate += 1
    with tracer.trace():
        assert blamed_line(caught(gate.sum().backward)) == "gate = inner().sigmoid()"


def test_explaining_a_failure_takes_no_hook_id_and_calls_no_torch_function():
    def observe():
        calls = []

        class Watched(torch.Tensor):
            @classmethod
            def __torch_function__(cls, function, types, args=(), kwargs=None):
                calls.append(function)
                with torch._C.DisableTorchFunctionSubclass():
                    return function(*args, **(kwargs or {}))

        leaf = torch.ones(3).as_subclass(Watched).requires_grad_()
        first = leaf.register_hook(lambda _: None)
        gate = leaf.sigmoid()
        gate += 1
        error = caught(gate.sum().backward)
        # A module's pickle holds the ids of its hooks.
        return error, leaf.register_hook(lambda _: None).id - first.id, len(calls)

    _, *untraced = observe()
    with tracer.trace():
        error, *traced = observe()
    assert traced == untraced
    assert "gate = leaf.sigmoid()" in lines_of(tracer.explain(error).origin)
