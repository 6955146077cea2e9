"""Which write changed a tensor that a node had saved. Each answer rests on its version or history."""

from __future__ import annotations

import re
from types import FrameType
from typing import Any, NamedTuple

import torch

from ... import WeakTable
from .._kit import raise_if_interruption
from . import optimisers
from .graphs import SAVED, saved_names
from .modes import no_torch_function
from .places import PLACE, Place, were_made_on_one_thread
from .spelling import Write

_WRITE = "op-tracer write"  # the key in the metadata of a node whose saved result was changed
_VERSION_ERROR = re.compile(
    r"modified by an inplace operation: \[\S+ (\[.*?\])\].* is at version (\d+); expected version (\d+)"
)
_RESULT = re.compile(r"which is output (\d+) of (\w+)")
_OWN_RESULTS = ("result", "result0", "result1", "result2", "output", "tensors")
_ASSIGNS = ("CopySlices", "CopyBackwards", "IndexPutBackward", "FillBackward")
# A write also makes these, to fit its other operands.
_PREPARES = ("View", "Reshape", "Expand", "ToCopy", "queeze", "Select", "SliceBackward", "Strided", "Alias")


class Change(NamedTuple):
    place: Place
    is_certain: bool = True


_checked_writes: WeakTable[tuple[Change, int]] = WeakTable()  # by storage, with the version that it gave


def note_write(node: Any, place: Place, write: Write, frame: FrameType) -> None:
    """A saved result keeps no history, so a write into one is noted as it happens."""
    edges = node.next_functions
    earlier = edges[0][0] if edges else None
    if earlier is None or _WRITE in earlier.metadata or not _is_result_modified(earlier, edges[0][1]):
        return
    name = node.name()
    if any(part in name for part in _PREPARES):
        return
    if write.is_assignment and not any(part in name for part in _ASSIGNS):
        return
    is_certain = True
    if write.is_operator and name.startswith(("Add", "Mul")) and edges[-1][0] is None:
        # With a number on the left, the tensor on the right was only read.
        if write.variable is None:
            is_certain = False
        elif not _holds_a_tensor(frame, write.variable):
            return
    earlier.metadata[_WRITE] = Change(place, is_certain)


def _holds_a_tensor(frame: FrameType, variable: str) -> bool:
    return issubclass(type(frame.f_locals.get(variable, frame.f_globals.get(variable))), torch.Tensor)


def _is_result_modified(node: Any, index: int) -> bool:
    """That very result: a Function saves its inputs and its results side by side."""
    for name in _OWN_RESULTS:
        version_error = _version_error_for(node, name) if hasattr(type(node), SAVED + name) else ""
        result = _RESULT.search(version_error)
        if result and int(result[1]) == index and result[2] in node.name():
            # An input may come from a node of the same name, but is saved with its history.
            return any(each._version and each.grad_fn is None for each in _saved_under(node, name))
    return False


def _saved_under(node: Any, name: str) -> list[Any]:
    """Those behind the program's hooks have no version, and reading one would run a hook."""
    try:
        saved = getattr(node, SAVED + name)
    except RuntimeError as error:  # they were freed
        raise_if_interruption(error)
        return []
    every = [each for each in (saved if isinstance(saved, tuple) else [saved]) if each is not None]
    if any(each.unpack_hook is not None for each in every):
        return []
    return [each.data for each in every if each.data is not None]


def _version_error_for(node: Any, name: str) -> str:
    """What PyTorch says if what is saved under this name has been changed."""
    if not any(tensor._version for tensor in _saved_under(node, name)):
        return ""
    try:
        getattr(node, "saved_tensors" if name == "tensors" else f"_saved_{name}")
    except RuntimeError as error:
        raise_if_interruption(error)
        return str(error) if _VERSION_ERROR.search(str(error)) else ""
    return ""


def has_a_changed_tensor(node: Any) -> bool:
    with no_torch_function():
        return any(_version_error_for(node, name) for name in saved_names(node))


def _by_an_optimiser(tensor: Any, expected: int) -> Change | None:
    origin = optimisers.step_that_changed(_base_of(tensor), expected)
    return None if origin is None else Change(Place(origin))


def note_checked_write(tensor: Any, place: Place) -> None:
    """The NaN check sees every write, just before the version goes up. `.data` counts its own from 0."""
    storage, version = tensor.untyped_storage(), tensor._version + 1
    earlier, highest = _checked_writes.get(storage) or (None, 0)
    if version > highest:
        _checked_writes[storage] = Change(place), version
    elif earlier is not None and version == highest:
        _checked_writes[storage] = Change(earlier.place, is_certain=False), version


def change_behind(node: Any, message: str) -> Change | None:
    version_error = _VERSION_ERROR.search(message)
    if version_error is None:
        return None
    shape, version, expected = version_error[1], int(version_error[2]), int(version_error[3])
    with no_torch_function():
        modified = {
            id(tensor): tensor
            for name in saved_names(node)
            if _version_error_for(node, name)
            for tensor in _saved_under(node, name)
            if tensor._version == version and not tensor.is_nested and str(list(tensor.shape)) == shape
        }
        for tensor in modified.values():
            change = _in_history(tensor, node)
            if change is not None:
                return change
        if _WRITE in node.metadata:
            noted: Change = node.metadata[_WRITE]
            return noted
        if len(modified) == 1:
            (tensor,) = modified.values()
            return _by_an_optimiser(tensor, expected) or _seen_by_the_check(tensor)
    return None


def _in_history(tensor: Any, saver: Any) -> Change | None:
    """The tensor was there to be saved, so a later node in its own history changed it in place."""
    node, found = _base_of(tensor).grad_fn, None
    while node is not None and PLACE in node.metadata and node._sequence_nr() > saver._sequence_nr():
        place = node.metadata[PLACE]
        if place.write is None:
            break
        found = Change(place, is_certain=were_made_on_one_thread())  # each thread numbers its own nodes
        node = node.next_functions[0][0]
    return found


def _base_of(tensor: Any) -> Any:
    return tensor if tensor._base is None else tensor._base


def _seen_by_the_check(tensor: Any) -> Change | None:
    if tensor.layout is not torch.strided or not torch._C._has_storage(tensor):
        return None
    change, version = _checked_writes.get(tensor.untyped_storage()) or (None, None)
    return change if version == tensor._version else None
