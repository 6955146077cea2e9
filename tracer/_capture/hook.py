"""Hook: what the core does for one probe in one code object."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from .core import core

type Handler = Callable[[FrameType, Any], None]
type OnFailure = Callable[[Any, BaseException], None]

# An argument is given by its index, or by one of these. The cores have the same numbers.
NO_ARGUMENT = -2
RESULT = -1


class Hook(core.HookFields):
    """The hooks on one code object are its site. The core serves each, so probes need not know of others."""

    __slots__ = ()

    def __init__(
        self,
        *,
        builds: int = NO_ARGUMENT,  # the new op
        only: Callable[[object], bool] | None = None,  # a test that this op must pass
        unless: int = NO_ARGUMENT,  # must be None for the call to build an op
        runs: int = NO_ARGUMENT,  # the op that the call runs
        spawns: int = NO_ARGUMENT,  # the coroutine that it makes into a task
        on_failure: OnFailure | None = None,  # called as an exception leaves that coroutine
        resumes: int = NO_ARGUMENT,  # the op that the call runs, read only when something is captured
        opens: int = NO_ARGUMENT,  # a resource that it opens; `remark` is the heading of that line
        attribute: str | None = None,  # of that argument, if it only holds the op
        pooled: bool = False,  # the call or task may be a worker that goes on to serve other callers
        remark: str | None = None,  # says how the task or op was handed over
        puts: bool = False,  # the second argument goes into the first, whose `attribute` holds the items
        takes: bool = False,  # it takes its result out
        newest_first: bool = False,  # among the times that one object was put
        when: int = NO_ARGUMENT,  # the handlers are called only if this argument passes `test`
        test: object = None,
        on_start: Handler | None = None,
        on_return: Handler | None = None,
        on_raise: Handler | None = None,
        calls_handlers: bool = False,  # a capture leaves out this call and all that it calls
    ) -> None:
        self.builds = builds
        self.only = only
        self.unless = unless
        self.runs = runs
        self.spawns = spawns
        self.on_failure = on_failure
        self.resumes = resumes
        self.opens = opens
        self.attribute = attribute and sys.intern(attribute)  # which is looked up by address
        self.pooled = pooled
        self.remark = remark
        self.puts = puts
        self.takes = takes
        self.newest_first = newest_first
        self.when = when
        self.test = test
        self.on_start = on_start
        self.on_return = on_return
        self.on_raise = on_raise
        self.calls_handlers = calls_handlers
