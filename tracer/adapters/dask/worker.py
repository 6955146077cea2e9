"""Reads the keys of the failing task from its traceback, in the process where it ran.

This file is sent to workers as text, so it needs nothing installed there but Dask. It acts only
after a task has failed, and lets no error of its own out.
"""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable
from typing import Any, TypedDict

ATTRIBUTE = "_tracer_task"
MARKER = b"\0op-tracer evidence 1\0"
_TOOL_NAME = "op-tracer in a Dask worker"


class Evidence(TypedDict):
    keys: list[Any]  # of the task and of those fused into it, down to the one that failed
    may_be_fused: bool  # the last key may stand for several ops
    functions: list[tuple[str, int]]  # all in the traceback below it


def read_evidence(error: BaseException) -> Evidence:
    evidence = Evidence(keys=[], may_be_fused=False, functions=[])
    entry, in_task, left_dask = error.__traceback__, False, False
    while entry is not None:
        frame, entry = entry.tb_frame, entry.tb_next
        module = str(frame.f_globals.get("__name__"))
        if not left_dask and module == "dask._task_spec" and frame.f_code.co_qualname == "Task.__call__":
            task = frame.f_locals["self"]
            evidence["keys"].append(task.key)
            evidence["may_be_fused"] = getattr(task.func, "__name__", "") == "_execute_subgraph"
            in_task = True
        elif in_task and (module == "dask.local" or not module.startswith("dask.")):
            left_dask = True  # further tasks belong to a graph that this task computed
            evidence["functions"].append((frame.f_code.co_filename, frame.f_code.co_firstlineno))
    return evidence


def probe_pool_process(then: Callable[[], object]) -> None:
    def before_packing(variables: dict[str, Any], _: None) -> None:
        vars(variables["e"])[ATTRIBUTE] = read_evidence(variables["e"])

    try:
        from dask.multiprocessing import pack_exception

        _watch(pack_exception, "PY_START", before_packing)
    except Exception:
        pass  # the client then lists candidates
    then()


def make_plugin() -> Any:
    from distributed import WorkerPlugin
    from distributed.core import error_message

    def after_packing(variables: dict[str, Any], message: dict[str, Any]) -> None:
        evidence = read_evidence(sys.exc_info()[1] or variables["e"])
        if evidence["keys"]:
            # pickle ignores what follows its end, so a client that is not traced sees no difference.
            message["exception"].data += MARKER + pickle.dumps(evidence)

    class Plugin(WorkerPlugin):
        def setup(self, worker: Any) -> None:
            try:
                _watch(error_message, "PY_RETURN", after_packing)
            except Exception:
                pass  # the client then lists candidates

    return Plugin()


def _watch(function: Any, event_name: str, handler: Callable[[dict[str, Any], Any], None]) -> None:
    def callback(code: object, offset: int, value: object = None) -> None:
        try:
            handler(sys._getframe(1).f_locals, value)
        except Exception:
            pass

    monitoring, name = sys.monitoring, f"{_TOOL_NAME} ({function.__name__})"
    users = {tool: monitoring.get_tool(tool) for tool in (3, 4, 5)}
    if name not in users.values():  # or another worker shares this process
        tool = next(tool for tool, user in users.items() if user is None)
        event = getattr(monitoring.events, event_name)
        monitoring.use_tool_id(tool, name)
        monitoring.register_callback(tool, event, callback)
        monitoring.set_local_events(tool, function.__code__, event)
