"""Reads the values of tensors for the NaN check, and knows what each op reads and writes."""

from __future__ import annotations

from cmath import isfinite
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from .._kit import raise_if_interruption

NAN, INFINITY = "NaN", "infinity"
TESTS: dict[str, Any] = {NAN: torch.isnan, INFINITY: torch.isinf}

_READABLE = {
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
}
_PLAIN_DISPATCH = torch._C._disabled_torch_dispatch_impl
_sum, _strided = torch.sum, torch.strided

# Their results are memory that nothing has written, or that another process will.
_UNWRITTEN = ("empty", "new_empty", "resize", "_resize", "set_")
_OTHER_NAMESPACES = ("c10d", "_c10d_functional", "profiler", "prim")
# These overwrite their first argument without reading it.
_OVERWRITE = {"copy_", "fill_", "zero_", "_foreach_copy_", "_foreach_zero_"}
_OVERWRITE |= {"uniform_", "normal_", "bernoulli_", "random_", "exponential_", "cauchy_", "log_normal_"}
_TESTS_OF_ONE = ("isnan", "isinf", "isfinite", "item", "_local_scalar_dense")
_ELEMENTWISE = {"copy_", "_to_copy", "masked_fill", "masked_fill_", "where"}  # though they may lack the tag


class Op:
    """What the check needs to know of one operator, worked out once."""

    def __init__(self, function: Any) -> None:
        self.function = function  # held, since its id is the key
        schema = function._schema
        namespace, _, self.name = schema.name.partition("::")
        self.run = function._op
        self.is_data = self.name == "lift_fresh"  # what `torch.tensor` and `from_numpy` end in
        is_view = function.is_view and not function.has_kernel_for_dispatch_key(
            torch._C.DispatchKey.CompositeImplicitAutograd  # such as `to`, which may copy
        )
        self.is_blank = self.name.startswith(_UNWRITTEN) or namespace in _OTHER_NAMESPACES
        self.computes = self.is_data or not (
            is_view or self.is_blank or torch.Tag.inplace_view in function.tags
        )
        self.written = [
            (index, argument.name)
            for index, argument in enumerate(schema.arguments)
            if argument.alias_info is not None and argument.alias_info.is_write
        ]
        self.may_write = bool(self.written) or "c10d" in namespace  # a collective does not declare it
        self.unread = {argument.name for argument in schema.arguments if argument.is_out}
        self.overwrites = self.name in _OVERWRITE
        self.is_elementwise = torch.Tag.pointwise in function.tags or self.name in _ELEMENTWISE
        self.works_on_lists = self.name.startswith(("_foreach_", "_fused_", "_amp_foreach"))
        self.is_random = torch.Tag.nondeterministic_seeded in function.tags
        names = [argument.name for argument in schema.arguments]
        self._normalises = names[3:6] == ["running_mean", "running_var", "training"] and not self.written
        has_effects = (
            self.written
            or "running_mean" in names  # an undeclared write
            or "generator" in names
        )
        self.can_run_again = namespace == "aten" and not has_effects
        self.is_loss = "loss" in self.name or "cross_entropy" in self.name
        self.may_test = namespace == "aten" and self.name in (*_TESTS_OF_ONE, "eq", "ne")

    def is_a_test(self, args: Any) -> bool:
        """Whether it can tell the caller that its first argument is not finite. `isfinite` runs `x == x`."""
        return self.name in _TESTS_OF_ONE or args[0] is args[1]

    def targets(self, args: Any, kwargs: Any) -> list[Any]:
        given = [args[index] if index < len(args) else kwargs.get(name) for index, name in self.written]
        return list(tensors_in(given))

    def statistics(self, args: Any) -> list[Any]:
        """Those that batch normalisation updates in training. Its results do not depend on them then."""
        return list(tensors_in(args[3:5])) if self._normalises and args[5] else []

    def operands(self, args: Any, kwargs: Any) -> list[Any]:
        given = args[1:] if self.overwrites else args
        if self.statistics(args):
            given = args[:3]
        return [*given, *(value for name, value in kwargs.items() if name not in self.unread)]


def tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def values_of(tensor: Any) -> Any:
    """A dense tensor of its floating-point values, or None if it has none that can be read."""
    if tensor.dtype not in _READABLE or type(tensor).__torch_dispatch__ is not _PLAIN_DISPATCH:
        return None
    if not tensor.is_cpu and (tensor.is_meta or (tensor.is_cuda and is_recording_a_cuda_graph())):
        return None
    if tensor.layout is _strided and not tensor.is_nested:
        return None if tensor._is_zerotensor() else tensor  # which has no memory: reading it would crash
    return tensor._values() if tensor.is_sparse else None


def is_recording_a_cuda_graph() -> bool:
    """Nothing may wait for the device then."""
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def is_finite(tensor: Any) -> bool:
    """A sum is the quickest pass over the values. Only if it is not finite may it have overflowed."""
    values = values_of(tensor)
    try:
        return values is None or isfinite(_sum(values).item()) or bool(values.isfinite().all())
    except RuntimeError as error:
        raise_if_interruption(error)
        return True  # it has no memory, or its device has no such kernel


def unwrapped(tensor: Any) -> Any:
    """The tensor that holds the values of one that `torch.func` passes around."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor
