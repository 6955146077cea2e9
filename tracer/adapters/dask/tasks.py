"""What a task starts, such as a thread or a job in a pool, continues the origin of the task's op.

A Dask task cannot carry an origin. So as each one starts, its origin goes on a carrier: an object that a
calling frame resumes. That is the pool's future in a thread, and the `submit` of a synchronous run.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable
from functools import cached_property
from types import FrameType

from ... import Origin, origin_of, set_origin
from .._kit import callers_of
from . import checking, layers
from .blame import ops_of, with_upstream
from .graphs import Graph, graph_run_by, results_of
from .lineages import Lineage
from .ops import Index, Op, Origins, name_in, recent, without_indices
from .shipped import name_of_function
from .stack import module_of

_FRAMES_TO_THE_POOL = 4


class _Run:
    """A graph that a scheduler in this process is running."""

    def __init__(self, graph: Graph, results: tuple[Lineage, ...]) -> None:
        self._graph = graph
        self._results = results
        self._steps_by_task: dict[str, list[Op]] = {}
        self.outer_batch = _thread.batch  # a task may compute a graph of its own
        self.failures: dict[object, bytes] = {}  # the pickled facts from a pool's processes, by key

    @cached_property
    def index(self) -> Index:
        return self._graph.index(self._results)

    @cached_property
    def by_function(self) -> dict[str, Origins]:
        """Of the steps of bags."""
        origins: dict[str, Origins] = {}
        for op in self.index.values():
            if op.is_lazy:
                for function in op.functions:
                    origins[function] = origins.get(function, ()) + op.origins
        return origins

    def origins_of_map(self, function: str, task: str) -> Origins:
        """Dask may have flattened a bag before this run. Then only the task's name leads to its steps."""
        if task not in self._steps_by_task:
            ops = with_upstream(ops_of(task, [self.index]), may_be_fused=True)
            self._steps_by_task[task] = [op for op in ops if op.is_lazy and op.name not in self.index]
        flattened = [op for op in self._steps_by_task[task] if function in op.functions]
        return (*self.by_function.get(function, ()), *(origin for op in flattened for origin in op.origins))

    def origins_of(self, name: str) -> Origins:
        return self._find(name) or self._find(without_indices(name))

    def _find(self, name: str) -> Origins:
        for graph in reversed(self._graph.layered):  # spares a large graph of delayed calls its index
            layer = graph.layers.get(name)
            if layer is not None and layers.is_op(graph, name) and not layers.is_lazy(layer):
                return (origin_of(layer),)
        op = self.index.get(name) or recent.get(name)
        if op is None or op.is_lazy or op.is_join:
            return ()
        return op.candidates()


class _Batch:
    def __init__(self, carrier: object) -> None:
        self.carrier = carrier
        self.origin: Origin | None = None  # of the op that is running
        self.usual = origin_of(carrier)  # the call that computes, for a task whose op is not certain


class _Thread(threading.local):
    batch: _Batch | None = None


_thread = _Thread()
_runs: dict[int, _Run] = {}  # by the id of the scheduler's frame
_pool_runs: dict[int, _Run] = {}  # the same, for those whose tasks run in other processes
_answers: dict[str, Origin | None] = {}  # by the name of a task, for as long as the same graphs run


def run_started(frame: FrameType) -> None:
    _runs[id(frame)] = _Run(graph_run_by(frame), results_of(frame))
    _forget_answers()


def pool_run_started(frame: FrameType) -> None:
    _pool_runs[id(frame)] = _Run(graph_run_by(frame), results_of(frame))


def is_running() -> bool:
    return bool(_runs)


def indexes(pool_run: int | None = None) -> list[Index]:
    """Of that run on processes, or else of all whose tasks run in this process."""
    if pool_run is None:
        return [run.index for run in list(_runs.values())]
    return [run.index for run in filter(None, [_pool_runs.get(pool_run)])]


def failures_of(pool_run: int) -> dict[object, bytes]:
    run = _pool_runs.get(pool_run)
    if run is None:
        return {}
    return run.failures


def run_ended(frame: FrameType, _: object) -> None:
    _pool_runs.pop(id(frame), None)
    run = _runs.pop(id(frame), None)
    if run is not None:
        _thread.batch = run.outer_batch
        _forget_answers()


def forget_runs() -> None:
    _runs.clear()
    _pool_runs.clear()
    _forget_answers()


def _forget_answers() -> None:
    global _answers
    _answers = {}  # a new one, since another thread may be about to add an old answer


def batch_started(frame: FrameType, _: None) -> None:
    checking.batch_started(frame)
    _thread.batch = None
    caller = frame.f_back
    for _step in range(_FRAMES_TO_THE_POOL):
        if caller is None:
            return
        if id(caller) in _runs:
            _thread.batch = _Batch(caller.f_locals["submit"])
            return
        if caller.f_code.co_qualname == "_WorkItem.run" and module_of(caller) == "concurrent.futures.thread":
            _thread.batch = _Batch(caller.f_locals["self"].future)
            return
        caller = caller.f_back


def batch_ended(frame: FrameType, _: object) -> None:
    checking.batch_ended(frame, None)
    batch, _thread.batch = _thread.batch, None
    if batch is not None:
        set_origin(batch.carrier, batch.usual)


def task_started(frame: FrameType, _: None) -> None:
    batch = _thread.batch
    if batch is None:
        return
    task = frame.f_locals["self"]
    if type(task).__name__ != "Task":
        return  # a list or a dict of arguments
    name, answers = name_in(task.key), _answers
    if name not in answers:
        answers[name] = _only(run.origins_of(name) for run in list(_runs.values()))
    origin = answers[name]
    if origin is batch.origin or not _is_run_by_scheduler(frame):
        return
    if frame.f_back is not None and frame.f_back.f_code.co_name == "_eval":
        # An argument of another task, which goes on afterwards without an event.
        if "__dask_blockwise__" in name:
            return
        origin = None
    batch.origin = origin
    set_origin(batch.carrier, origin or batch.usual)


def _is_run_by_scheduler(task: FrameType) -> bool:
    """And not by a task's own function: `compute` runs little tasks to put its results in order."""
    caller = task.f_back
    while caller is not None and caller.f_globals is task.f_globals:
        caller = caller.f_back
    return caller is not None and caller.f_code.co_name == "execute_task"


def mapping_started(frame: FrameType, mapping: object) -> None:
    """A bag maps its function only as a later step drains it, so the mapping is a carrier of its own."""
    if _thread.batch is None:
        return
    for caller in callers_of(frame):
        if caller.f_code.co_name == "execute_task" and module_of(caller) == "dask.local":
            function, task = name_of_function(frame.f_locals["f"]), name_in(caller.f_locals["key"])
            set_origin(mapping, _only(run.origins_of_map(function, task) for run in list(_runs.values())))
            return


def _only(answers: Iterable[Origins]) -> Origin | None:
    """A thread does not know which of the graphs that are running its task is from."""
    found = None
    for origins in answers:
        for origin in origins:
            if origin is None or (found is not None and origin is not found):
                return None
            found = origin
    return found
