"""`check_nan_inf`: the dispatch mode that sees every kernel, and the code that runs outside it."""

from __future__ import annotations

import sys
from types import FrameType, TracebackType
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction
from torch.utils._python_dispatch import TorchDispatchMode

from ... import capture, options
from . import nan_guards, nan_queue, nan_spread, refills, writes
from .containers import tensors_inside
from .dynamo import hide_from_dynamo
from .graphs import LEAF
from .hooks import contain
from .modes import active_modes, modes_below, no_torch_function, outside_every_mode, set_modes
from .nan_sources import COMPILED_REGION, explain
from .nan_stops import Watch, check_gradient, check_results, forget_scalers, remember_scaler
from .nan_values import NAN, Op, tensors_in, unwrapped, values_of
from .passes import Backward
from .places import RUNS_BACKWARD, Place, place_for_hook

REFUSED_PROBABILITY = "input should be between"

_is_on = False
_ops: dict[int, Op] = {}

_running_node = torch._C._current_autograd_node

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
        if types or modes_below() or not (_is_on and options().check_nan_inf):
            return _run_kernel(function, args, kwargs)
        with no_torch_function():
            before: dict[int, Any] = {}
            stop = None
            try:
                accumulates = type(_running_node()) is LEAF and _is_the_engine(sys._getframe().f_back)
                if accumulates and not op.is_blank:
                    stop = check_gradient(op.operands(args, kwargs))  # before it spoils `.grad`
                if op.written and op.computes:
                    before = _prepare_write(op, op.targets(args, kwargs), place_for_hook(capture()))
                elif op.may_write and any(map(nan_queue.is_on_a_device, tensors_in(args))):
                    nan_queue.catch_up()
                for statistic in op.statistics(args):
                    refills.before_write(values_of(statistic))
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
                    stop = check_results(op, args, kwargs, before, result)
                    if accumulates and op.written:
                        stop = check_gradient([result])
                    if op.may_test and op.is_a_test(args):
                        nan_guards.tested(args[0], sys._getframe().f_back)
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


def _prepare_write(op: Op, targets: list[Any], place: Place) -> dict[int, Any]:
    """Only what a tensor held before can tell whether a write made its NaN."""
    before: dict[int, Any] = dict.fromkeys(map(id, targets))
    for target in nan_queue.not_finite(targets):
        before[id(target)] = values_of(target).clone()
    for target in targets:
        refills.before_write(values_of(target))
        if target.layout is torch.strided and not target.is_inference():
            writes.note_checked_write(target, place)
    return before


def _explain_refusal(error: RuntimeError, probabilities: Any) -> None:
    """`binary_cross_entropy` raises its own error for a NaN, so that error gets the note."""
    try:
        if REFUSED_PROBABILITY in str(error) and probabilities.isnan().any():
            nan_queue.catch_up()
            explain(error, NAN, nan_spread.sources_of(probabilities, NAN, "the loss"))
    except Exception as fault:
        contain(fault)


def distribution_refused(frame: FrameType, error: BaseException) -> None:
    """A distribution raises its own error for a NaN parameter, so that error gets the note."""
    value = frame.f_locals.get("value")
    if _is_on and type(error) is ValueError and isinstance(value, torch.Tensor) and not active_modes()[1:]:
        with outside_every_mode():
            values = values_of(unwrapped(value))
            if values is not None and values.isnan().any():
                nan_queue.catch_up()
                explain(error, NAN, nan_spread.sources_of(values, NAN, "the distribution"))


def _is_the_engine(caller: FrameType | None) -> bool:
    """False in a leaf's hook, which may yet mend the gradient. A device's thread has no frames."""
    return caller is None or caller.f_code is RUNS_BACKWARD


def node_starts(node: Any, backward: Backward) -> None:
    """Some nodes are checked as one op: the sensitive ones, and Functions, whose kernels may be their own."""
    is_sensitive = type(node) in _SENSITIVE_NODES
    if not (is_sensitive or isinstance(node, BackwardCFunction)) or _mode not in active_modes():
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


def region_starts(frame: FrameType, _: None) -> None:
    """It may write into its inputs, unseen."""
    if _is_on and active_modes() == [_mode]:
        nan_queue.catch_up()


def region_ran(frame: FrameType, result: object) -> None:
    """Inductor's kernels bypass dispatch modes, so a compiled region is checked as one op."""
    if _is_on and active_modes() == [_mode]:
        variables = frame.f_locals
        if type(variables["runtime_args"]) is tuple:  # a list of them has been emptied, to free them early
            given = [variables["params_buffers_flat"], variables["runtime_args"]]
            _follow_call(COMPILED_REGION, given, [result])


def _follow_call(label: str, given: Any, made: Any) -> None:
    with outside_every_mode():
        spoiled = nan_queue.not_finite(map(unwrapped, tensors_in(made)))
        nan_spread.follow_call(label, map(unwrapped, tensors_in(given)), spoiled)


def batch_arrived(frame: FrameType, batch: object) -> None:
    """A worker is another process, so what it knew of the values stays there."""
    if _is_on and active_modes() == [_mode]:
        with outside_every_mode():
            for tensor in nan_queue.not_finite(tensors_inside(batch)):
                nan_spread.arrived_from_a_worker(values_of(tensor))


def loss_scaled(frame: FrameType, _: object) -> None:
    scaler = frame.f_locals["self"]
    if _is_on and scaler.is_enabled():
        remember_scaler(scaler)


def switch(is_on: bool) -> None:
    global _is_on
    _is_on = is_on
    forget_scalers()
    if is_on:
        hide_from_dynamo(_Check.__torch_dispatch__, Watch.__call__)
        join_thread()
    else:
        leave_thread()
        nan_queue.forget()
        nan_guards.forget()


def join_thread() -> None:
    """Below the program's own modes, which then see none of the check's ops, and may end before it."""
    if _is_on and _mode not in active_modes():
        set_modes([_mode, *active_modes()])


def leave_thread() -> bool:
    modes = active_modes()
    if _mode in modes:
        set_modes([mode for mode in modes if mode is not _mode])
    return _mode in modes
