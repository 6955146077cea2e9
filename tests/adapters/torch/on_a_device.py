"""Tests that need the stand-in device. test_torch_device.py runs them in a process of their own."""

import threading
import traceback

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import tracer
from tests.support import blamed_line, caught, fail

from .device import CPU, TOY, Counts


def leaf(device, *values):
    return torch.tensor(values or (-1.0, 0.0, 2.0)).to(device).requires_grad_()


class Refusing(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, gradient: fail())


class Root(nn.Module):
    def forward(self, x):
        return x.sqrt()


def changed_in_place(device):
    model = nn.Sequential(nn.Linear(3, 3), nn.Sigmoid(), nn.ReLU(inplace=True)).to(device)
    model(leaf(device)).sum().backward()


def changed_by_a_step(device):
    layer = nn.Linear(3, 3).to(device)
    loss = layer(leaf(device)).sum()
    loss.backward(retain_graph=True)
    torch.optim.SGD(layer.parameters(), lr=1).step()
    loss.backward()


def used_twice(device):
    state = leaf(device).exp()
    state.sum().backward()
    (state * 2).sum().backward()


def a_function_raises(device):
    Refusing.apply(leaf(device).sin()).sum().backward()


def a_hook_raises(device):
    hooked = leaf(device).sin()
    hooked.register_hook(lambda _: fail())
    hooked.cos().sum().backward()


def inside_a_checkpoint(device):
    def block(x):
        hidden = x * 2
        result = hidden.sin()
        hidden += 1
        return result

    checkpoint(block, leaf(device), use_reentrant=True, preserve_rng_state=False).sum().backward()


def with_the_loss_on_the_host(device):
    gate = leaf(device).sigmoid().relu_()
    gate.to(CPU, copy=True).exp().sum().backward()


def with_the_fault_on_the_host(device):
    gate = leaf(CPU).sigmoid().relu_()
    gate.to(device, copy=True).exp().sum().backward()


def a_nan_in_forward(device):
    nn.Sequential(nn.Tanh(), Root(), nn.Linear(3, 3)).to(device)(leaf(device)).sum().backward()


def a_nan_in_backward(device):
    nn.Sequential(nn.Tanh(), Root())(leaf(device, 0.0).square()).sum().backward()


def a_nan_from_a_hook(device):
    hooked = leaf(device).tanh()
    hooked.register_hook(lambda gradient: gradient / gradient)
    (hooked * 0).sum().backward()


def a_nan_from_a_mask(device):
    scores = leaf(device).masked_fill(torch.tensor(True).to(device), -torch.inf)
    scores.softmax(0).sum().backward()


def a_nan_whose_input_is_overwritten(device):
    values = leaf(device).detach()
    logs = values.log()
    doubled = logs * 2
    logs.zero_()
    (leaf(device) * doubled).sum().backward()


def a_nan_that_is_written(device):
    values = leaf(device) * 1
    values.sqrt_()
    (values + 1).sum().backward()


def a_nan_long_before_the_loss(device):
    values = leaf(device).sqrt()
    for _ in range(300):
        values = values + 1
    values.sum().backward()


def a_nan_in_a_buffer_that_is_refilled(device):
    buffer = torch.tensor([-1.0, 1, 1]).sqrt()
    batch = buffer.to(device, copy=True)
    buffer.numpy()[:] = 1
    (leaf(device) * batch).sum().backward()


def a_nan_in_evaluation(device):
    roots = leaf(device).detach().sqrt()
    nn.functional.mse_loss(roots, torch.ones(3).to(device)).item()


def a_nan_in_a_step(device):
    weight = leaf(device)
    (weight * 0).sum().backward()
    torch.optim.Adam([weight], eps=0, foreach=True).step()


ERRORS = (
    changed_in_place,
    changed_by_a_step,
    used_twice,
    a_function_raises,
    a_hook_raises,
    inside_a_checkpoint,
)
MIXED = with_the_loss_on_the_host, with_the_fault_on_the_host
NANS = [value for name, value in list(globals().items()) if name.startswith("a_nan_")]


def test_its_nodes_run_on_another_thread():
    threads = []
    hidden = leaf(TOY).sin()
    hidden.register_hook(lambda _: threads.append(threading.get_ident()))
    hidden.sum().backward()
    assert threads and threading.get_ident() not in threads


@pytest.mark.parametrize("program", [*ERRORS, *MIXED, *NANS])
def test_the_note_is_the_same_as_on_the_cpu(program):
    with tracer.trace(check_nan_inf=program in NANS):
        on_the_cpu, on_the_device = [tracer.explain(caught(program, device)) for device in (CPU, TOY)]
    assert on_the_cpu.certain and str(on_the_device) == str(on_the_cpu)


def test_the_programs_own_guard_gets_the_same_note_as_on_the_cpu():
    def guarded(device):
        roots = leaf(device).sqrt()
        if (roots * 2).isnan().any():
            raise ValueError

    with tracer.trace(check_nan_inf=True):
        on_the_cpu, on_the_device = [traceback.format_exception(caught(guarded, each)) for each in (CPU, TOY)]
    assert "made by sqrt here:" in "".join(on_the_cpu) and on_the_device == on_the_cpu


def test_two_threads_that_share_the_device_each_get_their_own_line(traced):
    def run(program):
        for _ in range(20):
            lines[program].add(blamed_line(caught(program, TOY)))

    lines = {used_twice: set(), a_hook_raises: set()}
    threads = [threading.Thread(target=run, args=[program]) for program in lines]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert list(lines.values()) == [{"state = leaf(device).exp()"}, {"hooked = leaf(device).sin()"}]


def test_the_check_waits_for_the_loss_and_each_gradient_but_not_for_each_op():
    def gradient():
        x = hidden = leaf(TOY)
        for _ in range(40):
            hidden = hidden.sin() * 2
        hidden.sum().backward()
        return x.grad

    with tracer.trace(check_nan_inf=True):
        Counts.waits = 0
        checked = gradient()
        assert 0 < Counts.waits <= 4
    assert torch.equal(checked.cpu(), gradient().cpu())
