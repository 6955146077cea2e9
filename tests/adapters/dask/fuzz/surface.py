"""The public surface of Dask and xarray, read from the installed versions, and a call for each name in it.

A name gets the first list of arguments that builds something lazy which then computes, unless `CALLS`
spells its call out.
"""

import inspect
import operator
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import xarray as xr
from dask import graph_manipulation
from dask.delayed import Delayed

from . import files, kernels
from .calls import ARGUMENTS, CALLS, NOT_OPS, OPERATORS, OWNERS, SPELLED_OUT_ONLY
from .kinds import KINDS

_NAMES = {
    **{name: value for name, value in vars(kernels).items() if not name.startswith("_")},
    **{name: getattr(files, name) for name in ("grid", "table", "dataset", "as_frame", "count_of", "COORDS")},
    "dask": dask,
    "da": da,
    "db": db,
    "dd": dd,
    "np": np,
    "pd": pd,
    "xr": xr,
    "operator": operator,
    "Delayed": Delayed,
    "wait_on": graph_manipulation.wait_on,
    "__name__": "program",
}


@dataclass(frozen=True)
class Method:
    kind: str
    owner: str  # an expression
    name: str

    def __str__(self):
        return f"{self.kind}: {self.owner}.{self.name}"


@dataclass(frozen=True)
class Call:
    text: str | None = None  # None if no arguments fit
    is_eager: bool = False  # it gave a plain value, so it builds no op


def namespace(serial, folder):
    return _NAMES | {"serial": serial, "folder": Path(folder), "side": []}


def _with_source(kind, folder):
    names = namespace(0, folder)
    names["x"] = eval(KINDS[kind].source, names)
    return names


@cache
def methods(kind):
    found = [Method(kind, "operator", name) for name in OPERATORS.get(kind, ())]
    for owner in OWNERS[kind]:
        holder = eval(owner, _with_source(kind, "."))
        for name in dir(holder if inspect.ismodule(holder) else type(holder)):
            if not name.startswith("_") and name not in NOT_OPS and _is_offered(holder, name):
                found.append(Method(kind, owner, name))
    return found


def _is_offered(holder, name):
    """Not a class, a constant, or a helper that a module has imported for itself."""
    if not inspect.ismodule(holder):
        return True
    member = getattr(holder, name)
    if not callable(member) or inspect.isclass(member):
        return False
    return holder in (da, dd, db, xr) or getattr(member, "__module__", "") == holder.__name__


@cache
def call_of(method):
    is_eager = False
    with tempfile.TemporaryDirectory() as folder:
        for text in _spellings(method):
            try:
                result = eval(text, _with_source(method.kind, folder))
                if isinstance(result, tuple | list) and result and is_lazy(result[-1]):
                    text, result = f"{text}[-1]", result[-1]
                if is_lazy(result):
                    result.compute(scheduler="sync")
                    return Call(text)
                is_eager = is_eager or _is_data(result)
            except Exception:
                continue
    return Call(is_eager=is_eager)


def _spellings(method):
    target = f"{method.owner}.{method.name}"
    spelled = CALLS[method.kind].get(target) or CALLS[method.kind].get(method.name)
    if spelled is not None:
        yield target + spelled
    if method.name.startswith(SPELLED_OUT_ONLY):
        return  # a guess could be taken for a path
    yield target
    is_function = not method.owner.startswith(("x.", "x[")) and method.owner != "x"
    for arguments in ARGUMENTS[method.kind]["function" if is_function else "method"]:
        yield f"{target}({arguments})"


def is_lazy(value):
    return not inspect.isclass(value) and dask.is_dask_collection(value)


def _is_data(value):
    if value is None:
        return False  # the call may have built an op in place
    return not callable(value) and type(value).__module__.startswith(("builtins", "numpy", "pandas"))
