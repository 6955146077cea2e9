"""A stand-in for a GPU, named "toy". Importing this module registers it, for the rest of the process.

Its tensors are plain ones, whose memory is really the host's. Autograd runs their nodes on a thread of
its own, as it does for a GPU. `Counts.waits` says how often the host has read from it.
"""

import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

# PyTorch's own guard for such a device calls Python, and so aborts the process while an exception is raised.
_GUARD = """
#include <c10/core/impl/DeviceGuardImplInterface.h>
using namespace c10;
static const Device toy(DeviceType::PrivateUse1, 0);
struct Guard : impl::NoOpDeviceGuardImpl<DeviceType::PrivateUse1> {
    Device getDevice() const override { return toy; }
    Device exchangeDevice(Device) const override { return toy; }
    Stream getStream(Device) const noexcept override { return Stream(Stream::DEFAULT, toy); }
    Stream getDefaultStream(Device) const override { return getStream(toy); }
    Stream exchangeStream(Stream) const noexcept override { return getStream(toy); }
    void record(void **, const Stream &, const DeviceIndex, const EventFlag) const override {}
    void block(void *, const Stream &) const override {}
};
C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);
"""


def _load_the_guard():
    homes = Path(torch.__file__).parent, Path(sys.prefix)
    paths = [flag for home in homes for flag in (f"-I{home}/include", f"-L{home}/lib")]
    with tempfile.TemporaryDirectory() as folder:
        command = ["c++", "-std=c++20", "-shared", "-fPIC", "-xc++", "-", *paths, "-lc10"]
        subprocess.run([*command, "-o", f"{folder}/guard.so"], input=_GUARD, text=True, check=True)
        ctypes.CDLL(f"{folder}/guard.so")


_setup_privateuseone_for_python_backend("toy")
_load_the_guard()

TOY, CPU = torch.device("toy:0"), torch.device("cpu")
aten = torch.ops.aten
_CPU_KERNEL = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_memory = []  # never freed


class Counts:
    waits = 0


def _over_the_same_memory(tensor, device, made=None):
    storage = tensor.untyped_storage()
    alias = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), device, storage.nbytes())
    if device == CPU:
        made = torch.empty(0, dtype=tensor.dtype, device=CPU)
    else:
        _memory.append(storage)
        made = torch._C._acc.create_empty_tensor((0,), tensor.dtype) if made is None else made
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    return aten.set_.source_Storage_storage_offset.redispatch(_CPU_KERNEL, made, alias, *layout)


def _is_on_the_device(value):
    return isinstance(value, torch.Tensor) and value.device.type == "toy"


def _to_the_host(value):
    if isinstance(value, torch.device):
        return CPU
    if not _is_on_the_device(value):
        return value
    if not value.untyped_storage().nbytes():  # a kernel may resize it
        return torch.empty(value.shape, dtype=value.dtype, device=CPU)
    return _over_the_same_memory(value, CPU)


def _run(op, *args, **kwargs):
    is_a_copy_to_the_host = op is aten.copy_.default and not _is_on_the_device(args[0])
    Counts.waits += is_a_copy_to_the_host or op is aten._local_scalar_dense.default
    on_the_host = tree_map(_to_the_host, (args, kwargs))
    given = dict(zip(map(id, tree_leaves(on_the_host)), tree_leaves((args, kwargs)), strict=True))

    def back(value):
        if not isinstance(value, torch.Tensor):
            return value
        known = given.get(id(value))
        if known is not None and (known is value or known.data_ptr() == value.data_ptr()):
            return known
        return _over_the_same_memory(value, TOY, known)

    return tree_map(back, op(*on_the_host[0], **on_the_host[1]))


def _kernel_for(op):
    if op.is_view or op.name().startswith("aten::set_"):  # these only change sizes and strides
        return lambda *args, **kwargs: op.redispatch(_CPU_KERNEL, *args, **kwargs)
    return lambda *args, **kwargs: _run(op, *args, **kwargs)


_library = torch.library.Library("aten", "IMPL")
for _name in [*torch._C._dispatch_get_registrations_for_dispatch_key("CPU"), "aten::copy_"]:
    _namespace, _, _overload = _name.partition("::")
    if _namespace == "aten":
        _packet, _, _overload = _overload.partition(".")
        _op = getattr(getattr(aten, _packet), _overload or "default")
        _library.impl(_op, _kernel_for(_op), "PrivateUse1")
