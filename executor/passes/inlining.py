"""Puts a copy of a graph function's steps in the place of each call. A copy's origin continues the call's."""

from __future__ import annotations

from typing import Any

import tracer

from ..graph.nodes import Result
from .program import Invoke, Program, Step, substitute


def inline_calls(program: Program) -> Program:
    """Outermost first, so that a step is copied once however deep it lies."""
    return _Inliner().program(program)


class _Inliner:
    def __init__(self) -> None:
        self._done: dict[Program, Program] = {}

    def program(self, program: Program) -> Program:
        if not any(type(step.op) is Invoke for step in program.steps):
            return program
        if program not in self._done:
            steps: list[Step] = []
            results = self._copy(program, tuple(program.inputs), None, steps)
            self._done[program] = Program(program.inputs, steps, results)
        return self._done[program]

    def _copy(self, body: Program, args: tuple[Any, ...], call: Step | None, steps: list[Step]) -> list[Any]:
        copies: dict[Step, Any] = dict(zip(body.inputs, args, strict=True))
        inlined: dict[Step, list[Any]] = {}  # the results of each call that is gone
        origins: dict[int, tracer.Origin | None] = {}
        for step in body.steps:
            op = step.op
            if type(op) is Result and step.args[0] in inlined:
                copies[step] = inlined[step.args[0]][op.index]
                continue
            copy = copies[step] = step.with_args(substitute(step.args, copies))
            if call is not None:
                if id(step.origin) not in origins:
                    origins[id(step.origin)] = step.origin and step.origin.continuing(call.origin)
                copy.origin, copy.checked = origins[id(step.origin)], step.checked and call.checked
            if type(op) is Invoke and op.name == "call":
                inlined[step] = self._copy(op.programs[0], copy.args, copy, steps)
                continue
            if type(op) is Invoke:
                copy.op = Invoke(op.name, tuple(map(self.program, op.programs)))
            steps.append(copy)
        return list(substitute(body.results, copies))
