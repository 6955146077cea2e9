"""Computes a repeated pure op once. The first stays, since eager code would have failed there first."""

from __future__ import annotations

from collections.abc import Hashable

from .._graph import Result
from .._program import Program, Step, pure_kernel, rewrite
from .._trees import Static


def merge_common_subexpressions(program: Program) -> Program:
    exposed = _exposed(program)
    originals = iter(program.steps)
    seen: dict[Hashable, Step] = {}

    def rule(step: Step, steps: list[Step]) -> Step:
        original, kernel = next(originals), pure_kernel(step)
        if kernel is None and type(step.op) is not Result:
            seen.clear()  # Python code may write into any array
        elif kernel is not None and original not in exposed:
            args = [arg if type(arg) is Step else Static(arg) for arg in step.args]
            first = seen.setdefault((kernel.key, kernel.keywords, step.checked, *args), step)
            if first is not step:
                return first
        steps.append(step)
        return step

    return rewrite(program, rule)


def _exposed(program: Program) -> set[Step]:
    """The steps whose memory the caller or a Python kernel can reach, and so can write into."""
    exposed = {result for result in program.results if type(result) is Step}
    for step in reversed(program.steps):
        kernel = pure_kernel(step)
        if kernel is None or (not kernel.fresh and step in exposed):
            exposed.update(arg for arg in step.args if type(arg) is Step)
    return exposed
