"""Computes elementwise ops on constants while planning.

An array that the program holds is no constant: it may be changed between runs. An op that fails,
warns or makes a NaN or an infinity is left in place, and does so if and when it is reached.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph.nodes import Kernel
from .exposure import exposed_steps
from .program import Program, Step, pure_kernel, rewrite, substitute

_LARGEST = 1 << 16  # elements: the plan keeps the result, and its branch may never be taken


def fold_constants(program: Program) -> Program:
    if not any(type(step.op) is Kernel and step.op.key == "constant" for step in program.steps):
        return program
    known: dict[Step, Any] = {}
    exposed = exposed_steps(program)

    def rule(step: Step, original: Step, steps: list[Step]) -> Step:
        kernel = pure_kernel(step)
        # Only an op that makes a fresh result may see a shared value; others could hand it out.
        if kernel is not None and kernel.fresh:
            constant = kernel.key == "constant" or all(_is_known(arg, known) for arg in step.args)
            if any(type(arg) is Step and arg in known for arg in step.args):
                step = step.with_args(substitute(step.args, known))
            if constant and original not in exposed:
                value = _evaluate(kernel, step.args)
                if value is not None:
                    known[step] = value
        steps.append(step)
        return step

    return rewrite(program, rule)


def _is_known(arg: object, known: dict[Step, Any]) -> bool:
    if type(arg) is Step:
        return arg in known
    return isinstance(arg, int | float | complex | np.number | np.bool)


def _evaluate(kernel: Kernel, args: tuple[Any, ...]) -> Any:
    if kernel.function is None or (kernel.ufunc is None and kernel.key != "constant"):
        return None
    try:
        if np.broadcast(*args).size > _LARGEST or not any(
            isinstance(a, np.ndarray | np.generic) for a in args
        ):
            return None
        with np.errstate(all="raise"):
            value = kernel.function(*args)
        if value.dtype.kind in "biufc" and np.isfinite(value).all():
            return value
        return None
    except Exception:
        return None
