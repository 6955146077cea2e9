"""What becomes of the calls that NumPy hands over: a pure op, a Python kernel or a refusal."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph.nodes import Node
from .call import Call
from .catalog import CREATORS, KERNELS, KEY_OF
from .operands import holds_node, pure_node, python_node
from .purity import check_no_out, runs_python
from .refusals import Refusal

ELEMENTWISE = {kernel.ufunc: kernel for kernel in KERNELS.values() if kernel.function is kernel.ufunc}

_ALWAYS_RUN_PYTHON = {np.apply_along_axis, np.apply_over_axes, np.fromfunction}

_REFUSED_NAMES = {
    Refusal.WRITES: "copyto fill_diagonal place put put_along_axis putmask",
    Refusal.WRITES_FILE: "save savetxt savez savez_compressed",
    Refusal.READS_SOURCE: "frombuffer fromfile fromiter fromstring genfromtxt loadtxt",
    Refusal.NEEDS_VALUE: "array2string array_repr array_str",
    Refusal.NEEDS_MEMORY: "may_share_memory shares_memory",
}
_REFUSED = {getattr(np, name): why for why, names in _REFUSED_NAMES.items() for name in names.split()}


def ufunc_node(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Node:
    plain = method == "__call__"
    suffix = "" if plain else f".{method}"
    name = ufunc.__name__ + suffix
    if method == "at":
        raise Refusal.WRITES.of(f"{name}()")
    if ufunc in KEY_OF:
        return pure_node(KEY_OF[ufunc] + suffix, inputs, kwargs)
    check_no_out(name, [kwargs.get("out")])  # NumPy has moved any positional `out` here
    if plain:
        return python_node(name, ufunc, inputs, kwargs)
    return python_node(name, getattr(ufunc, method), inputs, kwargs)


def function_node(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Node:
    name = function.__name__
    key = KEY_OF.get(function)
    if function in _ALWAYS_RUN_PYTHON or (key and runs_python(key, Call(args, kwargs))):
        return python_node(name, function, args, kwargs)
    if key is None:
        raise _REFUSED.get(function, Refusal.UNKNOWN).of(f"{function.__module__}.{name}()")
    node = pure_node(key, args, kwargs)
    # NumPy found an Array where `operand` does not look. Left there, it would be the run's result.
    if not holds_node(node.args) and name not in CREATORS:
        raise Refusal.HIDDEN_ARRAY.of(f"{key}()")
    return node
