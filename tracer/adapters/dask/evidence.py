"""Reads which task failed or warned, and on what, from its frames, in the process where it ran.

`shipping` sends this file to workers, so it needs nothing installed there but Dask.
"""

from __future__ import annotations

import dis
import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodDescriptorType, MethodType
from typing import Any, TypedDict
from zlib import crc32

PYTHON_FUNCTION = "def "  # starts the name of a function that is not Dask's, and that a traceback would show
_MOST_ARGUMENTS = 200
_RUN_A_TASK = (("dask.local", "execute_task"), ("distributed.worker", "_run_task"))
_READ_NO_ITERATOR = ("RAISE_VARARGS", "BINARY_SUBSCR", "[]", "/", "//", "%")  # instructions and operators
# Any other message may hold the program's data.
_OF_NUMPY = re.compile(r"(invalid value|divide by zero|overflow|underflow) encountered in (scalar )?\w+")
_FINALISERS = ("__del__", "_warn_unawaited_coroutine")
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
    maps: list[str] | None  # the functions of a bag's maps on the way, outermost first; None without frames
    is_mapping: bool  # the last of those had its item, so its function was called
    raiser: str | None  # the function that raised by itself, and so not in reading an iterator
    missing: str | None  # a digest of the key that a KeyError names
    column: str | None  # that was being assigned
    file: str | None  # the base name of the file at hand
    warning: str | None  # its category and place, if the task only warned


def no_evidence() -> Evidence:
    return Evidence(
        keys=[],
        may_be_fused=False,
        functions=[],
        maps=None,
        is_mapping=False,
        raiser=None,
        missing=None,
        column=None,
        file=None,
        warning=None,
    )


def read_evidence(error: BaseException) -> Evidence:
    evidence = _read_frames(frames_of(error))
    if type(error) is KeyError and len(error.args) == 1:
        evidence["missing"] = digest_of(error.args[0])
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        entry = entry.tb_next
    if entry is not None and evidence["keys"] and _reads_no_iterator(entry.tb_frame.f_code, entry.tb_lasti):
        evidence["raiser"] = _name_of_code(entry.tb_frame.f_code)
    return evidence


def _reads_no_iterator(code: CodeType, offset: int) -> bool:
    for instruction in dis.get_instructions(code):
        if instruction.offset == offset:
            return instruction.opname in _READ_NO_ITERATOR or instruction.argrepr in _READ_NO_ITERATOR
    return False


def _read_frames(frames: Iterable[FrameType]) -> Evidence:
    evidence = no_evidence()
    maps: list[str] = []
    evidence["maps"] = maps
    inside: list[FrameType] = []  # from the innermost task with a key
    has_left_dask = False
    for frame in frames:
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
            maps.append(name_of_function(frame.f_locals["self"].f))
            evidence["is_mapping"] = "vals" in frame.f_locals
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


def shown_in(shower: FrameType) -> dict[str, Any]:
    """The `message`, `category`, `filename` and `lineno` that `warnings` formats, or `logging` captures."""
    variables = shower.f_locals
    if "msg" in variables:
        return dict(vars(variables["msg"]))
    return dict(variables)


def read_warning(shower: FrameType, *, nested: bool) -> Evidence:
    """From the stack of a warning that is being shown. If `nested`, a task's own graph goes before it."""
    frames: list[FrameType] = []
    in_a_task = 0  # how many of those
    frame: FrameType | None = shower
    while frame is not None and not (nested and in_a_task):
        if frame.f_code.co_name in _FINALISERS:
            return no_evidence()  # the collector runs those in the middle of any task
        frames.append(frame)
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) in _RUN_A_TASK:
            in_a_task = len(frames)
        frame = frame.f_back
    shown = shown_in(shower)
    if issubclass(shown["category"], ResourceWarning):
        return no_evidence()
    evidence = _read_frames(reversed(frames[:in_a_task]))
    evidence["warning"] = f"{shown['category'].__name__} at {shown['filename']}:{shown['lineno']}"
    words = [each for each in getattr(shown["message"], "args", ())[:1] if type(each) is str]
    if words and _OF_NUMPY.fullmatch(words[0]):
        evidence["warning"] = f"{evidence['warning']}: {words[0]}"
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


def digest_of(key: object) -> str | None:
    """A key may be the program's data, so it is not kept."""
    if type(key) not in (str, int):
        return None
    return str(crc32(ascii(key).encode()))


def _name_of_code(code: CodeType) -> str:
    """Not by its file: cloudpickle drops that from the functions of a script."""
    digest = crc32(code.co_code + code.co_linetable + ascii(code.co_names).encode())
    return f"{PYTHON_FUNCTION}{code.co_qualname}:{code.co_firstlineno}:{digest}"


def names_inside(function: Any) -> Iterator[str]:
    """Of the generator expressions and functions that are written in it, and may run after it returns."""
    if type(function) is FunctionType and name_of_function(function).startswith(PYTHON_FUNCTION):
        codes = [function.__code__]
        for code in codes:
            codes += [each for each in code.co_consts if type(each) is CodeType]
        yield from map(_name_of_code, codes[1:])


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
