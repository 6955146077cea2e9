"""The line that made each DataLoader. It chose the batch size and the `collate_fn` that fail in the loop."""

from __future__ import annotations

from types import FrameType

from ... import Origin, WeakTable, attach, capture, owner_of
from .._kit import frames_of

_made: WeakTable[Origin] = WeakTable()  # by loader, and by each of its iterators


def loader_made(frame: FrameType, _: None) -> None:
    _made[frame.f_locals["self"]] = capture()


def loop_began(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    origin = _made.get(variables["loader"])
    if origin is not None:
        _made[variables["self"]] = origin


def batch_failed(frame: FrameType, error: BaseException) -> None:
    if not isinstance(error, Exception) or isinstance(error, StopIteration):
        return
    if any(owner_of(inner.f_code.co_filename) == "program" for inner in frames_of(error)):
        return  # the traceback shows a line to edit
    origin = _made.get(frame.f_locals["self"])
    if origin is not None and origin.location() is not None:
        related = {"The DataLoader was made here:": origin}
        attach(error, None, label="the loading of a batch", related=related, printed=True)
