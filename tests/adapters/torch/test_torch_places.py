"""The write, the module, and ops under checkpoints, DDP, the compiler and fx."""

import contextlib
import gc
import weakref
from functools import partial

import pytest

import tracer
from tests.support import blamed_line, caught, fail, lines_of, note_of, run_python, write_source

torch = pytest.importorskip("torch", minversion="2.14", reason="PyTorch is large and optional")
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:The .grad attribute"
)
nn = torch.nn


def leaf():
    return torch.ones(3, requires_grad=True)


def write_of(loss):
    places = tracer.explain(caught(loss.sum().backward)).to_dict().get("related", {})
    frames = places.get("The tensor was then changed in place here:")
    return frames and frames[-1]["source"].strip()


def test_the_first_write_into_a_saved_result(traced):
    gate = leaf().sigmoid()
    gate += 1
    gate *= 2
    assert write_of(gate + 1) == "gate += 1"


def test_a_write_that_the_loss_does_not_depend_on(traced):
    hidden = leaf() * 2
    loss = hidden.sin()
    hidden[0] = 1
    hidden.add_(1)
    assert write_of(loss) == "hidden[0] = 1"


def test_adding_to_a_number_is_no_write(traced):
    gate, total, totals = leaf().sigmoid(), 0, [0]
    gate.detach().zero_()
    total += gate
    totals[0] += gate
    assert write_of(total) is None


@pytest.mark.parametrize("saves_result", [False, True])
def test_a_write_into_a_functions_result_counts_only_if_that_was_saved(traced, saves_result):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            result = x * 2
            ctx.save_for_backward(result if saves_result else x)
            return result

        backward = staticmethod(lambda ctx, gradient: gradient * ctx.saved_tensors[0])

    given = Double.apply(leaf()) * 1
    result = Double.apply(given)
    given.detach().zero_()
    result += 1
    assert write_of(result) == ("result += 1" if saves_result else None)


def test_the_check_sees_a_write_that_makes_no_node():
    with tracer.trace(check_nan_inf=True):
        scale = torch.ones(3)
        loss = leaf() * scale
        scale.zero_()
        assert write_of(loss) == "scale.zero_()"


def test_an_optimisers_step_only_if_it_changed_that_tensor(traced):
    layer = nn.Linear(3, 3)
    optimiser = torch.optim.SGD(layer.parameters(), lr=0.1)
    loss = layer(leaf())
    optimiser.step()  # there are no gradients yet
    layer.weight.detach().add_(1)
    assert write_of(loss) is None
    loss = layer(leaf())
    layer(leaf()).sum().backward()
    optimiser.step()
    assert write_of(loss) == "optimiser.step()"


def test_the_paths_of_the_saver_and_the_writer(traced):
    model = nn.Sequential(nn.Sigmoid(), nn.Sequential(nn.Sigmoid(), nn.ReLU(inplace=True)), nn.Sigmoid())
    details = tracer.explain(caught(model(leaf()).sum().backward)).details
    assert details == {"module": "1.0 (Sigmoid)", "changed in module": "1.1 (ReLU)"}


def test_a_module_in_two_places(traced):
    shared = nn.Sigmoid()
    model = nn.Sequential(shared, nn.ReLU(inplace=True), shared)
    assert tracer.explain(caught(model(leaf()).sum().backward)).details["module"] == "0 or 2 (Sigmoid)"


@pytest.mark.parametrize("is_registered", [True, False])
def test_a_module_in_two_models_that_one_line_calls(traced, is_registered):
    class Either(nn.Module):
        def forward(self, index, values):
            return models[index](values)

    shared = nn.Sigmoid()
    models = [nn.Sequential(shared), nn.Sequential(nn.Identity(), shared, nn.ReLU(inplace=True))]
    either = Either()
    calls = models if is_registered else [partial(either, 0), partial(either, 1)]
    _, result = (call(leaf()) for call in calls)
    details = tracer.explain(caught(result.sum().backward)).details
    assert details.get("module") == ("1 (Sigmoid)" if is_registered else None)


def test_no_module_is_kept_alive(traced):
    model = nn.Sequential(nn.Linear(3, 3))
    model.kept = model(leaf())
    model.kept.sum().backward()
    torch.optim.SGD(model.parameters(), lr=1).step()
    gone = weakref.ref(model), weakref.ref(model[0].weight)
    del model
    gc.collect()
    assert [each() for each in gone] == [None, None]


def test_a_hook_on_a_view(traced):
    viewed = leaf().sin().view(3, 1)
    viewed.register_hook(lambda _: fail())
    assert blamed_line(caught(viewed.cos().sum().backward)).startswith("viewed =")


def test_a_hook_on_a_view_that_autograd_refuses_leaves_the_adapter_on(traced):
    base = leaf() * 2
    first = base.unbind()[0]
    base.mul_(2)
    assert type(caught(first.register_hook, print)) is RuntimeError
    assert lines_of(tracer.origin_of(leaf().sin()))


def test_a_view_that_fails_is_a_candidate(traced):
    table = torch.ones(2, 3, requires_grad=True).view(3, 2)
    rows = nn.functional.embedding(torch.tensor([0]), table, sparse=True)
    viewed = leaf().view(3, 1)
    viewed.grad_fn.register_prehook(lambda _: fail())
    for loss, line in ((rows.sum(), "table ="), (viewed.sum(), "viewed =")):
        report = tracer.explain(caught(loss.backward))
        assert not report.certain and any(lines_of(origin)[-1].startswith(line) for origin in report.origins)


def test_the_hook_of_a_leaf_behind_a_view_blames_no_op(traced):
    layer = nn.Linear(3, 3)
    layer.weight.register_hook(lambda _: fail())
    assert tracer.explain(caught(layer(torch.ones(2, 3)).sum().backward)) is None


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_recomputation_that_fails(traced, reentrant):
    from torch.utils.checkpoint import checkpoint

    masks = [torch.ones(3)]

    def block(x):
        masked = x * masks[-1]
        return masked.sin().exp()

    hidden = checkpoint(block, leaf(), use_reentrant=reentrant)
    masks.append(torch.ones(4))
    call, line = lines_of(tracer.explain(caught(hidden.sum().backward)).origin)
    assert call.startswith("hidden =") and line.startswith("masked =")


def test_a_recomputation_that_differs_blames_the_checkpoint(traced):
    from torch.utils.checkpoint import checkpoint

    sizes = [2, 3]
    hidden = checkpoint(lambda x: x[: sizes.pop()].sin().sum().exp(), leaf(), use_reentrant=False)
    origin = tracer.explain(caught(hidden.backward)).origin
    assert [frame.name for frame in origin.frames()] == [
        "test_a_recomputation_that_differs_blames_the_checkpoint"
    ]


def test_ddp(tmp_path):
    source = """
        import torch, tracer, torch.distributed as dist
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
        model(torch.ones(2)).sum().backward()
        def refuse(state, bucket):
            raise LookupError
        model.register_comm_hook(None, refuse)
        try:
            model(torch.ones(2)).sum().backward()
        except LookupError as error:
            print(tracer.explain(error))
    """
    program = write_source(tmp_path / "app.py", source)
    ran = run_python("-m", "tracer", "run", "--check-nan-inf", program, GLOO_SOCKET_IFNAME="lo")
    assert ran.stdout == "None\n" and "TracerWarning" not in ran.stderr


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_a_compiled_region_has_its_call_site(traced, backend):
    hidden = leaf() * 2
    result = torch.compile(lambda x: x.sin(), backend=backend)(hidden)
    hidden.add_(1)
    error = caught(result.sum().backward)
    assert [line[:8] for line in lines_of(tracer.explain(error).origin)] == ["result ="]
    assert "hidden.add_(1)" in note_of(error) and "has changed" not in note_of(error)


def test_a_nan_in_a_compiled_region():
    with tracer.trace(check_nan_inf=True):
        result = torch.compile(lambda x: (x - 2).log(), backend="aot_eager", fullgraph=True)(leaf())
        assert blamed_line(caught(result.sum().backward)).startswith("result =")


def compiled_step(autograd):
    layer = nn.Linear(3, 3)
    optimiser = torch.optim.SGD(layer.parameters(), lr=0.1)

    def step(x):
        hidden = layer(x).tanh()
        if hidden.isnan().any():
            return
        hidden.prod().backward()
        optimiser.step()

    if not autograd:
        return torch.compile(step, backend="eager")(torch.ones(3))
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager", fullgraph=True)):
        layer(torch.ones(3)).tanh().sum().backward()


@pytest.mark.parametrize("autograd", [False, True])
def test_dynamo_sees_nothing_of_the_tracer(autograd):
    from torch._dynamo.utils import counters

    seen = []
    for context in (contextlib.nullcontext(), tracer.trace(), tracer.trace(check_nan_inf=True)):
        torch._dynamo.reset()
        counters.clear()
        with context:
            compiled_step(autograd)
        seen.append(
            (counters["frames"]["total"], dict(counters["stats"]), sum(counters["graph_break"].values()))
        )
    assert seen[0] == seen[1] == seen[2]


@pytest.mark.parametrize("mode", ["real", "fake"])
def test_the_check_is_in_no_traced_graph(mode):
    from torch.fx.experimental.proxy_tensor import make_fx

    def gradient(x):
        return torch.autograd.grad(x.log().sum(), x)

    def graphs():
        exported = torch.export.export(nn.Linear(3, 3), (torch.ones(3),))
        return make_fx(gradient, tracing_mode=mode)(leaf()).code, exported.graph_module.code

    with tracer.trace(check_nan_inf=True):
        checked = graphs()
    assert checked == graphs()


def test_the_programs_own_modes_and_control_flow_work_with_the_check():
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter, tracer.trace(check_nan_inf=True):
        torch.ones(2, 2) @ torch.ones(2, 2)
    with tracer.trace(check_nan_inf=True):
        chosen = torch.cond(torch.tensor(True), lambda x: x + 1, lambda x: x - 1, (torch.ones(1),))
    assert (counter.get_total_flops(), chosen.item()) == (16, 2)


class Spoiling(nn.Module):
    def forward(self, x):
        grown = x.exp()
        return grown.add_(1)


def test_backward_through_an_fx_module_shows_the_traced_line(traced):
    module = torch.fx.symbolic_trace(Spoiling())
    result = module(leaf())
    error = caught(result.sum().backward)
    assert lines_of(tracer.explain(error).origin) == ["result = module(leaf())", "grown = x.exp()"]
    assert "return grown.add_(1)" in note_of(error) and "eval_with_key" not in note_of(error)


def test_an_older_pytorch_has_fx_and_speaks_only_when_backward_fails(tmp_path):
    source = """
        import sys, torch, tracer
        torch.__version__ = "2.5.1"
        tracer.trace().start()
        try:
            torch.fx.Interpreter(torch.fx.symbolic_trace(lambda x: x @ x)).run(torch.ones(2, 3))
        except RuntimeError as error:
            print(tracer.explain(error).label)
        print("so far silent", file=sys.stderr)
        torch.ones(1, requires_grad=True).exp().add_(1).backward()
    """
    ran = run_python(write_source(tmp_path / "app.py", source))
    assert ran.stdout == "the fx node matmul\n" and ran.stderr.startswith("so far silent")
    assert "it takes PyTorch 2.14 or later, not 2.5.1" in ran.stderr
