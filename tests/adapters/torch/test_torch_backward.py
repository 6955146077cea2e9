import gc
import signal
import sys
import threading

import pytest

import tracer
from tests.support import blamed_line, caught, fail, lines_of, run_python, warns_once, write_source

torch = pytest.importorskip("torch", minversion="2.14", reason="PyTorch is large and optional")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def leaf():
    return torch.ones(3, requires_grad=True)


def spoiled(x):
    gate = torch.sigmoid(x)
    gate += 1
    return gate


GATE = "gate = torch.sigmoid(x)"


class Refusing(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, backward):
        ctx.work = backward
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        ctx.work()
        return gradient * 2, None


@pytest.mark.parametrize("how", ["backward", "grad"])
def test_a_tensor_changed_in_place_through_modules(traced, how):
    class Gate(torch.nn.Module):
        def forward(self, x):
            return spoiled(x)

    x = leaf()
    loss = torch.nn.Sequential(torch.nn.Linear(3, 3), Gate(), torch.nn.Linear(3, 3))(x).sum()
    report = tracer.explain(
        caught(loss.backward) if how == "backward" else caught(torch.autograd.grad, loss, x)
    )
    assert report.label == "SigmoidBackward0"
    assert lines_of(report.origin)[1:] == ["return spoiled(x)", GATE]


def test_a_graph_used_twice(traced):
    state = leaf().exp()
    (state + 1).sum().backward()
    assert blamed_line(caught((state + 2).sum().backward)) == "state = leaf().exp()"


def test_a_custom_function(traced):
    first = Refusing.apply(leaf(), int)
    second = Refusing.apply(first, fail)
    assert blamed_line(caught(Refusing.apply(second, int).sum().backward)).startswith("second =")


def test_a_thread_started_later(traced):
    errors = []
    thread = threading.Thread(target=lambda: errors.append(caught(spoiled(leaf()).sum().backward)))
    thread.start()
    thread.join()
    assert blamed_line(errors[0]) == GATE


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing(traced, reentrant):
    from torch.utils.checkpoint import checkpoint

    def block(x):
        return Refusing.apply(x.sin(), fail).cos()

    hidden = checkpoint(block, leaf() * 2, use_reentrant=reentrant)
    origin = tracer.explain(caught(hidden.sum().backward)).origin
    assert [frame.name for frame in origin.frames()] == ["test_checkpointing", "block"]
    assert lines_of(origin)[0].startswith("hidden =")


def test_nested_backward(traced):
    def inner(build):
        with torch.enable_grad():
            build(leaf()).sum().backward()

    outer = Refusing.apply(leaf(), lambda: (inner(torch.sin), fail()))
    assert blamed_line(caught(outer.sum().backward)).startswith("outer =")
    assert blamed_line(caught(Refusing.apply(leaf(), lambda: inner(spoiled)).sum().backward)) == GATE


def test_double_backward_shows_the_forward_line(traced):
    x, scale = leaf(), torch.ones(3)
    product = x.sin() * scale
    (gradient,) = torch.autograd.grad((product * product).sum(), x, create_graph=True)
    scale.zero_()
    assert blamed_line(caught(gradient.sum().backward)) == "product = x.sin() * scale"


def test_a_tensor_hook_that_raises(traced):
    hooked = leaf().sin()
    hooked.register_hook(lambda gradient: fail())
    assert blamed_line(caught(hooked.cos().sum().backward)) == "hooked = leaf().sin()"


@pytest.mark.parametrize("register", ["register_hook", "register_post_accumulate_grad_hook"])
def test_a_leafs_hook_blames_no_op(traced, register):
    x = leaf()
    getattr(x, register)(lambda _: fail())
    assert tracer.explain(caught(x.sin().sum().backward)) is None


@pytest.mark.parametrize("register", ["register_hook", "register_prehook"])
def test_a_hook_on_a_leafs_node_blames_no_op(traced, register):
    x = leaf()
    node = torch.autograd.graph.get_gradient_edge(x).node
    getattr(node, register)(lambda *_: fail())
    assert tracer.explain(caught(x.sin().sum().backward)) is None


@pytest.mark.parametrize("hook", [lambda gradient: gradient[:1], lambda gradient: 3])
def test_an_unfit_result_of_a_leafs_hook_leaves_no_certain_blame(traced, hook):
    x = leaf()
    x.register_hook(hook)
    assert not tracer.explain(caught(x.sin().sum().backward)).certain


def test_odd_errors_and_tensors(traced):
    class Unprintable(Exception):
        __str__ = None

    loss = Refusing.apply(leaf(), lambda: fail(Unprintable()))
    loss.node = "the program's own"
    assert blamed_line(caught(loss.backward, torch.ones(3))).startswith("loss =")


def test_errors_before_and_after_the_nodes_blame_none(traced):
    x = leaf()
    assert tracer.explain(caught(x.sin().backward)) is None
    assert tracer.explain(caught(torch.autograd.grad, x.sin().sum(), [x, leaf()])) is None
    queue = torch.autograd.Variable._execution_engine.queue_callback
    assert tracer.explain(caught(Refusing.apply(x, lambda: queue(fail)).sum().backward)) is None


def test_a_node_built_without_tracing_leaves_no_certain_blame():
    early = spoiled(leaf())
    with tracer.trace():
        assert not tracer.explain(caught(early.cos().sum().backward)).certain


def test_a_failure_to_accumulate_is_not_certain(traced):
    x = leaf()
    x.grad = torch.zeros(1).expand(3)
    assert not tracer.explain(caught(x.sin().sum().backward)).certain


@pytest.mark.parametrize(
    ("message", "blocking", "is_certain"),
    [
        ("CUDA error: device-side assert triggered", "0", False),
        ("CUDA error: device-side assert triggered", "1", True),
        ("CUDA out of memory.", "0", True),
    ],
)
def test_only_a_cuda_error_that_may_be_late_is_uncertain(traced, monkeypatch, message, blocking, is_certain):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", blocking)
    loss = Refusing.apply(leaf(), lambda: fail(RuntimeError(message))).sum()
    report = tracer.explain(caught(loss.backward))
    assert report.certain == is_certain != ("CUDA_LAUNCH_BLOCKING=1" in str(report))


def test_the_nan_check_stops_at_the_first_node():
    with tracer.trace(check_nan_inf=True):
        leaf().sqrt().sum().backward()
        length = torch.zeros(3, requires_grad=True).square().sum().sqrt()
        error = caught((length + 1).backward)
    assert type(error) is FloatingPointError and "SqrtBackward0 made 0 NaN and 1 infinite" in str(error)
    assert blamed_line(error).startswith("length =")


def test_the_nan_check_passes_over_a_gradient_that_is_dropped():
    class First(torch.autograd.Function):
        forward = staticmethod(lambda ctx, scale, x, y: x * scale)
        backward = staticmethod(lambda ctx, gradient: (None, gradient, gradient / 0))

    x = leaf()
    with tracer.trace(check_nan_inf=True):
        First.apply(1, x, torch.ones(3)).sum().backward()
        assert type(caught(First.apply(1, torch.ones(3), x).sum().backward)) is FloatingPointError
    assert torch.equal(x.grad, torch.ones(3))


def test_nothing_is_recorded_after_the_trace():
    with tracer.trace():
        assert leaf().sin().grad_fn.metadata
    assert not leaf().sin().grad_fn.metadata


def gradients():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.LayerNorm(8), torch.nn.LSTM(8, 8))
    out, _ = model(torch.randn(4, 8))
    out = out + 1
    out[1:] *= 2
    out.split(2)[1].square().sum().backward()
    return [parameter.grad for parameter in model.parameters()]


def test_gradients_are_bit_equal():
    with tracer.trace():
        when_traced = gradients()
    assert all(map(torch.equal, when_traced, gradients()))


def test_memory_is_flat_over_10_000_steps(traced):
    x, counts = leaf(), []
    for step in range(10_000):
        (x.sin() * 2).sum().backward()
        if step in (1000, 9999):
            gc.collect()
            counts.append(sys.getallocatedblocks())
    assert counts[1] - counts[0] < 500


def test_compilation_is_not_disturbed(traced):
    compiled = torch.compile(lambda x: (x.sin() * x).sum(), backend="aot_eager", fullgraph=True)
    x = leaf()
    compiled(x).backward()
    assert torch.equal(x.grad, (x.sin() + x.cos()).detach())
    loss = compiled(x)
    loss.backward()
    assert blamed_line(caught(loss.backward)) == "loss = compiled(x)"


def test_torch_func(traced):
    assert torch.equal(torch.vmap(torch.func.grad(torch.sin))(torch.zeros(3)), torch.ones(3))


class Timeout(RuntimeError):
    pass


@pytest.fixture
def interrupt():
    """Gives a function that has a signal arrive as a function of the adapter next returns from C."""

    def handler(*_):
        raise Timeout

    def in_function(name):
        def profile(frame, event, _):
            if event == "c_return" and frame.f_code.co_name == name:
                sys.setprofile(None)
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR1])

        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        signal.raise_signal(signal.SIGUSR1)
        sys.setprofile(profile)

    before = signal.signal(signal.SIGUSR1, handler)
    yield in_function
    sys.setprofile(None)
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR1])
    signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("hook", ["_node_created", "_node_starts", "is_finite"])
def test_a_signal_handlers_exception_leaves_each_hook_and_blames_no_node(interrupt, hook):
    with tracer.trace(check_nan_inf=True):
        inner = leaf().sin()
        loss = inner.cos()
        loss.grad_fn.register_prehook(lambda _: interrupt(hook))
        if hook == "_node_created":
            interrupt(hook)
        error = caught(lambda: loss.sum().backward())
        assert type(error) is Timeout
        assert tracer.explain(error) is None
        assert blamed_line(caught(spoiled(leaf()).sum().backward)) == GATE


def test_every_private_name_is_there():
    listed = run_python("-m", "tracer", "adapters", "torch")
    assert listed.stdout.splitlines()[-1].split() == ["torch", torch.__version__, "fit"]


def test_a_private_name_that_is_gone_turns_the_adapter_off(monkeypatch):
    monkeypatch.delattr(torch._C, "_current_autograd_node")
    with warns_once("torch is off", "_current_autograd_node"), tracer.trace():
        assert tracer.explain(caught(spoiled(leaf()).sum().backward)) is None


def test_importing_an_old_version_is_silent_and_touches_nothing_in_it(tmp_path):
    write_source(tmp_path / "torch.py", '__version__ = "1.13.1"')
    ran = run_python("-m", "tracer", "run", write_source(tmp_path / "app.py", "import torch"))
    assert (ran.returncode, ran.stderr) == (0, "")


FREED = "Its saved tensors were freed by the backward pass here:"


def freed_by(error):
    return {heading: lines_of(origin)[-1] for heading, origin in tracer.explain(error).related.items()}


def test_a_second_backward_shows_the_pass_that_freed_that_very_node(traced):
    state = leaf().exp()
    state.sum().backward(retain_graph=True)
    (state * 2).sum().backward()
    leaf().sin().sum().backward()
    for _ in range(2):
        assert freed_by(caught(state.sum().backward)) == {FREED: "(state * 2).sum().backward()"}


def test_a_second_backward_on_the_same_line(traced):
    def train():
        state = leaf()
        for _ in range(2):
            state = state.tanh()
            state.sum().backward()

    assert freed_by(caught(train)) == {FREED: "state.sum().backward()"}


def test_a_pass_that_only_reached_a_node_is_not_said_to_have_freed_it(traced):
    x = leaf()
    state = x.exp()
    torch.autograd.grad(state.sum(), state)
    torch.autograd.grad(state.sum(), x)
    assert freed_by(caught(state.sum().backward)) == {FREED: "torch.autograd.grad(state.sum(), x)"}


@pytest.mark.parametrize("switch", [torch.enable_grad, lambda: torch.set_grad_enabled(True)])
def test_a_node_that_is_made_during_a_pass_has_an_origin(traced, switch):
    origins, seen = [], []

    def build(_):
        with torch.autograd.graph.node_creation_hook(seen.append), switch():
            leaf().clone()
        with switch():
            origins.append(tracer.origin_of(leaf().cos()))

    hooked = leaf().sin()
    hooked.register_hook(build)
    Refusing.apply(hooked, lambda: build(None)).sum().backward()
    assert ["leaf().cos()" in lines_of(origin)[-1] for origin in origins] == [True, True]
    assert [node.name() for node in seen].count("CloneBackward0") == 2


def test_a_trace_that_ends_during_a_pass_leaves_no_hook():
    trace = tracer.trace().start()
    Refusing.apply(leaf(), trace.stop).sum().backward()
    assert not leaf().sin().grad_fn.metadata
    with tracer.trace():
        assert blamed_line(caught(spoiled(leaf()).sum().backward)) == GATE


def test_origin_of_a_tensor(traced):
    hidden = leaf().sin()
    assert lines_of(tracer.origin_of(hidden)) == ["hidden = leaf().sin()"]
    assert tracer.origin_of(leaf()) is None and tracer.origin_of(hidden.detach()) is None
