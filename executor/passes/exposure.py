"""Which values may be written into. A pass must neither share such a value nor take it for a constant."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .program import Program, Step, pure_kernel


def exposed_steps(program: Program, handed_out: Iterable[Any] = ()) -> set[Step]:
    """The steps whose memory a Python kernel or a callee can reach, or whoever gets `handed_out`."""
    exposed = {value for value in handed_out if type(value) is Step}
    for step in reversed(program.steps):
        kernel = pure_kernel(step)
        if kernel is None or (not kernel.fresh and step in exposed):
            exposed.update(arg for arg in step.args if type(arg) is Step)
    return exposed


def memory_owner(array: np.ndarray[Any, Any]) -> int:
    """The id of the ndarray that this one is a view of, or else its own."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return id(array)
