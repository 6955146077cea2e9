"""Each message that the adapter looks for is one that PyTorch really gives."""

import pytest

from tests.support import caught

torch = pytest.importorskip("torch", minversion="2.14", reason="PyTorch is large and optional")

from torch.utils.checkpoint import checkpoint  # noqa: E402

from tracer.adapters.torch import certainty, nan_check, writes  # noqa: E402


def leaf():
    return torch.ones(2, 3, requires_grad=True)


def changed_in_place():
    leaf().exp().add_(1).sum().backward()


def used_twice():
    loss = leaf().exp().sum()
    loss.backward()
    loss.backward()


def without_a_derivative():
    torch.igamma(leaf(), leaf()).sum().backward()


def test_errors_that_no_view_raises():
    programs = changed_in_place, used_twice, without_a_derivative
    for pattern, program in zip(certainty._NOT_FROM_A_VIEW, programs, strict=True):
        assert pattern in str(caught(program))


def test_the_version_error_gives_shape_versions_and_node():
    message = str(caught(changed_in_place))
    assert writes._VERSION_ERROR.search(message).groups() == ("[2, 3]", "1", "0")
    index, node = writes._RESULT.search(message).groups()
    assert index == "0" and node in "ExpBackward0"


def test_a_probability_that_is_a_nan():
    error = caught(torch.nn.functional.binary_cross_entropy, torch.tensor([torch.nan]), torch.ones(1))
    assert nan_check.REFUSED_PROBABILITY in str(error)


class Branches(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)

    def forward(self, body):
        return body(self, leaf()).sum()


def ready_twice():
    def body(model, x):
        return checkpoint(model.first, checkpoint(model.first, x, use_reentrant=True), use_reentrant=True)

    model = torch.nn.parallel.DistributedDataParallel(Branches())
    model(body).backward()


def static_graph_changes():
    model = torch.nn.parallel.DistributedDataParallel(Branches(), static_graph=True)
    model(lambda model, x: model.first(x)).backward()
    model(lambda model, x: model.second(model.first(x))).backward()


def test_errors_of_the_ddp_reducer(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        programs = ready_twice, static_graph_changes
        for pattern, program in zip(certainty._REDUCER_ERRORS, programs, strict=True):
            assert str(caught(program)).startswith(pattern)
    finally:
        torch.distributed.destroy_process_group()
