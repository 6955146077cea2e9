"""Computes a repeated pure op once. The first stays, since eager code would have failed there first."""

from __future__ import annotations

from collections.abc import Hashable

from ..graph.nodes import Data, Result
from ..graph.trees import Static
from .exposure import exposed_steps
from .program import Program, Step, pure_kernel, rewrite


def merge_common_subexpressions(program: Program) -> Program:
    exposed = exposed_steps(program, program.results)
    seen: dict[Hashable, Step] = {}

    def rule(step: Step, original: Step, steps: list[Step]) -> Step:
        kernel = pure_kernel(step)
        if kernel is None and type(step.op) not in (Result, Data):
            seen.clear()  # Python code may write into any array
        elif kernel is not None and original not in exposed:
            args = [arg if type(arg) is Step else Static(arg) for arg in step.args]
            first = seen.setdefault((kernel.key, kernel.keywords, step.checked, *args), step)
            if first is not step:
                return first
        steps.append(step)
        return step

    return rewrite(program, rule)
