"""`check_nan_inf` names the op that made a NaN, and leaves a healthy run as it is."""

import math
import threading
import traceback

import numpy as np
import pytest

import tracer
from tests.support import blamed_line, caught, fail, lines_of, note_of, run_python, write_source

torch = pytest.importorskip("torch", minversion="2.14", reason="PyTorch is large and optional")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
nn, F = torch.nn, torch.nn.functional
INF = float("inf")


@pytest.fixture
def checked():
    with tracer.trace(check_nan_inf=True):
        yield


def leaf(*values):
    return torch.tensor(values or (-1.0, 0.0, 2.0), requires_grad=True)


def stop_of(function, *args):
    error = caught(function, *args)
    assert type(error) is FloatingPointError, error
    return error


def related(error):
    places = tracer.explain(error).to_dict().get("related", {})
    return {heading: frames[-1]["source"].strip() for heading, frames in places.items()}


def test_a_nan_loss_with_finite_gradients(checked):
    logs = leaf(-1.0, 2.0).log()
    error = stop_of((logs * 2).sum().backward)
    assert str(error) == "log made 1 NaN and 0 infinite values, and a NaN reached the loss"
    assert blamed_line(error) == "logs = leaf(-1.0, 2.0).log()"


def test_an_infinite_loss(checked):
    large = leaf(200.0).exp()
    error = stop_of(large.sum().backward)
    assert "an infinity reached the loss" in str(error) and blamed_line(error).startswith("large =")


def test_a_loss_function_stops_evaluation_when_its_value_is_read(checked):
    roots = torch.tensor([-1.0]).sqrt()
    assert np.isnan(roots.item())
    assert blamed_line(stop_of(F.mse_loss(roots, torch.ones(1)).item)).startswith("roots =")


def test_a_nan_from_an_infinity_shows_both(checked):
    scores = leaf().masked_fill(torch.tensor(True), -INF)
    weights = scores.softmax(0)
    error = stop_of(weights.sum().backward)
    assert blamed_line(error).startswith("weights =")
    ((heading, line),) = related(error).items()
    assert "came from an infinity" in heading and line.startswith("scores =")


def test_an_infinite_gradient_is_named_before_the_nan_that_follows(checked):
    squares = leaf(0.0).square()
    length = squares.sqrt()
    error = stop_of(length.sum().backward)
    assert blamed_line(error).startswith("length =")
    assert [line[:9] for line in related(error).values()] == ["squares ="]


def test_two_infinities_of_one_kind_of_op_are_both_shown(checked):
    first = leaf(200.0).exp()
    second = leaf(300.0).exp()
    lines = related(stop_of((first - second).sum().backward)).values()
    assert [line.split()[0] for line in lines] == ["first", "second"]


def printed(error):
    return "".join(traceback.format_exception(error)).partition("The failing operation")[2]


def guard_by_isfinite(loss):
    if not torch.isfinite(loss):
        raise RuntimeError(f"{loss} in {loss.expand(2)}")


def guard_by_isnan(loss):
    assert not loss.isnan().any()


def guard_by_numbers(loss):
    value, accuracy = loss.item(), torch.ones(1).item()
    if math.isnan(value):
        raise ValueError(accuracy)


@pytest.mark.parametrize("guard", [guard_by_isfinite, guard_by_isnan, guard_by_numbers])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_the_programs_own_guard_shows_the_op(checked, guard, mode):
    with mode():
        logs = torch.tensor([-1.0, 2]).log()
        error = caught(guard, logs.sum() * 2)
    assert type(error) is not FloatingPointError
    assert "logs = " in printed(error).partition("The NaN was made by log here:")[2]


def test_a_guard_shows_the_infinity_behind_a_nan_and_each_of_several_ops(checked):
    scores = leaf().masked_fill(torch.tensor(True), -INF)
    note = printed(caught(guard_by_isnan, scores.softmax(0)))
    assert "scores = " in note.partition("The NaN came from an infinity, made by masked_fill here:")[2]
    first = leaf(-1.0, 1.0).log()
    second = leaf(1.0, -1.0).log()
    note = printed(caught(guard_by_isnan, first + second))
    assert note.count("may have been made by log") == 2 and "first =" in note and "second =" in note


def test_a_guard_shows_a_nan_that_was_in_the_data(checked):
    batch = torch.tensor([math.nan])
    note = printed(caught(guard_by_isfinite, batch * 2))
    assert "batch = " in note.partition("The NaN was already in a tensor made from data here:")[2]


def test_an_error_that_no_guard_raised_gets_no_nan(checked):
    def after_testing(tensor, how):
        tensor.isnan()
        if how == "lookup":
            return {}[how]
        if how == "callee":
            fail()
        for _ in range(10 * (how == "later")):
            torch.ones(1).isnan()
        raise ValueError

    assert not printed(caught(after_testing, leaf(), "raise"))
    for how in ("lookup", "callee", "later"):
        assert not printed(caught(after_testing, leaf().log(), how))
    assert printed(caught(after_testing, leaf().log(), "raise"))


def test_a_guard_is_not_watched_after_the_check(traced):
    with tracer.trace(check_nan_inf=True):
        logs = leaf().log()
        assert printed(caught(guard_by_isnan, logs))
    assert not printed(caught(guard_by_isnan, logs))


def test_a_guard_that_fails_in_backward(checked):
    x = leaf(-1.0, 1.0)
    roots = x.sqrt()
    error = stop_of(torch.where(x > 0, roots, 0).sum().backward)
    assert "reached a gradient" in str(error) and blamed_line(error).startswith("roots =")
    assert x.grad is None


def test_a_tensor_hook(checked):
    hooked = leaf().tanh()
    hooked.register_hook(lambda gradient: gradient / gradient.norm())
    error = stop_of((hooked * 0).sum().backward)
    assert tracer.explain(error).label == "a hook of TanhBackward0"
    assert blamed_line(error).startswith("hooked =")
    assert "register_hook" in related(error)["Its code made the NaN here:"]


def test_a_leafs_hook_may_make_or_mend_a_nan(checked):
    x = leaf(0.0)
    x.register_hook(lambda gradient: gradient.clone().nan_to_num(posinf=0))
    x.sqrt().sum().backward()
    x.register_hook(lambda gradient: gradient / 0)
    assert "gradient / 0" in blamed_line(stop_of(x.sqrt().sum().backward))


def test_a_custom_backward(checked):
    class Halve(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x / 2)
        backward = staticmethod(lambda ctx, gradient: (-gradient).sqrt())

    half = Halve.apply(leaf())
    error = stop_of(half.sum().backward)
    assert tracer.explain(error).label == "HalveBackward" and blamed_line(error).startswith("half =")
    assert ".sqrt()" in related(error)["Its code made the NaN here:"]


@pytest.mark.parametrize("how", [{}, {"foreach": True}, {"fused": True}])
def test_an_optimisers_step(checked, how):
    weight = nn.Parameter(torch.ones(2))
    optimiser = torch.optim.Adam([weight], eps=0, **how)
    (weight * 0).sum().backward()
    error = stop_of(lambda: optimiser.step())
    assert "reached a parameter" in str(error) and "optimiser.step()" in blamed_line(error)


def test_a_step_written_by_hand(checked):
    weight = leaf()
    (weight * 0).sum().backward()
    direction = weight.grad / weight.grad.norm()
    assert blamed_line(stop_of(weight.data.sub_, direction)).startswith("direction =")


def test_a_nan_in_the_data(checked):
    batch = torch.from_numpy(np.array([np.nan, 1], dtype="float32"))
    loss = nn.Linear(2, 1)(batch).sum()
    error = stop_of(loss.backward)
    assert "already in an input" in str(error) and blamed_line(error).startswith("batch =")
    assert related(error)["It was read from an input here:"].startswith("loss =")


def test_a_nan_that_was_in_a_weight_before():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight.data[0, 0] = torch.nan
    with tracer.trace(check_nan_inf=True):
        error = stop_of(model(torch.ones(2)).sum().backward)
    assert "already in the weight 1.weight" in str(error)
    assert "the first to read it" in tracer.explain(error).label


def test_a_write_does_not_take_the_blame_for_what_was_there():
    data = torch.tensor([torch.nan, 1.0])
    with tracer.trace(check_nan_inf=True):
        assert "already in an input" in str(stop_of((leaf(1.0) * data.mul_(2)).sum().backward))


def test_a_buffer_that_is_written_again(checked):
    buffer = torch.zeros(2)
    buffer[0] = torch.tensor(-1.0).log()
    buffer[0] = 0
    buffer[1] = torch.tensor(-1.0).sqrt()
    assert "sqrt" in blamed_line(stop_of((leaf(1.0) * buffer).sum().backward))


def test_two_sources_are_candidates(checked):
    first = leaf(-1.0, 1.0).log()
    second = leaf(1.0, -1.0).sqrt()
    report = tracer.explain(stop_of((first + second).sum().backward))
    assert [lines_of(origin)[-1].split()[0] for origin in report.origins] == ["first", "second"]


@pytest.mark.parametrize(
    "transform",
    [torch.func.grad, torch.func.jacrev, torch.func.hessian, lambda f: torch.vmap(torch.func.grad(f))],
)
@pytest.mark.parametrize("value", [-1.0, 0.0])
def test_torch_func(checked, transform, value):
    def loss(x):
        roots = x.sqrt()
        return roots.sum()

    assert transform(loss)(torch.ones(2)).isfinite().all()
    error = stop_of(transform(loss), torch.tensor([value, 1.0]))
    assert {lines_of(origin)[-1] for origin in tracer.explain(error).origins} == {"roots = x.sqrt()"}


def test_a_function_whose_kernels_are_its_own(checked):
    def root(tensor):
        with np.errstate(all="ignore"):
            result = torch.empty_like(tensor)
            np.sqrt(tensor.detach().numpy(), out=result.numpy())
        return result

    class Root(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: root(x))
        backward = staticmethod(lambda ctx, gradient: root(-gradient))

    roots = Root.apply(leaf(1.0) * 1)
    assert blamed_line(stop_of((roots + 1).sum().backward)).startswith("roots =")
    unseen = Root.apply(leaf(-1.0))
    report = tracer.explain(stop_of((unseen + 1).sum().backward))
    assert not report.certain and lines_of(report.origins[0])[-1].startswith("unseen =")


def test_a_loss_for_each_sample(checked):
    logs = leaf(-1.0, 1.0).log()
    assert blamed_line(stop_of((logs + 1).backward, torch.ones(2))).startswith("logs =")
    leaf(1.0, 1.0).masked_fill(torch.tensor([True, False]), -INF).backward(torch.ones(2))


def test_a_loss_that_refuses_a_nan_gets_the_note(checked):
    logs = leaf(-1.0, 1.0).log()
    error = caught(F.binary_cross_entropy, logs.sigmoid(), torch.ones(2))
    assert type(error) is RuntimeError and blamed_line(error).startswith("logs =")


def test_a_nan_in_weights_that_were_loaded():
    state = {"weight": torch.full((1, 1), torch.nan), "bias": torch.zeros(1)}
    with tracer.trace(check_nan_inf=True):
        model = nn.Linear(1, 1)
        model.load_state_dict(state)
        error = stop_of(model(torch.ones(1)).sum().backward)
    assert (
        "already in the weight weight" in str(error) and blamed_line(error) == "model.load_state_dict(state)"
    )


def test_a_thread(checked):
    errors = []
    thread = threading.Thread(target=lambda: errors.append(stop_of(leaf().log().sum().backward)))
    thread.start()
    thread.join()
    assert tracer.explain(errors[0]).label == "log"


def test_the_check_follows_nested_traces(traced):
    with tracer.trace(check_nan_inf=True):
        stop_of(leaf().log().sum().backward)
    assert torch._C._len_torch_dispatch_stack() == 0
    leaf().log().sum().backward()


def test_a_scaler_may_overflow(checked):
    weight = nn.Parameter(torch.ones(2))
    optimiser, scaler = torch.optim.SGD([weight], lr=1), torch.amp.GradScaler("cpu", init_scale=2.0**20)
    scaler.scale(weight.half().float().sum()).backward()
    assert weight.grad.isinf().all()
    scaler.step(optimiser)
    del scaler
    stop_of(leaf(0.0).sqrt().sum().backward)


def test_an_error_of_a_kernel_keeps_its_note(checked):
    distance = torch.special.zeta(leaf(2.0), torch.ones(1))
    assert blamed_line(caught(distance.sum().backward)).startswith("distance =")
    x = leaf()
    x.grad = torch.zeros(1).expand(3)
    assert not tracer.explain(caught(x.sin().sum().backward)).certain


def test_a_node_that_runs_outside_the_mode_is_checked(checked):
    product = leaf(1e30, 1e-30, 1e30).prod()
    assert blamed_line(stop_of(product.backward)).startswith("product =")


def test_importing_torch_is_no_check(tmp_path):
    ran = run_python(
        "-m", "tracer", "run", "--check-nan-inf", write_source(tmp_path / "app.py", "import torch")
    )
    assert "--check-nan-inf" in ran.stderr


def lstm():
    model = nn.LSTM(8, 8, num_layers=2, dropout=0.1)
    return model, lambda: model(torch.randn(5, 3, 8))[0].square().mean()


def encoder():
    model = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    mask = nn.Transformer.generate_square_subsequent_mask(5)
    return model, lambda: model(torch.randn(3, 5, 8), mask).square().mean()


def odd_formulas():
    model = nn.Linear(9, 9)

    def loss():
        h = model(torch.randn(40, 9))
        filled = h.masked_fill(h > 0, h.mean())
        return (
            h.prod(1).sum() + h.cumprod(1).sum() + (filled * h).sum() + h.sgn().sum() + h.relu().sqrt().sum()
        )

    return model, loss


def sparse_embedding():
    model = nn.Embedding(9, 4, sparse=True)
    return model, lambda: model(torch.randint(9, (6,))).square().sum()


def language_model(name, attention):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        name, **sizes, intermediate_size=32, bos_token_id=0, eos_token_id=0
    )
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)

    def loss():
        tokens = torch.randint(50, (2, 7))
        return model(tokens, attention_mask=torch.tensor([[1] * 7, [0] * 3 + [1] * 4]), labels=tokens).loss

    return model, loss


def trained(build, *args):
    torch.manual_seed(0)
    model, loss = build(*args)
    kind = torch.optim.SGD if build is sparse_embedding else torch.optim.AdamW
    optimiser = kind(model.parameters(), lr=0.01)
    for _ in range(3):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
    model.eval()
    with torch.inference_mode():
        return [
            loss(),
            torch.get_rng_state(),
            *model.parameters(),
            *(p.grad.to_dense() for p in model.parameters()),
        ]


@pytest.mark.parametrize(
    "recipe",
    [(lstm,), (encoder,), (odd_formulas,), (sparse_embedding,)]
    + [(language_model, name, attention) for name in ("gpt2", "llama") for attention in ("eager", "sdpa")],
)
def test_a_healthy_run_is_bit_equal_and_raises_nothing(recipe):
    plain = trained(*recipe)
    with tracer.trace(check_nan_inf=True):
        checked = trained(*recipe)
    assert len(plain) == len(checked) and all(map(torch.equal, plain, checked))


def test_the_path_of_a_module_in_llama(checked):
    model, loss = language_model("llama", "eager")
    model.model.layers[1].mlp.up_proj.weight.data[0, 0] = torch.nan
    assert "the weight model.layers.1.mlp.up_proj.weight" in str(stop_of(loss().backward))
    model, loss = language_model("llama", "eager")
    pending = loss()
    with torch.no_grad():
        model.model.layers[1].mlp.up_proj.weight.mul_(2)
    assert tracer.explain(caught(pending.backward)).details["module"] == "model.layers.1.mlp.up_proj (Linear)"


def test_a_write_through_data_is_not_taken_for_the_one_that_broke_backward(checked):
    table = torch.ones(3)
    product = leaf() * table
    table[:2] = 0
    table.data.clamp_(-3, 3)
    assert list(related(caught(product.sum().backward)).values()) == ["table[:2] = 0"]


def test_a_loss_that_makes_its_own_nan_is_named_beside_a_harmless_one(checked):
    logs = torch.tensor([[0.0, 1.0], [-INF, -INF]]).log_softmax(-1)
    assert np.isfinite(F.nll_loss(logs, torch.tensor([0, -100])).item())
    loss = F.nll_loss(logs, torch.tensor([-100, -100]))
    origins = tracer.explain(stop_of(loss.item)).origins
    assert any(lines_of(origin)[-1].startswith("loss =") for origin in origins)


def test_a_buffer_that_numpy_refills_is_not_blamed_on_its_old_nans(checked):
    array = np.zeros(3, "f4")
    batch = torch.from_numpy(array)
    batch[0] = float("nan")
    array[:] = 1, np.nan, 2
    error = stop_of((leaf() * batch).sum().backward)
    assert not tracer.explain(error).certain and "already in: an input" in note_of(error)


@pytest.mark.parametrize("rows", [1, 1000])
def test_a_nan_that_numpy_may_have_put_in_an_old_ones_place_is_not_certain(checked, rows):
    array = np.ones((rows, 3), "f4")
    array[0, 1] = -1
    data = torch.from_numpy(array).sqrt_()
    data[:, 0] /= 255
    assert blamed_line(stop_of((leaf() * data[0]).sum().backward)).endswith("sqrt_()")
    array[0] = 5, np.nan, 7
    note = note_of(stop_of((leaf() * data[0]).sum().backward))
    assert note.count("may have been built here:") == 2 and "already in: an input" in note


@pytest.mark.parametrize("is_training", [True, False])
def test_a_nan_that_passed_through_batch_normalisation_gets_its_op(checked, is_training):
    norm = nn.BatchNorm1d(2)
    logs = torch.tensor([[-1.0, 1], [2, 3]]).log()
    result = norm(logs)
    if not is_training:
        result = norm.eval()(torch.ones(2, 2))
    assert blamed_line(stop_of(result.sum().backward)).startswith("logs = ")


def test_the_statistics_of_batch_normalisation_keep_each_source(checked):
    norm = nn.BatchNorm1d(2)
    norm(torch.tensor([[-1.0, 1], [2, 3]]).log())
    norm(torch.tensor([[1.0, -1], [2, 3]]).sqrt())
    note = note_of(stop_of(norm.eval()(torch.ones(2, 2))[:, 0].sum().backward))
    assert "log, may have been built here" in note


def test_an_infinity_that_a_parameter_began_with_stops_no_step(checked):
    table = nn.Parameter(torch.tensor([0.5, 0.5, 0.0]).log())
    optimiser = torch.optim.Adam([table], 0.1)
    table.log_softmax(0)[0].backward()
    optimiser.step()
    assert table.isinf().tolist() == [False, False, True]


def test_a_distribution_that_refuses_a_nan_gets_its_op(checked):
    roots = leaf().sqrt()
    # Any use of torch.compile turns the default validation off for the whole process.
    error = caught(torch.distributions.Categorical, logits=roots * 2, validate_args=True)
    assert type(error) is ValueError and blamed_line(error) == "roots = leaf().sqrt()"


@pytest.mark.parametrize("share", [torch.Tensor.numpy, np.from_dlpack])
@pytest.mark.parametrize("make", [lambda: torch.tensor([-1.0, 4]).sqrt(), lambda: torch.tensor([np.nan, 2])])
@pytest.mark.parametrize("is_refilled", [False, True])
def test_memory_that_is_shared_only_after_the_op(checked, share, make, is_refilled):
    data = make()
    array = share(data)
    if is_refilled:
        array[:] = 1, np.nan
    report = tracer.explain(stop_of((leaf(1.0, 1.0) * data).sum().backward))
    assert report.certain != is_refilled and len(report.origins) == 1 + is_refilled


@pytest.mark.parametrize("write", [lambda part: part.fill_(3), lambda part: part.mul_(2)])
@pytest.mark.parametrize("is_refilled", [False, True])
def test_a_finite_write_does_not_hide_a_refill(checked, write, is_refilled):
    array = np.array([-1, 4, 9], "f4")
    data = torch.from_numpy(array).sqrt_()
    if is_refilled:
        array[:] = 1, np.nan, 2
    write(data[2:])
    report = tracer.explain(stop_of((leaf() * data).sum().backward))
    assert report.certain != is_refilled and len(report.origins) == 1 + is_refilled


def test_a_refill_of_the_output_itself(checked):
    logs = leaf(-1.0, 1.0).log()
    logs.detach().numpy()[:] = 1, np.nan
    assert not tracer.explain(stop_of(logs.backward, torch.ones(2))).certain


def test_an_op_that_rewrites_refilled_memory_is_certain_again(checked):
    data = torch.tensor([-1.0, 4]).sqrt()
    data.numpy()[:] = 1, -1
    data.log_()
    error = stop_of((leaf(1.0, 1.0) * data).sum().backward)
    assert tracer.explain(error).certain and blamed_line(error) == "data.log_()"


def test_a_write_into_one_part_keeps_the_source_of_the_rest(checked):
    roots = torch.tensor([-1.0, 4]).sqrt()
    roots[1:] = torch.tensor([-1.0]).log()
    report = tracer.explain(stop_of((leaf(1.0) * roots[:1]).sum().backward))
    assert any(lines_of(origin)[-1].startswith("roots =") for origin in report.origins)


def test_more_sources_than_a_note_shows_are_all_reported(checked):
    total = torch.zeros(12)
    for index in range(12):
        source = compile("total[index] = torch.tensor(-1.0).log()", f"line_{index}.py", "exec")
        exec(source, {"total": total, "index": index, "torch": torch})
    note = note_of(stop_of((leaf(1.0) * total).sum().backward))
    assert all(f"line_{index}.py" in note for index in range(12))


@pytest.mark.parametrize("refill", ["never", "first", "between batches", "last"])
def test_statistics_that_numpy_refills_are_not_blamed_on_an_old_batch(checked, refill):
    norm = nn.BatchNorm1d(2)

    def reach(moment):
        if refill == moment:
            norm.running_mean.numpy()[:] = 0, np.nan

    reach("first")
    norm(torch.tensor([[-1.0, 1], [2, 3]]).log())
    reach("between batches")
    norm(torch.tensor([[1.0, 2], [3, 4]]))
    reach("last")
    error = stop_of(norm.eval()(torch.ones(2, 2)).sum().backward)
    assert tracer.explain(error).certain == (refill == "never")
    assert ("the buffer running_mean" in note_of(error)) == (refill != "never")


@pytest.mark.parametrize("by_numpy", [False, True])
def test_statistics_that_were_reset_and_spoiled_again_are_not_blamed_on_the_old_batch(checked, by_numpy):
    norm = nn.BatchNorm1d(1)
    norm(torch.tensor([[-1.0], [2]]).log())
    if by_numpy:
        norm.running_mean.numpy()[:] = norm.running_var.numpy()[:] = 1
    else:
        norm.reset_running_stats()
    norm(torch.tensor([[-1.0], [2]]).sqrt())
    report = tracer.explain(stop_of(norm.eval()(torch.ones(2, 1)).sum().backward))
    assert any("sqrt" in lines_of(origin)[-1] for origin in report.origins)
    assert report.certain != by_numpy


def test_statistics_that_overflow_are_not_blamed_on_an_old_batch(checked):
    norm = nn.BatchNorm1d(2).double()
    norm(torch.tensor([[-1.0, 1], [2, 3]]).double().log())
    norm(torch.tensor([[1, 1e308], [2, 1e308]], dtype=torch.float64))
    error = stop_of(norm.eval()(torch.ones(2, 2).double())[:, 1].sum().backward)
    assert not tracer.explain(error).certain and "1e308" in note_of(error)


class Flat(torch.utils.data.Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        return {"signal": [torch.zeros(2) / torch.zeros(2)]}


def test_a_nan_from_a_loaders_worker_shows_the_loop(checked):
    model = nn.Linear(2, 2)
    for batch in torch.utils.data.DataLoader(Flat(), batch_size=64, num_workers=1):
        error = stop_of(model(batch["signal"][0].clone()).sum().backward)
    assert not tracer.explain(error).origins and "num_workers=0" in note_of(error)
    assert related(error)["The NaN arrived from a DataLoader worker here:"].startswith("for batch in")


def test_one_line_that_ran_many_times_is_one_op(checked):
    (batch,) = torch.utils.data.DataLoader(Flat(), batch_size=64)
    error = stop_of((leaf(1.0) * batch["signal"][0]).sum().backward)
    assert str(error).startswith("div made") and "torch.zeros(2) /" in blamed_line(error)


def test_one_line_that_ran_in_several_layers_is_one_op(checked):
    class Root(nn.Module):
        def forward(self, x):
            return x.sqrt()

    class Heads(nn.ModuleList):
        def forward(self, x):
            return torch.stack([head(x) for head in self])

    model = Heads([Root(), Root()])
    error = stop_of(model(leaf()).sum().backward)
    assert blamed_line(error) == "return x.sqrt()"
    assert tracer.explain(error).details == {"module": "0 (Root), 1 (Root)"}


def test_inductor(checked):
    compiled = torch.compile(lambda x: (x - 2).log())
    # Finding out which vector instructions there are, and precompiling headers, takes most of a minute.
    with torch._inductor.config.patch({"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}):
        made = compiled(torch.ones(3))
    error = stop_of((leaf() * made).sum().backward)
    assert blamed_line(error).startswith("made =") and "TORCH_COMPILE_DISABLE=1" in note_of(error)
    roots = torch.tensor([-1.0, 9, 9]).sqrt()
    assert blamed_line(stop_of((leaf() * compiled(roots)).sum().backward)).startswith("roots =")
