"""Reads which task failed, and on what, from its traceback, in the process where it ran.

This file is sent to workers as text, so it needs nothing installed there but Dask. It acts only
after a task has failed, and lets no error of its own out.
"""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodDescriptorType, MethodType
from typing import Any, TypedDict

ATTRIBUTE = "_tracer_task"
MARKER = b"\0op-tracer evidence 2\0"
PYTHON_FUNCTION = "def "  # starts the name of a function that is not Dask's, and that a traceback would show
_TOOL_NAME = "op-tracer 2 in a Dask worker"
_MOST_ARGUMENTS = 200
# The objects that stand for a file, and the attributes that lead to its path.
_PATHS = {
    "fsspec.OpenFile": ["path"],
    "pyarrow.ParquetFileFragment": ["path"],
    "xarray.NetCDF4ArrayWrapper": ["datastore._manager._args"],
    "xarray.H5NetCDFArrayWrapper": ["datastore._manager._args"],
    "xarray.ScipyArrayWrapper": ["datastore._manager._args"],
    "zarr.Array": ["store.root", "store.path"],
}


class Evidence(TypedDict):
    keys: list[Any]  # of the task and of those fused into it, down to the one that failed
    may_be_fused: bool  # the last key may stand for several ops
    functions: list[str]  # in the traceback below it, outermost first
    mapped: str | None  # the function that raised, if a bag was mapping it
    column: str | None  # that was being assigned
    file: str | None  # the base name of the file at hand


def no_evidence() -> Evidence:
    return Evidence(keys=[], may_be_fused=False, functions=[], mapped=None, column=None, file=None)


def read_evidence(error: BaseException) -> Evidence:
    evidence = no_evidence()
    inside: list[FrameType] = []  # from the innermost task with a key
    has_left_dask = False
    for frame in frames_of(error):
        module, function = str(frame.f_globals.get("__name__")), frame.f_code.co_qualname
        if not has_left_dask and (module, function) == ("dask._task_spec", "Task.__call__"):
            task = frame.f_locals["self"]
            if _reads_a_block(task) and evidence["keys"] and not evidence["may_be_fused"]:
                inside.append(frame)
                continue
            evidence["keys"].append(task.key)
            evidence["may_be_fused"] = is_fused(task)
            if task.key is not None:
                inside = []
        elif not evidence["keys"]:
            continue
        elif module in ("dask.local", "distributed.client"):
            break  # further tasks belong to a graph that this task computed
        elif (module, function) == ("dask.bag.core", "_MapChunk.__next__"):
            evidence["mapped"] = None
            if "vals" in frame.f_locals:  # or it was still waiting for the step before it
                evidence["mapped"] = name_of_function(frame.f_locals["self"].f)
        elif (module, function) == ("dask.dataframe.dask_expr._expr", "assign") and not has_left_dask:
            if type(frame.f_locals.get("name")) is str:
                evidence["column"] = frame.f_locals["name"]
        elif module.startswith(("dask.bag.", "toolz.")):
            if function != "reify":  # which every step has
                evidence["functions"].append(function)
        elif not module.startswith("dask."):
            has_left_dask = True
            evidence["functions"].append(_name_of_code(frame.f_code))
        inside.append(frame)
    evidence["file"] = find_file(inside)
    return evidence


def is_fused(task: Any) -> bool:
    return type(task.func) is FunctionType and task.func.__name__ == "_execute_subgraph"


def _reads_a_block(task: Any) -> bool:
    """`read_csv` pastes such a task, with its key, into each of its own."""
    return type(task.key) is str and task.key.startswith("read-block-")


def name_of_function(function: Any) -> str:
    """The same in every process. It runs no code of the program's."""
    while type(function) is partial:
        function = function.func
    if type(function) is MethodType:
        function = function.__func__
    if type(function) is FunctionType and not str(function.__module__).startswith(("dask.", "toolz.")):
        return _name_of_code(function.__code__)
    if type(function) in (FunctionType, BuiltinFunctionType, MethodDescriptorType, type):
        return str(function.__qualname__)
    return type(function).__qualname__


def _name_of_code(code: CodeType) -> str:
    return f"{PYTHON_FUNCTION}{code.co_filename}:{code.co_firstlineno}"


def find_file(frames: list[FrameType]) -> str | None:
    """The innermost call of a reader or writer that has exactly one file in hand.

    If a library renames what is read here, the note only lacks the file's name.
    """
    for frame in reversed(frames):
        module = str(frame.f_globals.get("__name__"))
        if not module.startswith(("dask.", "xarray.backends.", "zarr.core.array")):
            continue
        held = dict(frame.f_locals)
        paths = {path for value in held.values() for path in _paths_in(value)}
        if frame.f_code.co_qualname == "Task.__call__":
            paths = set(_paths_in_task(held["self"], held["self"].key))
        elif "parquet" in module and "read" in frame.f_code.co_name and type(held.get("path")) is str:
            paths = {held["path"]}
        if len(paths) == 1:
            # The query of a URL may hold a secret.
            return os.path.basename(paths.pop().partition("?")[0].rstrip("/")) or None
    return None


def _paths_in_task(part: Any, key: Any, depth: int = 6) -> Iterator[str]:
    inner: Any = ()
    if type(part) in (list, tuple):
        inner = part[:_MOST_ARGUMENTS]
    elif type(part) is dict and "piece" in part:  # of a Parquet file
        yield from [path for path in part["piece"][:1] if type(path) is str]
    elif type(part).__module__ != "dask._task_spec":
        yield from _paths_in(part)
    elif type(part).__name__ == "DataNode":
        inner = [part.value]
    elif hasattr(part, "args") and (part.key in (None, key) or _reads_a_block(part)):
        inner = [*part.args[:_MOST_ARGUMENTS], *part.kwargs.values()]
    if depth:
        for each in inner:
            yield from _paths_in_task(each, key, depth - 1)


def _paths_in(holder: Any) -> Iterator[str]:
    kind = type(holder)
    for chain in _PATHS.get(f"{str(kind.__module__).partition('.')[0]}.{kind.__name__}", ()):
        found = holder
        for name in chain.split("."):
            found = getattr(found, name, None)
        if type(found) is tuple and found:
            found = found[0]
        if isinstance(found, str | os.PathLike):
            yield str(os.fspath(found))
            return


def frames_of(error: BaseException) -> Iterator[FrameType]:
    entry = error.__traceback__
    while entry is not None:
        yield entry.tb_frame
        entry = entry.tb_next


def raise_if_from_signal(error: Exception) -> None:
    """What a signal handler raised is the program's. Only a handler is given the frame that called it."""
    for frame in list(frames_of(error))[1:]:
        given = list(frame.f_locals.values())
        given += [item for value in given if type(value) is tuple for item in value[-1:]]
        if any(value is frame.f_back for value in given if value is not None):
            raise error


def probe_pool_process(then: Callable[[], object]) -> None:
    def before_packing(variables: dict[str, Any], _: None) -> None:
        vars(variables["e"])[ATTRIBUTE] = read_evidence(variables["e"])

    try:
        from dask.multiprocessing import pack_exception

        _watch(pack_exception, "PY_START", before_packing)
    except Exception as error:  # the client then lists candidates
        raise_if_from_signal(error)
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
            except Exception as error:  # the client then lists candidates
                raise_if_from_signal(error)

    return Plugin()


def _watch(function: Any, event_name: str, handler: Callable[[dict[str, Any], Any], None]) -> None:
    def callback(code: object, offset: int, value: object = None) -> None:
        try:
            handler(sys._getframe(1).f_locals, value)
        except Exception as error:
            raise_if_from_signal(error)

    monitoring, name = sys.monitoring, f"{_TOOL_NAME} ({function.__name__})"
    users = {tool: monitoring.get_tool(tool) for tool in (3, 4, 5)}
    if name not in users.values():  # or another worker shares this process
        tool = next(tool for tool, user in users.items() if user is None)
        event = getattr(monitoring.events, event_name)
        monitoring.use_tool_id(tool, name)
        monitoring.register_callback(tool, event, callback)
        monitoring.set_local_events(tool, function.__code__, event)
