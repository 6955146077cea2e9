"""The ops of one frame that wait to run together."""

from __future__ import annotations

import sys
from contextvars import copy_context
from functools import lru_cache
from types import FrameType, TracebackType
from typing import Any, NamedTuple

import numpy as np

import tracer

from ..graph.nodes import Kernel
from ..passes.program import Program, Step
from ..runtime.blocks import run_in_blocks
from ..runtime.execute import execute
from ..runtime.failures import failed_order
from ..runtime.plan import make_plan
from .lookahead import Wait


class Due:
    """A result that is not computed yet. If it has memory from the start, the batch fills that."""

    __slots__ = ("batch", "last_use", "line", "step", "value")

    def __init__(self, batch: Batch, step: Step, line: int, last_use: int, value: Any) -> None:
        self.batch: Batch | None = batch  # until that has run
        self.step, self.line, self.last_use, self.value = step, line, last_use, value


class Failure(NamedTuple):
    """An op failed after its frame had gone on."""

    error: BaseException
    frame: FrameType
    offset: int
    line: int

    def mend_traceback(self) -> None:
        """Puts the frame back at the op, where eager code would have stopped."""
        entry = self.error.__traceback__
        while entry is not None and entry.tb_next is not None:
            if entry.tb_next.tb_frame is self.frame:
                entry.tb_next = TracebackType(entry.tb_next.tb_next, self.frame, self.offset, self.line)
                return
            entry = entry.tb_next


class Batch:
    def __init__(self, frame: FrameType, waits: dict[int, Wait]) -> None:
        self.frame, self.waits = frame, waits
        self.context = copy_context()  # has the `np.errstate`, for a run after an error has left its block
        self.failure: Failure | None = None
        self._due: list[Due] = []

    def is_continued_by(self, frame: FrameType) -> bool:
        """False also if an error broke its stretch off, and the frame has come round again."""
        if frame is not self.frame or not self._due:
            return False
        return self._due[-1].step.order < frame.f_lasti <= max(due.last_use for due in self._due)

    def add(self, ufunc: np.ufunc, operands: list[Any], last_use: int, memory: Any) -> Due:
        args = tuple([each.step if type(each) is Due else each for each in operands])
        step = Step(_kernel(ufunc), args, tracer.capture(), True, order=self.frame.f_lasti)
        self._due.append(Due(self, step, self.frame.f_lineno, last_use, memory))
        return self._due[-1]

    def run(self, used_up_to: int = -1) -> None:
        """Computes the results that have memory, or that an op after this offset will take."""
        everything, self._due = self._due, []
        for due in everything:
            due.batch = None
        kept = [due for due in everything if due.value is not None or due.last_use > used_up_to]
        for due, value in zip(kept, self._values(everything, kept), strict=True):
            if due.value is None:
                due.value = value
            elif due.value is not value:
                due.value[...] = value
        for due in everything:
            due.step.args = ()  # or a result would keep all its operands alive

    def _values(self, everything: list[Due], kept: list[Due]) -> list[Any]:
        steps, outputs = [due.step for due in everything], [due.step for due in kept]
        values = {id(arg): arg for step in steps for arg in step.args if type(arg) is not Step}
        values |= {id(due.step): due.value for due in kept if due.value is not None}
        if not _scipy_reports_errors():
            with tracer.running(None, "") as now:
                if run_in_blocks(steps, set(outputs), values, False, now):
                    return [values[id(step)] for step in outputs]
        del values
        try:
            return execute(make_plan(Program([], steps, outputs), False, {}), [])
        except Exception as error:
            for due in everything:
                if due.step.order == failed_order(error):
                    self.failure = Failure(error, self.frame, due.step.order, due.line)
            raise


@lru_cache(maxsize=512)
def _kernel(ufunc: np.ufunc) -> Kernel:
    return Kernel(ufunc.__name__, ufunc, key="fused", ufunc=ufunc, fresh=True)


def _scipy_reports_errors() -> bool:
    """Its own `errstate` does not reach other threads, and its warnings would come once for each block."""
    geterr = getattr(sys.modules.get("scipy.special"), "geterr", None)
    return geterr is not None and any(mode != "ignore" for kind, mode in geterr().items() if kind != "memory")
