"""Threads and timers."""

from __future__ import annotations

import sys
from types import FrameType

from .. import Adapter, Probe, Resumes
from ._kit.jobs import blame, thread_label


def _thread_failed(frame: FrameType, _: None) -> None:
    thread = frame.f_locals["thread"]
    error = sys.exception()
    blame(error, thread, thread_label(thread, error))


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
