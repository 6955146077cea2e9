"""`check_nan_inf`: sees every kernel, and stops when a NaN or an infinity reaches what is trained on.

Stopping at the first would stop healthy models: masks hold infinities, and `torch.where` drops NaNs.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType, TracebackType
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction
from torch.utils._python_dispatch import TorchDispatchMode

from ... import WeakTable, capture, options
from . import nan_spread, writes
from .hooks import contain, hide_from_dynamo
from .nan_sources import error_for, explain
from .nan_values import INFINITY, NAN, Op, is_finite, tensors_in, unwrapped, values_of
from .passes import Backward
from .places import RUNS_BACKWARD, Place, place_for_hook

type Stop = FloatingPointError | None


_is_on = False
_scalers: WeakTable[bool] = WeakTable()  # each makes gradients overflow on purpose, and skips those steps
_ops: dict[int, Op] = {}
_trained: WeakTable[bool] = WeakTable()  # the storages that got a gradient; `.data` leads to them too
_losses: WeakTable[bool] = WeakTable()  # the results of loss functions that are not finite

_modes_below = torch._C._len_torch_dispatch_stack
_running_node = torch._C._current_autograd_node
_unseen = torch._C.DisableTorchFunction
_leaf_type = torch._C._functions.AccumulateGrad

# Under any mode these use another formula, which rounds differently.
_SENSITIVE_NODES = frozenset(
    getattr(torch._C._functions, name)
    for name in ("ProdBackward0", "ProdBackward1", "CumprodBackward0", "MaskedFillBackward1")
)


class _Check(TorchDispatchMode):
    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or `torch.compile` would give up, and run the program eagerly

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # its wrapper would import Dynamo

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        op = _ops.get(id(function))
        kwargs = kwargs or {}
        if op is None:
            if not isinstance(function, torch._ops.OpOverload):
                return _run_kernel(function, args, kwargs)
            op = _ops[id(function)] = Op(function)
        # A mode below this one is tracing, and would record the check's own ops.
        if types or _modes_below() or not (_is_on and options().check_nan_inf):
            return _run_kernel(function, args, kwargs)
        with _unseen():
            before: dict[int, Any] = {}
            stop = None
            try:
                accumulates = type(_running_node()) is _leaf_type and _is_the_engine(sys._getframe().f_back)
                if accumulates and not op.is_blank:
                    stop = _check_gradient(op.operands(args, kwargs))  # before it spoils `.grad`
                if op.written and op.computes:
                    before = _prepare_write(op.targets(args, kwargs), place_for_hook(capture()))
            except Exception as error:
                accumulates = False
                contain(error)
            if stop is not None:
                raise stop
            try:
                result = _run_kernel(op.run, args, kwargs)
            except RuntimeError as error:
                if op.name == "binary_cross_entropy":
                    _explain_refusal(error, args[0])
                raise
            if op.computes:
                try:
                    stop = _check(op, args, kwargs, before, result)
                    if accumulates and op.written:
                        stop = _check_gradient([result])
                except Exception as error:
                    contain(error)
        if stop is not None:
            raise stop
        return result


_mode = _Check()


def _run_kernel(kernel: Any, args: Any, kwargs: Any) -> Any:
    return kernel(*args, **kwargs)


def came_from_a_kernel(entry: TracebackType) -> bool:
    """Then the frames from this entry on are only the check's, and without it the error is one from C++."""
    return entry.tb_next is not None and entry.tb_next.tb_frame.f_code is _run_kernel.__code__


def _prepare_write(targets: list[Any], place: Place) -> dict[int, Any]:
    """Only what a tensor held before can tell whether a write made its NaN."""
    before: dict[int, Any] = {}
    for target in targets:
        before[id(target)] = None
        if not is_finite(target):
            nan_spread.forget_if_refilled(values_of(target))
            before[id(target)] = values_of(target).clone()
        if target.layout is torch.strided and not target.is_inference():
            writes.note_checked_write(target, place)
    return before


def _check(op: Op, args: Any, kwargs: Any, before: dict[int, Any], result: Any) -> Stop:
    if op.written:
        results = op.targets(args, kwargs)
        for target in results:
            if before.get(id(target)) is not None or op.overwrites:
                nan_spread.clear(target)
    elif type(result) is torch.Tensor:
        if is_finite(result):
            return None
        results = [result]
    elif type(result) is float and args and len(_losses):
        return _check_item(args[0])
    else:
        results = list(tensors_in([result]))
    results = [each for each in results if not is_finite(each)]
    if not results:
        return None
    found = nan_spread.follow(nan_spread.Call(op, args, kwargs, before), results)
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
    if (
        isinstance(tensor, torch.Tensor)
        and values_of(tensor) is tensor
        and tensor.untyped_storage() in _losses
    ):
        return _stop_at(tensor, "the loss")
    return None


def _explain_refusal(error: RuntimeError, probabilities: Any) -> None:
    """This loss raises for a NaN, before the check can."""
    try:
        if "input should be between" in str(error) and probabilities.isnan().any():
            explain(error, NAN, nan_spread.sources_of(probabilities, NAN, "the loss"))
    except Exception as fault:
        contain(fault)


def distribution_refused(frame: FrameType, error: BaseException) -> None:
    """It checks its parameters itself."""
    value = frame.f_locals.get("value")
    if _is_on and type(error) is ValueError and isinstance(value, torch.Tensor) and not _modes()[1:]:
        with _outside_every_mode():
            values = values_of(unwrapped(value))
            if values is not None and values.isnan().any():
                explain(error, NAN, nan_spread.sources_of(values, NAN, "the distribution"))


def _is_the_engine(caller: FrameType | None) -> bool:
    """And no hook of the leaf, which may yet mend the gradient. A device's thread has no frames."""
    return caller is None or caller.f_code is RUNS_BACKWARD


def _check_gradient(operands: list[Any]) -> Stop:
    leaf = _running_node().variable
    if values_of(leaf) is leaf and leaf.untyped_storage() not in _trained:
        _trained[leaf.untyped_storage()] = True
    if len(_scalers):
        return None
    for gradient in tensors_in(operands):
        if not is_finite(gradient):
            return _stop_at(gradient, "a gradient")
    return None


def _stop_at(tensor: Any, what: str, only_nan: bool = False) -> Stop:
    if is_finite(tensor):
        return None
    values = values_of(tensor)
    kind = nan_spread.worst_in(values)
    if only_nan and kind != NAN:
        return None
    return error_for(kind, nan_spread.sources_of(values, kind, what), what)


@contextmanager
def _outside_every_mode() -> Iterator[None]:
    with _unseen(), torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch(), torch.no_grad():
        yield


def watch_backward(backward: Backward, frame: FrameType) -> None:
    """A probe cannot raise, so hooks check the loss, and the gradients that `autograd.grad` returns."""
    if backward.outer is not None:
        return
    if _modes_below() != 1 and any(mode.is_infra_mode() for mode in _modes()):
        return
    variables = frame.f_locals
    accumulates = variables["kwargs"].get("accumulate_grad")
    with _unseen():
        for output in tensors_in(variables["t_outputs"]):
            if output.requires_grad and (accumulates or output.numel() == 1):
                backward.undo.append(output.register_hook(_Watch("the loss", output)).remove)
        if not accumulates and not len(_scalers):
            for wanted in tensors_in(variables["args"][3:4]):
                if wanted.requires_grad:
                    backward.undo.append(wanted.register_hook(_Watch("a gradient")).remove)


class _Watch:
    """A tensor hook that checks the gradient, or else the tensor that it is given."""

    def __init__(self, what: str, tensor: Any = None) -> None:
        self.what = what
        self.tensor = tensor

    def __call__(self, gradient: Any) -> None:
        tensor, stop = gradient if self.tensor is None else self.tensor, None
        try:
            if tensor is not None and options().check_nan_inf:
                with _outside_every_mode():
                    # An output of many values may be logits, whose infinities are masks.
                    only_nan = self.tensor is not None and tensor.numel() > 1
                    stop = _stop_at(unwrapped(tensor), self.what, only_nan)
        except Exception as error:
            contain(error)
        if stop is not None:
            raise stop


def node_starts(node: Any, backward: Backward) -> None:
    """Some nodes are checked as one op: the sensitive ones, and Functions, whose kernels may be their own."""
    is_sensitive = type(node) in _SENSITIVE_NODES
    if not (is_sensitive or isinstance(node, BackwardCFunction)) or _mode not in _modes():
        return

    def leave(given: Any) -> None:
        leave_thread()  # after the program's hooks; if the node raises, the engine puts the modes back

    def after(made: Any, given: Any) -> None:
        try:
            _follow_call("a node", given, made)
        except Exception as error:
            contain(error)
        join_thread()

    hide_from_dynamo(leave, after)
    backward.undo.append(node.register_hook(after).remove)
    if is_sensitive:
        backward.undo.append(node.register_prehook(leave).remove)


def region_ran(frame: FrameType, result: object) -> None:
    """Inductor's kernels pass no mode."""
    if _is_on and _modes() == [_mode]:
        variables = frame.f_locals
        _follow_call(
            "a compiled region", [variables["params_buffers_flat"], variables["runtime_args"]], [result]
        )


def _follow_call(label: str, given: Any, made: Any) -> None:
    with _outside_every_mode():
        nan_spread.follow_call(label, map(unwrapped, tensors_in(given)), map(unwrapped, tensors_in(made)))


def loss_scaled(frame: FrameType, _: object) -> None:
    scaler = frame.f_locals["self"]
    if _is_on and scaler.is_enabled():
        _scalers[scaler] = True


def switch(is_on: bool) -> None:
    global _is_on, _scalers
    _is_on, _scalers = is_on, WeakTable()
    if is_on:
        hide_from_dynamo(_Check.__torch_dispatch__, _Watch.__call__)
        join_thread()
    else:
        leave_thread()


def join_thread() -> None:
    """Below the program's own modes, which then see none of the check's ops, and may end before it."""
    if _is_on and _mode not in _modes():
        _set_modes([_mode, *_modes()])


def leave_thread() -> bool:
    modes = _modes()
    if _mode in modes:
        _set_modes([mode for mode in modes if mode is not _mode])
    return _mode in modes


def _modes() -> list[Any]:
    return [torch._C._get_dispatch_stack_at(index) for index in range(_modes_below())]


def _set_modes(modes: list[Any]) -> None:
    """Not by `with`, which also sets flags for the whole process."""
    for _ in range(_modes_below()):
        torch._C._pop_torch_dispatch_stack(None)
    for mode in modes:
        torch._C._push_on_torch_dispatch_stack(mode)
