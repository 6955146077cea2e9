"""Layers, kept tensors and module calls. These tests run on every PyTorch from 2.6 on."""

import asyncio
import copy
import dataclasses
import pickle
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

import tracer
from tests.support import blamed_line, caught, fail, lines_of, run_python, warns_once, write_source

torch = pytest.importorskip("torch", minversion="2.6", reason="PyTorch is large and optional")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
nn = torch.nn
SEES_NODES = hasattr(torch.autograd.graph, "node_creation_hook")


def leaf(*shape):
    return torch.ones(*shape, 3, requires_grad=True)


def printed(error):
    """What the tracer adds to the traceback."""
    return "".join(traceback.format_exception(error)).partition("The failing operation")[2]


def last_lines(error):
    return {heading: lines_of(origin)[-1] for heading, origin in tracer.explain(error).related.items()}


class Calls(nn.Module):
    def __init__(self, body, **layers):
        super().__init__()
        self.body = body
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x):
        return self.body(self, x)


def test_a_layer_of_the_wrong_width(traced):
    wrong = nn.Linear(4, 3)
    note = printed(caught(nn.Sequential(nn.Linear(3, 3), nn.Sequential(nn.ReLU(), wrong)), leaf(2)))
    assert note.startswith(" is in the layer 1.1 (Linear).\nThe layer was made here:")
    assert "wrong = nn.Linear(4, 3)" in note


def test_a_copy_of_a_layer_has_the_line_of_the_original(traced):
    block = nn.TransformerEncoderLayer(4, 2, 8)
    note = printed(caught(nn.TransformerEncoder(block, 2, enable_nested_tensor=False), leaf(2)))
    assert "layers.0.self_attn (MultiheadAttention)" in note and "block = nn." in note


@pytest.mark.skipif(not SEES_NODES, reason="only a node's own place leads to its layer")
def test_the_layer_that_set_the_width_is_shown_too(traced):
    first = nn.Linear(3, 5)
    model = nn.Sequential(first, nn.LayerNorm(5), nn.ReLU(), nn.Flatten(), nn.Linear(4, 1))
    _, _, upstream = printed(caught(model, leaf(2, 2))).partition("from the result of 0 (Linear), made here:")
    assert "first = nn.Linear(3, 5)" in upstream
    assert "first =" in printed(caught(nn.CrossEntropyLoss(), first(leaf(1)), torch.tensor([5])))
    assert "from the result" not in printed(caught(first, first(leaf())))


def test_a_layer_that_is_still_running_has_no_result(traced):
    head = nn.Linear(4, 1)

    class Scale(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Parameter(torch.ones(2, 3))

        def forward(self):
            return head(self.table * 2)

    note = printed(caught(Scale()))
    assert "head = nn.Linear(4, 1)" in note and "from the result" not in note


def test_weights_that_do_not_fit_show_the_line_that_made_the_module(traced):
    narrow = nn.Linear(2, 3)
    assert "narrow = nn" in printed(caught(narrow.load_state_dict, nn.Linear(4, 3).state_dict()))
    compiled = torch.compile(narrow, backend="eager")  # which renames every key
    assert "compiled = torch" in printed(caught(compiled.load_state_dict, narrow.state_dict()))
    narrow.register_load_state_dict_pre_hook(lambda *_: fail(RuntimeError()))
    assert not printed(caught(narrow.load_state_dict, narrow.state_dict()))


def test_a_batch_that_cannot_be_collated_shows_its_loader(traced):
    samples = [torch.ones(1), torch.ones(2)]
    pairs = torch.utils.data.DataLoader(samples, batch_size=2)
    singles = torch.utils.data.DataLoader(samples)
    assert "pairs = torch" in printed(caught(list, zip(singles, pairs, strict=True)))
    finished = iter(singles)
    assert len(list(finished)) == 2 and not printed(caught(next, finished))
    assert not printed(caught(list, torch.utils.data.DataLoader(samples, collate_fn=lambda _: fail())))


def test_looking_for_a_modules_results_runs_no_code_of_the_program(traced):
    reads = []

    class Proxy:
        __dict__ = property(lambda _: reads.append(1) or {})

    with asyncio.Runner() as runner:
        future = runner.get_loop().create_future()
        Calls(lambda _, x: (x * 2, Proxy(), future))(leaf())
    assert not reads


def test_a_layer_that_was_loaded_has_the_line_that_loaded_it(traced):
    loaded = pickle.loads(pickle.dumps(nn.Linear(4, 3)))
    assert "loaded = pickle" in printed(caught(loaded, leaf()))


def test_a_compiled_model_is_not_taken_for_the_layer_that_failed(traced):
    compiled = torch.compile(nn.Sequential(nn.Linear(4, 3)), backend="eager")
    assert not printed(caught(compiled, leaf()))


def test_a_layer_that_writes_in_place_has_the_line_that_made_it(traced):
    dropout = nn.Dropout(inplace=True)
    model = nn.Sequential(nn.Linear(3, 3), nn.ReLU(inplace=True), nn.Linear(3, 3), nn.Sigmoid(), dropout)
    lines = last_lines(caught(model(leaf()).sum().backward))
    made = [line for heading, line in lines.items() if "inplace=True" in heading]
    assert made == ["dropout = nn.Dropout(inplace=True)"]


def test_a_layer_that_was_made_before_the_trace_has_its_path():
    model = nn.Sequential(nn.Linear(4, 3))
    with tracer.trace():
        assert printed(caught(model, leaf())) == " is in the layer 0 (Linear).\n"


def test_an_error_in_the_programs_own_forward_needs_no_note(traced):
    assert not printed(caught(nn.Sequential(Calls(lambda _, x: x @ torch.ones(4))), leaf()))
    hooked = nn.ReLU()
    hooked.register_forward_hook(lambda *_: fail())
    assert not printed(caught(nn.Sequential(hooked), leaf()))


def test_a_layer_does_not_keep_a_job_from_being_named(traced):
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(nn.Linear(4, 3), leaf())
    assert blamed_line(job.exception()).startswith("job =")


def test_a_copy_of_a_module_that_kept_an_activation(traced):
    model = nn.Sequential(nn.Linear(3, 3), nn.Tanh())
    model.kept = model(leaf())
    error = caught(copy.deepcopy, model)
    assert list(last_lines(error).values()) == ["model.kept = model(leaf())"]
    assert tracer.explain(error).details == {"module": "1 (Tanh)"}


@pytest.mark.parametrize("shape", [(), (2,), (2, 2)])
def test_a_backward_error_has_the_module_call_and_its_path(traced, shape):
    block = nn.Sequential(nn.Sigmoid(), nn.ReLU(inplace=True))
    model = nn.Sequential(nn.Linear(3, 3), nn.Sigmoid(), block, nn.Linear(3, 3))
    result = model(leaf(*shape))
    error = caught(result.sum().backward)
    assert blamed_line(error).startswith("result =")
    assert tracer.explain(error).details["module"] == "2.0 (Sigmoid)"


def test_a_layer_whose_result_is_a_view_that_was_written_to(traced):
    model = nn.Sequential(nn.Linear(3, 3), nn.ReLU(inplace=True))
    result = model(leaf(2, 2))
    model[0].weight.detach().add_(1)
    assert tracer.explain(caught(result.sum().backward)).details["module"] == "0 (Linear)"


class Refusing(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, gradient: fail())


@dataclasses.dataclass
class Output:
    values: object


@pytest.mark.parametrize("op", [lambda x: x.exp().add_(1), Refusing.apply])
def test_an_op_of_the_programs_own_module_is_not_blamed_on_its_layers(traced, op):
    inner = Calls(lambda self, x: Output([self.last(op(self.first(x)))]), first=nn.Tanh(), last=nn.Tanh())
    model = Calls(lambda self, x: self.inner(x).values[0], inner=inner)
    report = tracer.explain(caught(model(leaf()).sum().backward))
    assert report.details["module"] == "inner (Calls)" and report.certain == SEES_NODES
    if not SEES_NODES:
        (call,) = report.related.values()
        assert "self.inner(x)" in lines_of(call)[-1]


def test_an_op_outside_every_module_is_not_blamed_on_one(traced):
    before = nn.Tanh()(leaf()).exp().add_(1)
    error = caught(nn.Tanh()(before).sum().backward)
    if SEES_NODES:
        assert blamed_line(error).startswith("before =")
    else:
        assert tracer.explain(error) is None and "it takes PyTorch 2.14 or later" in printed(error)


def test_a_second_backward_shows_the_first(traced):
    critic = nn.Linear(3, 1)
    generator = nn.Sequential(nn.Tanh())
    fake = generator(leaf())
    critic(fake).sum().backward()
    error = caught(critic(fake).sum().backward)
    assert [lines_of(origin)[-1][:6] for origin in tracer.explain(error).origins] == ["fake ="]
    assert list(last_lines(error).values()) == ["critic(fake).sum().backward()"]
    assert list(tracer.explain(error).details.values()) == ["0 (Tanh)"]


def test_a_pass_of_an_earlier_trace_is_not_called_the_last():
    with tracer.trace():
        leaf().exp().sum().backward()
    loss = leaf().exp().sum()
    loss.backward()
    with tracer.trace():
        assert "freed" not in printed(caught(loss.backward))


def test_explaining_a_failure_unpacks_no_tensor_through_the_programs_hooks(traced):
    unpacked = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: x.detach(), lambda x: unpacked.append(x) or x):
        hidden = nn.Tanh()(leaf())
    result = nn.Sequential(nn.Sigmoid(), nn.ReLU(inplace=True))(hidden)
    assert blamed_line(caught(result.sum().backward)).startswith("result =")
    assert not unpacked


@pytest.mark.filterwarnings("ignore:The .grad attribute")
def test_dynamo_compiles_the_same_graphs_of_a_model():
    from torch._dynamo.utils import counters

    def body(self, x):
        hidden = self.layer(x)
        torch._dynamo.graph_break()
        return nn.Tanh()(self.layer(hidden))

    def compile_and_count():
        torch._dynamo.reset()
        counters.clear()
        model = nn.Sequential(Calls(body, layer=nn.Linear(3, 3)))
        torch.compile(lambda x: model(x).sum().backward(), backend="eager")(leaf())
        return dict(counters["stats"]), sum(counters["graph_break"].values())

    untraced = compile_and_count()
    with tracer.trace():
        assert compile_and_count() == untraced


def test_dynamo_prints_nothing_at_exit(tmp_path):
    source = """
        import torch
        layer = torch.nn.Linear(3, 3)
        def body(x):
            hidden = layer(x)
            torch._dynamo.graph_break()
            return layer(hidden).sum()
        torch.compile(body, backend="eager")(torch.ones(3))
        torch._dynamo.reset()
        exec("layer(layer.bias)\\n" * 1000)  # more stacks than the core keeps
    """
    ran = run_python("-m", "tracer", "run", write_source(tmp_path / "app.py", source))
    assert ran.returncode == 0 and "Exception ignored" not in ran.stderr


def test_the_line_of_an_op_in_an_installed_model_is_not_folded(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    write_source(site / "tinymodels-1.0.dist-info" / "RECORD", "tinymodels.py,,")
    source = """
        from torch import nn
        def gate(x):
            return nn.Sigmoid()(x)
        def block(x):
            return gate(x).relu_()
        def model(x):
            return block(x).sum()
    """
    write_source(site / "tinymodels.py", source)
    monkeypatch.syspath_prepend(site)
    with tracer.trace():
        import tinymodels

        del sys.modules["tinymodels"]
        note = printed(caught(tinymodels.model(leaf()).backward))
    assert "[2 frames in tinymodels]" in note and "return nn.Sigmoid()(x)" in note


@pytest.mark.skipif(SEES_NODES, reason="this PyTorch has the check")
def test_a_nan_check_that_pytorch_is_too_old_for_says_so():
    with warns_once("not checked for NaN"), tracer.trace(check_nan_inf=True):
        leaf().sum().backward()
