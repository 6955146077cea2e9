"""When a NaN or an infinity stops the program: once it reaches a loss, a gradient or a parameter.

Stopping at the first would stop healthy models: masks hold infinities, and `torch.where` drops NaNs.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from ... import WeakTable, capture, options
from . import nan_queue, nan_spread, refills
from .hooks import contain
from .modes import active_modes, modes_below, no_torch_function, outside_every_mode
from .nan_sources import Moment, error_for
from .nan_values import INFINITY, NAN, Op, is_finite, tensors_in, unwrapped, values_of
from .passes import Backward
from .places import place_for_hook

type Stop = FloatingPointError | None

_scalers: WeakTable[bool] = WeakTable()  # each makes gradients overflow on purpose, and skips those steps
_trained: WeakTable[bool] = WeakTable()  # the storages that got a gradient; `.data` leads to them too
_losses: WeakTable[bool] = WeakTable()  # the results of loss functions that are not finite


def remember_scaler(scaler: Any) -> None:
    _scalers[scaler] = True


def forget_scalers() -> None:
    global _scalers
    _scalers = WeakTable()


def check_results(op: Op, args: Any, kwargs: Any, before: dict[int, Any], result: Any) -> Stop:
    for statistic in op.statistics(args):
        refills.after_write(values_of(statistic))
    if op.written:
        results = op.targets(args, kwargs)
        for target in results:
            refills.after_write(values_of(target))
            if before.get(id(target)) is not None or op.overwrites:
                nan_spread.clear(target)
    elif type(result) is torch.Tensor:
        if result.is_cpu and is_finite(result):
            return None
        results = [result]
    elif type(result) is float and args:
        return _check_item(args[0])
    else:
        results = list(tensors_in([result]))
    call = nan_spread.KernelCall(op, args, kwargs, before)
    results = [each for each in results if values_of(each) is not None]
    if not results or not all(map(nan_queue.is_on_a_device, results)):
        return _follow(call, nan_queue.not_finite(results))
    operands = list(tensors_in([*args, *kwargs.values()]))
    may_stop = op.written and any(values_of(each).untyped_storage() in _trained for each in results)
    # The host's memory may be refilled at any time, as a loader's buffer is once it has been copied.
    if may_stop or any(each.is_cpu and not is_finite(each) for each in operands):
        return _follow(call, nan_queue.not_finite(results))
    moment = Moment(place_for_hook(capture()))
    nan_queue.put_off(partial(_follow_later, call, results, moment), operands, results)
    return None


def _follow_later(call: nan_spread.KernelCall, results: list[Any], moment: Moment) -> None:
    with moment.again():
        _follow(call, [each for each in results if not is_finite(each)])


def _follow(call: nan_spread.KernelCall, results: list[Any]) -> Stop:
    """For the results that are not finite."""
    if not results:
        return None
    op, before = call.op, call.before
    found = nan_spread.follow(call, results)
    nan_spread.follow_statistics(call, found)
    for tensor, sources in zip(results, found, strict=True):
        storage = values_of(tensor).untyped_storage()
        if op.is_loss and tensor.numel() == 1:
            _losses[storage] = True
        if op.written and storage in _trained:
            # A constant, or a -inf that a table of transitions began with, is meant to be there.
            computed = [each for each in sources.get(INFINITY, ()) if not (each.is_given or each.was_found)]
            if sources.get(NAN):
                return error_for(NAN, sources[NAN], "a parameter")
            old = before.get(id(tensor))
            if computed and (old is None or old.isinf().sum() < values_of(tensor).isinf().sum()):
                return error_for(INFINITY, computed, "a parameter")
    return None


def _check_item(tensor: Any) -> Stop:
    """Evaluation has no backward pass to show which tensor is the loss."""
    if not isinstance(tensor, torch.Tensor):
        return None
    if not tensor.is_cpu:
        nan_queue.catch_up()  # the program has just waited for the device itself
    if len(_losses) and values_of(tensor) is tensor and tensor.untyped_storage() in _losses:
        return _stop_at(tensor, "the loss")
    return None


def check_gradient(operands: list[Any]) -> Stop:
    leaf = torch._C._current_autograd_node().variable
    if values_of(leaf) is leaf and leaf.untyped_storage() not in _trained:
        _trained[leaf.untyped_storage()] = True
    if len(_scalers):
        return None
    spoiled = nan_queue.not_finite(tensors_in(operands))
    return _stop_at(spoiled[0], "a gradient") if spoiled else None


def _stop_at(tensor: Any, what: str, only_nan: bool = False) -> Stop:
    if not nan_queue.not_finite([tensor]):
        return None
    values = values_of(tensor)
    kind = nan_spread.worst_in(values)
    if only_nan and kind != NAN:
        return None
    return error_for(kind, nan_spread.sources_of(values, kind, what), what)


def watch_backward(backward: Backward) -> None:
    """A probe cannot raise, so hooks check the loss, and the gradients that `autograd.grad` returns."""
    if backward.is_nested:
        return
    if modes_below() != 1 and any(mode.is_infra_mode() for mode in active_modes()):
        return
    accumulates = backward.request.accumulates
    with no_torch_function():
        for output in tensors_in(backward.request.outputs):
            if output.requires_grad and (accumulates or output.numel() == 1):
                backward.undo.append(output.register_hook(Watch("the loss", output)).remove)
        if not accumulates and not len(_scalers):
            for wanted in tensors_in(backward.request.inputs):
                if wanted.requires_grad:
                    backward.undo.append(wanted.register_hook(Watch("a gradient")).remove)


class Watch:
    """A tensor hook that checks the gradient, or else the tensor that it is given."""

    def __init__(self, what: str, tensor: Any = None) -> None:
        self.what = what
        self.tensor = tensor

    def __call__(self, gradient: Any) -> None:
        tensor, stop = gradient if self.tensor is None else self.tensor, None
        try:
            if tensor is not None and options().check_nan_inf:
                with outside_every_mode():
                    # An output of many values may be logits, whose infinities are masks.
                    only_nan = self.tensor is not None and tensor.numel() > 1
                    stop = _stop_at(unwrapped(tensor), self.what, only_nan)
        except Exception as error:
            contain(error)
        if stop is not None:
            raise stop
