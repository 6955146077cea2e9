"""The pools of `multiprocessing`, and processes that are forked."""

from __future__ import annotations

from types import FrameType

from tracer import Adapter, Probe, Resumes

from ._ownership import blame


def _result_arrived(frame: FrameType, _: None) -> None:
    variables = frame.f_locals
    succeeded, value = variables[frame.f_code.co_varnames[2]]
    if not succeeded:
        blame(value, variables["self"], "a pool job")


def _process_failed(frame: FrameType, error: BaseException) -> None:
    blame(error, frame.f_locals["self"], "a Process")


_RESULTS = ("ApplyResult", "MapResult", "IMapIterator", "IMapUnorderedIterator")

ADAPTER = Adapter(
    "multiprocessing",
    [
        Probe("multiprocessing.pool:ApplyResult.__init__", builds=True),
        Probe("multiprocessing.pool:IMapIterator.__init__", builds=True),
        *(Probe(f"multiprocessing.pool:{name}._set", on_start=_result_arrived) for name in _RESULTS),
        Probe("multiprocessing.process:BaseProcess.__init__", builds=True),
        Probe("multiprocessing.process:BaseProcess.run", on_raise=_process_failed),
        # A forked worker still has the stack of whoever made the pool start it.
        Probe(
            "multiprocessing.process:BaseProcess._bootstrap",
            handoff=Resumes("self", "in a process started here", pooled=True),
        ),
    ],
)
