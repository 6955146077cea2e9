"""Puts a copy of a graph function's steps in the place of each call. A copy's origin continues the call's."""

from __future__ import annotations

from typing import Any

import tracer

from ..graph.nodes import Result
from .program import Invoke, Program, Step, rewrite, substitute


class _Inlined(list[Any]):
    """The results of a call that is gone."""


def inline_calls(program: Program) -> Program:
    def rule(step: Step, original: Step, steps: list[Step]) -> Any:
        op = step.op
        if type(op) is Invoke and op.name == "call":
            return _copy_body(step, op.programs[0], steps)
        if type(op) is Result and type(step.args[0]) is _Inlined:
            return step.args[0][op.index]
        steps.append(step)
        return step

    return rewrite(program, rule)


def _copy_body(call: Step, body: Program, steps: list[Step]) -> _Inlined:
    copies: dict[Step, Any] = dict(zip(body.inputs, call.args, strict=True))
    origins: dict[int, tracer.Origin | None] = {id(None): None}
    for step in body.steps:
        if id(step.origin) not in origins:
            origins[id(step.origin)] = step.origin and step.origin.continuing(call.origin)
        args = substitute(step.args, copies)
        copies[step] = Step(
            step.op, args, origins[id(step.origin)], step.checked and call.checked, step.order
        )
        steps.append(copies[step])
    return _Inlined(substitute(body.results, copies))
