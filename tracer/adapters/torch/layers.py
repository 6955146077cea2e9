"""The line that made each layer. A traceback has only PyTorch's frames, which do not say which layer."""

from __future__ import annotations

from functools import partial
from types import FrameType
from typing import Any

import torch

from ... import Blame, Origin, WeakTable, attach, capture, owner_of
from .._kit import frames_of
from .graphs import may_be_late, node_of
from .modes import no_torch_function
from .places import PLACE, Place

_MOST_STEPS_BACK = 32

_made: WeakTable[Origin] = WeakTable()  # by module


def module_made(frame: FrameType, _: None) -> None:
    _made[frame.f_locals["self"]] = capture()


def module_restored(frame: FrameType, _: None) -> None:
    """A copy keeps the line of its original, which has the sizes. A stack of layers is often made so."""
    caller = frame.f_back
    while caller is not None and caller.f_code.co_name == "__setstate__":  # that of a subclass
        caller = caller.f_back
    original = None
    if caller is not None and caller.f_globals.get("__name__") == "copy":
        original = _made.get(caller.f_locals.get("x"))
    _made[frame.f_locals["self"]] = capture() if original is None else original


def where_made(layer: object) -> Origin | None:
    origin = _made.get(layer)
    return None if origin is None or origin.location() is None else origin


def innermost(place: Place | None) -> Any:
    modules = place.running_modules() if place else []
    return modules[0] if modules else None


def works_in_place(layer: Any) -> bool:
    return layer is not None and vars(layer).get("inplace") is True and not layer._modules


def call_failed(frame: FrameType, error: BaseException) -> None:
    if not isinstance(error, Exception) or may_be_late(error):
        return
    for inner in frames_of(error):
        is_a_call_of_another = inner.f_code is frame.f_code and inner is not frame
        if is_a_call_of_another or owner_of(inner.f_code.co_filename) == "program":
            return  # that layer has had its note, or the traceback shows a line to edit
    variables = frame.f_locals
    layer, arguments = variables["self"], variables["args"]
    if type(layer).__module__.startswith("torch._dynamo"):
        return  # the wrapper that `torch.compile` makes, which is not the layer that failed
    source = _last_with_weights(node_of(arguments[0])) if arguments else None
    diagnose = partial(_blame, type(layer).__name__, Place(capture(), frame), where_made(layer), source)
    attach(error, diagnose, label="a layer", printed=True)  # which gives way to the note of any op


def loading_failed(frame: FrameType, error: BaseException) -> None:
    """The message lists the keys and sizes that do not fit, but not the line that chose the module's."""
    module = frame.f_locals["self"]
    made = where_made(module)
    if made is not None and type(error) is RuntimeError and len(frames_of(error)) == 1:
        label = f"the loading of weights into a module ({type(module).__name__})"
        attach(error, None, label=label, related={"The module was made here:": made}, printed=True)


def _last_with_weights(node: Any) -> Place | None:
    """The call of the layer that last set a tensor's width. Activations and norms only pass it on."""
    for _ in range(_MOST_STEPS_BACK):
        if node is None:
            break
        place: Place | None = node.metadata.get(PLACE)
        if _has_a_matrix(innermost(place)):
            return place
        earlier = (each for each, _ in node.next_functions if each is not None and each.next_functions)
        node = next(earlier, None)
    return None


def _has_a_matrix(layer: Any) -> bool:
    if layer is None or layer._modules:
        return False
    with no_torch_function():
        return any(isinstance(each, torch.Tensor) and each.dim() > 1 for each in layer._parameters.values())


def _blame(kind: str, call: Place, made: Origin | None, source: Place | None) -> Blame | None:
    path = call.module_path()
    if path is None and made is None:
        return None
    related = {"The layer was made here:": made}
    earlier = innermost(source)
    is_running = any(module is earlier for module in call.running_modules())  # and so has no result yet
    if source is not None and earlier is not None and not is_running:
        name = source.module_path() or type(earlier).__name__
        related[f"Its input was computed from the result of {name}, made here:"] = where_made(earlier)
    label = f"in the layer {path}" if path else f"in a layer ({kind})"
    return Blame(None, label=label, related=related)
