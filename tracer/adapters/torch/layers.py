"""An error in a layer's forward: its traceback has only PyTorch's frames, which do not say which layer."""

from __future__ import annotations

from functools import partial
from types import FrameType

from ... import Blame, Origin, WeakTable, attach, capture, owner_of
from .._kit import frames_of
from .graphs import may_be_late
from .places import Place

_made: WeakTable[Origin] = WeakTable()  # by module


def module_made(frame: FrameType, _: None) -> None:
    _made[frame.f_locals["self"]] = capture()


def module_copied(frame: FrameType, _: None) -> None:
    """A stack of layers is often made of copies of one, whose line has the sizes."""
    caller = frame.f_back
    while caller is not None and caller.f_code.co_name == "__setstate__":  # that of a subclass
        caller = caller.f_back
    if caller is not None and caller.f_globals.get("__name__") == "copy":
        origin = _made.get(caller.f_locals.get("x"))
        if origin is not None:
            _made[frame.f_locals["self"]] = origin


def call_failed(frame: FrameType, error: BaseException) -> None:
    if not isinstance(error, Exception) or may_be_late(error):
        return
    for inner in frames_of(error):
        is_a_call_of_another = inner.f_code is frame.f_code and inner is not frame
        if is_a_call_of_another or owner_of(inner.f_code.co_filename) == "program":
            return  # that layer has had its note, or the traceback shows a line to edit
    module = frame.f_locals["self"]
    diagnose = partial(_blame, type(module).__name__, Place(capture(), frame), _made.get(module))
    attach(error, diagnose, label="a layer", printed=True)  # which gives way to the note of any op


def _blame(kind: str, call: Place, made: Origin | None) -> Blame | None:
    path = call.module_path()
    if made is not None and made.location() is None:
        made = None
    if path is None and made is None:
        return None
    label = f"in the layer {path}" if path else f"in a layer ({kind})"
    return Blame(None, label=label, related={"The layer was made here:": made})
