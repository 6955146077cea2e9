"""Finds runs of elementwise steps. Nothing is reordered. `runtime/blocks.py` runs the groups."""

from __future__ import annotations

from itertools import groupby

from .program import Program, Step, pure_kernel

_LONGEST = 64  # a failure replays its group, and each step may need a buffer in the cache


def find_fusable_groups(program: Program) -> Program:
    groups, start = [], 0
    for elementwise, run in groupby(program.steps, _is_elementwise):
        stop = start + len(list(run))
        if elementwise:
            groups += [
                range(first, min(first + _LONGEST, stop)) for first in range(start, stop - 1, _LONGEST)
            ]
        start = stop
    return Program(program.inputs, program.steps, program.results, groups)


def _is_elementwise(step: Step) -> bool:
    kernel = pure_kernel(step)
    return kernel is not None and kernel.ufunc is not None and len(step.args) == kernel.ufunc.nin <= 2
