"""Puts off looking at results that are on a GPU, since each look waits until the device is idle.

The device sums each result in its own time. The sums of many calls are then read at once, and the calls
whose sum is not finite are followed in order. That must happen before anything overwrites their tensors.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from threading import RLock
from typing import Any, NamedTuple

import torch

from .modes import outside_every_mode
from .nan_values import is_finite, is_recording_a_cuda_graph, values_of

# The queue keeps tensors alive. A wait matters little beside kernels that write this much.
_MOST_BYTES = 128 << 20
_MOST_CALLS = 256


class _Call(NamedTuple):
    follow: Callable[[], object]
    sums: list[Any]
    tensors: list[Any]  # its operands and results
    addresses: list[int]


class _Queue:
    def __init__(self) -> None:
        self.lock = RLock()  # forward and backward run on different threads
        self.calls: list[_Call] = []
        self.bytes = 0


_queues = [_Queue()]  # the last is this process's; a forked child must not touch its parent's device
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _queues.append(_Queue()))


def is_on_a_device(tensor: Any) -> bool:
    return not tensor.is_cpu and values_of(tensor) is not None


def put_off(follow: Callable[[], object], operands: list[Any], results: list[Any]) -> None:
    """`follow` is called later, and only if one of the results may not be finite."""
    values = [values_of(each) for each in results]
    tensors = [*operands, *results]
    call = _Call(follow, [_sum_of(each) for each in values], tensors, _addresses_of(tensors))
    queue = _queues[-1]
    with queue.lock:
        queue.calls.append(call)
        queue.bytes += sum(each.nbytes for each in values)
        if len(queue.calls) >= _MOST_CALLS or queue.bytes >= _MOST_BYTES:
            catch_up()


def not_finite(tensors: Iterable[Any]) -> list[Any]:
    """Those that hold a NaN or an infinity, whose sources are then up to date. It waits for a device once."""
    on_a_device, found = [], []
    for tensor in tensors:
        if is_on_a_device(tensor):
            on_a_device.append(tensor)
        elif not is_finite(tensor):
            found.append(tensor)
    if on_a_device or found:
        sums = [_sum_of(values_of(each)) for each in on_a_device]
        doubtful = catch_up(sums)
        found += [each for each, total in zip(on_a_device, sums, strict=True) if id(total) in doubtful]
    return [each for each in found if each.is_cpu or not is_finite(each)]  # a sum may have overflowed


def catch_up(other_sums: Iterable[Any] = ()) -> set[int]:
    """Follows the calls that were put off. Gives the ids of all the sums that are not finite."""
    if is_recording_a_cuda_graph():
        return set()
    queue = _queues[-1]
    with queue.lock:
        calls, queue.calls, queue.bytes = queue.calls, [], 0
        sums = [*other_sums, *(total for call in calls for total in call.sums)]
        if not sums:
            return set()
        with outside_every_mode():
            doubtful = _ids_of_those_not_finite(sums)
            for call in calls:
                # FSDP frees a tensor's memory without any op, and reading it would then crash.
                if doubtful & set(map(id, call.sums)) and _addresses_of(call.tensors) == call.addresses:
                    call.follow()
        return doubtful


def forget() -> None:
    _queues[-1] = _Queue()


def _sum_of(values: Any) -> Any:
    return values.sum(dtype=torch.float32 if values.itemsize < 4 else None)  # a half would often overflow


def _ids_of_those_not_finite(sums: list[Any]) -> set[int]:
    alike: dict[object, list[Any]] = {}
    for total in sums:
        alike.setdefault((total.device, total.dtype), []).append(total)
    return {
        id(total)
        for group in alike.values()
        for total, is_fine in zip(group, torch.stack(group).isfinite().tolist(), strict=True)
        if not is_fine
    }


def _addresses_of(tensors: list[Any]) -> list[int]:
    return [values.untyped_storage().data_ptr() for values in map(values_of, tensors) if values is not None]
