"""The pools of `multiprocessing`, and processes that are forked."""

from __future__ import annotations

import sys
from types import FrameType

from .. import Adapter, Probe, Resumes
from ._jobs import blame


def _result_arrived(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    succeeded, value = variables[frame.f_code.co_varnames[2]]
    if not succeeded:
        blame(value, variables["self"], "a pool job")


def _process_failed(frame: FrameType, error: BaseException) -> None:
    blame(error, frame.f_locals["self"], "a Process")


def _error_printed(frame: FrameType, _: None) -> None:
    """The only place to see the failure of a subclass that has its own `run`."""
    if frame.f_back is not None and frame.f_back.f_code.co_qualname == "BaseProcess._bootstrap":
        blame(sys.exception(), frame.f_back.f_locals["self"], "a Process")


_RESULTS = ("ApplyResult", "MapResult", "IMapIterator", "IMapUnorderedIterator")

ADAPTER = Adapter(
    "multiprocessing",
    [
        Probe("multiprocessing.pool:ApplyResult.__init__", builds=True),
        Probe("multiprocessing.pool:IMapIterator.__init__", builds=True),
        *(
            Probe(f"multiprocessing.pool:{name}._set", on_start=_result_arrived, reads="self")
            for name in _RESULTS
        ),
        Probe("multiprocessing.process:BaseProcess.__init__", builds=True),
        Probe("multiprocessing.process:BaseProcess.run", on_raise=_process_failed, reads="self"),
        Probe("traceback:print_exc", on_start=_error_printed),
        # A forked worker still has the stack of whoever made the pool start it.
        Probe(
            "multiprocessing.process:BaseProcess._bootstrap",
            handoff=Resumes("self", "in a process started here", pooled=True),
        ),
    ],
    relies_on="multiprocessing.process:BaseProcess._bootstrap(self)",
)
