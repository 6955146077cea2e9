"""A failing `torch.fx` node shows the line that was traced into it, from PyTorch 2.5 on."""

import copy
import pickle

import pytest

import tracer
from tests.support import blamed_line, caught, lines_of

torch = pytest.importorskip("torch", minversion="2.5", reason="PyTorch is large and optional")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def project(x, w):
    return x @ w


class Net(torch.nn.Module):
    def forward(self, x, w):
        return project(torch.relu(x), w).sum()


@pytest.mark.parametrize("interpreted", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda module: module,
        copy.deepcopy,
        lambda m: torch.fx.Transformer(m).transform(),
        torch.fx.symbolic_trace,
    ],
)
def test_an_fx_node_shows_the_line_that_was_traced(traced, change, interpreted, capsys):
    module = change(torch.fx.symbolic_trace(Net()))
    error = caught(
        torch.fx.Interpreter(module).run if interpreted else module, torch.ones(2, 3), torch.ones(4)
    )
    assert lines_of(tracer.explain(error).origin)[1:] == [
        "return project(torch.relu(x), w).sum()",
        "return x @ w",
    ]
    assert "built here" not in capsys.readouterr().err


def test_an_unpickled_graph_has_no_origins(traced):
    module = pickle.loads(pickle.dumps(torch.fx.symbolic_trace(Net())))
    assert tracer.explain(caught(module, torch.ones(2, 3), torch.ones(4))) is None


def test_splitting_a_graph_is_not_the_origin_of_its_nodes(traced):
    from torch.fx.passes.split_module import split_module

    module = split_module(torch.fx.symbolic_trace(Net()), Net(), lambda node: 0)
    assert tracer.explain(caught(module, torch.ones(2, 3), torch.ones(4))) is None


def matmul_of(module):
    return next(node for node in module.graph.nodes if node.name == "matmul")


def replace_in_place(module):
    old = matmul_of(module)
    with module.graph.inserting_after(old):
        old.replace_all_uses_with(module.graph.call_function(torch.mv, old.args))
    module.graph.erase_node(old)
    module.recompile()
    return module


def rebuild(module, make=lambda graph, args: graph.call_function(torch.mv, args)):
    graph, copies = torch.fx.Graph(), {}
    for node in module.graph.nodes:
        if node.name == "matmul":
            copies[node] = make(graph, tuple(copies[given] for given in node.args))
        else:
            copies[node] = graph.node_copy(node, copies.get)
    return torch.fx.GraphModule(module, graph)


def decompose(module):
    def through_proxies(graph, args):
        appender = torch.fx.proxy.GraphAppendingTracer(graph)
        return torch.mv(*(torch.fx.Proxy(given, appender) for given in args)).node

    return rebuild(module, through_proxies)


def replace_pattern(module):
    assert torch.fx.replace_pattern(module, project, lambda x, w: torch.mv(x, w))
    return module


@pytest.mark.parametrize("afterwards", [lambda module: module, copy.deepcopy, torch.fx.symbolic_trace])
@pytest.mark.parametrize("rewrite", [replace_in_place, rebuild, decompose, replace_pattern])
def test_a_node_that_a_pass_makes_anew_is_not_certain(traced, rewrite, afterwards):
    module = afterwards(rewrite(torch.fx.symbolic_trace(Net())))
    report = tracer.explain(caught(module, torch.ones(2, 3), torch.ones(4)))
    assert not report.certain
    assert "torch.mv" in lines_of(report.origins[0])[-1]
    untouched = caught(module, "no tensor", torch.ones(3))
    assert blamed_line(untouched) == "return project(torch.relu(x), w).sum()"


def test_origin_of_an_fx_node(traced):
    assert lines_of(tracer.origin_of(matmul_of(torch.fx.symbolic_trace(Net()))))[-1] == "return x @ w"
