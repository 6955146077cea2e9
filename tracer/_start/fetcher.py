"""`stack_fetcher=`: records what a function of the program returns, in place of the Python stack."""

from __future__ import annotations

from _thread import get_ident

from .. import _faults
from .._capture.core import core
from .._capture.origin import Origin
from .options import options

_fetching: set[int] = set()  # the threads that are in a fetcher, which may itself call capture()


def update() -> None:
    core.fetch_with(None if options().stack_fetcher is None else _fetch)


def _fetch() -> Origin | None:
    """None stands for the Python stack."""
    fetcher, thread = options().stack_fetcher, get_ident()
    if fetcher is None or thread in _fetching:
        return None
    _fetching.add(thread)
    try:
        frames = fetcher()
        return frames if frames is None or isinstance(frames, Origin) else Origin.from_frames(frames)
    except Exception as error:
        _faults.broke("stack_fetcher", error)
        return None
    finally:
        _fetching.discard(thread)
