"""Threads and timers."""

from __future__ import annotations

import sys
from types import FrameType

from .. import Adapter, Origin, Probe, Resumes, attach, owner_of
from ._kit import STARTED_BY_A_LIBRARY
from ._kit.jobs import first_of_the_program, programs_origin, thread_label


def _thread_failed(frame: FrameType, _: None) -> None:
    thread = frame.f_locals["thread"]
    error = sys.exception()
    origin, label = programs_origin(thread), thread_label(thread, error)
    if origin is None or error is None:
        return
    if _is_made_by_a_library(origin) and first_of_the_program(error):
        attach(error, (), label=label, related={STARTED_BY_A_LIBRARY: origin}, is_job=True)
    else:
        attach(error, origin, label=label, is_job=True)


def _is_made_by_a_library(origin: Origin) -> bool:
    """Also by a standard one, such as `socketserver`. With no frame of the program, the library is that."""
    is_the_programs = [owner_of(file) == "program" for file, _ in origin.calls()]
    return any(is_the_programs) and not is_the_programs[0]


ADAPTER = Adapter(
    "threading",
    [
        Probe("threading:Thread.__init__", builds=True),
        Probe(
            "threading:Thread._bootstrap_inner",
            handoff=Resumes("self", "in a thread started here", pooled=True),
        ),
        Probe(
            "threading:_make_invoke_excepthook.<locals>.invoke_excepthook",
            on_start=_thread_failed,
            reads="thread",
        ),
    ],
)
