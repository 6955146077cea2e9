"""The probes in another process. They tell the client which task failed or warned, and check for NaNs.

`shipping` sends this file to workers, so it needs nothing installed there but Dask. It lets no error of
its own out.
"""

from __future__ import annotations

import logging
import pickle
import sys
import threading
import warnings
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from .evidence import Evidence, frames_of, read_evidence, read_warning
from .nan_check import NanCheck

NAME = "op-tracer-3"  # of the plugin, and of the topic of its events
ANNOTATION = "op-tracer-check-nan-inf"  # on the tasks of a client that has that option
ATTRIBUTE = "_tracer_task"
MARKER = b"\0op-tracer evidence 3\0"
_TOOL_NAME = f"{NAME} in a Dask worker"

type _Handler = Callable[[FrameType, Any], None]


def raise_if_from_signal(error: Exception) -> None:
    """What a signal handler raised is the program's. Only a handler is given the frame that called it."""
    for frame in list(frames_of(error))[1:]:
        given = list(frame.f_locals.values())
        given += [item for value in given if type(value) is tuple for item in value[-1:]]
        if any(value is frame.f_back for value in given if value is not None):
            raise error


def begin_check() -> NanCheck | None:
    try:
        import numpy
    except ImportError:
        return None
    return NanCheck(numpy)


class _Delivery:
    """As the client unpickles this, it calls `receiver(run, warned, outcome)`, which returns the outcome."""

    def __init__(self, receiver: str, run: int, warned: list[Evidence], outcome: object) -> None:
        self._names = {"receiver": receiver.split(":"), "arguments": (run, warned, outcome)}

    def __reduce__(self) -> tuple[Any, ...]:
        # By name, since this process need not be able to import it.
        return eval, ("getattr(__import__('sys').modules[receiver[0]], receiver[1])(*arguments)", self._names)


def probe_pool_process(then: Callable[[], object], receiver: str, run: int, checks: bool) -> None:
    warned: list[Evidence] = []
    nan_checks: list[NanCheck | None] = []

    def before_packing(frame: FrameType, _: None) -> None:
        error = frame.f_locals["e"]
        vars(error)[ATTRIBUTE] = read_evidence(error)

    def batch_started(frame: FrameType, _: None) -> None:
        if _is_called_by_the_pool(frame) and checks:
            nan_checks.append(begin_check())

    def batch_ended(frame: FrameType, outcomes: list[object]) -> None:
        if not _is_called_by_the_pool(frame):
            return
        for check in filter(None, nan_checks):
            check.end()
        if warned:
            outcomes[-1] = _Delivery(receiver, run, warned[:], outcomes[-1])
        del nan_checks[:], warned[:]

    try:
        from dask.local import batch_execute_tasks
        from dask.multiprocessing import pack_exception

        _watch(
            (pack_exception, "PY_START", before_packing),
            (batch_execute_tasks, "PY_START", batch_started),
            (batch_execute_tasks, "PY_RETURN", batch_ended),
            *_on_warnings(warned.append),
        )
    except Exception as error:  # the client then lists candidates
        raise_if_from_signal(error)
    then()


def _is_called_by_the_pool(batch: FrameType) -> bool:
    """And not by a task that computes a graph of its own."""
    return batch.f_back is not None and batch.f_back.f_globals["__name__"] == "concurrent.futures.process"


def make_plugin() -> Any:
    from distributed import WorkerPlugin, get_worker
    from distributed import worker as module
    from distributed.core import error_message

    thread = threading.local()

    def after_packing(frame: FrameType, message: dict[str, Any]) -> None:
        evidence = read_evidence(sys.exc_info()[1] or frame.f_locals["e"])
        if evidence["keys"]:
            # pickle ignores what follows its end, so a client that is not traced sees no difference.
            message["exception"].data += MARKER + pickle.dumps(evidence)

    def task_started(frame: FrameType, _: None) -> None:
        variables = frame.f_locals
        task = variables["execution_state"]["worker"].state.tasks[variables["key"]]
        if ANNOTATION in (task.annotations or ()):
            thread.check = begin_check()

    def task_ended(frame: FrameType, _: object) -> None:
        check = vars(thread).pop("check", None)
        if check is not None:
            check.end()

    def tell_clients(evidence: Evidence) -> None:
        get_worker().log_event(NAME, pickle.dumps(evidence))

    class Plugin(WorkerPlugin):
        def setup(self, worker: Any) -> None:
            try:
                _watch(
                    (error_message, "PY_RETURN", after_packing),
                    (vars(module)["_run_task"], "PY_START", task_started),
                    (vars(module)["_run_task"], "PY_RETURN", task_ended),
                    *_on_warnings(tell_clients),
                )
            except Exception as error:  # the client then lists candidates
                raise_if_from_signal(error)

    return Plugin()


def _on_warnings(send: Callable[[Evidence], None]) -> list[tuple[Any, str, _Handler]]:
    def shown(frame: FrameType, _: None) -> None:
        evidence = read_warning(frame, nested=False)
        if evidence["keys"]:
            send(evidence)

    showers = vars(warnings)["_formatwarnmsg"], vars(logging)["_showwarning"]
    return [(shower, "PY_START", shown) for shower in showers]


def _watch(*probes: tuple[Any, str, _Handler]) -> None:
    """Each is a function, the name of an event and a handler."""
    monitoring = sys.monitoring
    users = {tool: monitoring.get_tool(tool) for tool in (3, 4, 5)}
    if _TOOL_NAME in users.values():
        return  # another worker shares this process
    tool = next(tool for tool, user in users.items() if user is None)
    monitoring.use_tool_id(tool, _TOOL_NAME)
    by_event: dict[int, dict[int, _Handler]] = {}
    for function, name, handler in probes:
        by_event.setdefault(getattr(monitoring.events, name), {})[id(function.__code__)] = handler
    for event, handlers in by_event.items():
        monitoring.register_callback(tool, event, _callback_for(handlers))
    for function, name, _ in probes:
        events = monitoring.get_local_events(tool, function.__code__) | getattr(monitoring.events, name)
        monitoring.set_local_events(tool, function.__code__, events)


def _callback_for(handlers: dict[int, _Handler]) -> Callable[..., None]:
    def callback(code: CodeType, offset: int, value: object = None) -> None:
        try:
            handlers[id(code)](sys._getframe(1), value)
        except Exception as error:
            raise_if_from_signal(error)

    return callback
