"""The form that passes rewrite: a list of steps in the order in which eager code would run them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import tracer

from ..graph.lines import Line
from ..graph.nodes import Kernel, Op


class Step:
    """An argument is an earlier step, or else a literal. Inside a body, `origin` starts at the body."""

    __slots__ = ("args", "checked", "line", "op", "order", "origin")

    def __init__(
        self,
        op: Op,
        args: tuple[Any, ...],
        origin: tracer.Origin | None,
        checked: bool,
        order: int = -1,
        line: Line | None = None,
    ) -> None:
        self.op = op
        self.args = args
        self.origin = origin
        self.checked = checked
        self.order = order  # of the node that it came from
        self.line = line  # which its warnings point at

    def with_args(self, args: tuple[Any, ...]) -> Step:
        return Step(self.op, args, self.origin, self.checked, self.order, self.line)


@dataclass(eq=False)
class Program:
    inputs: list[Step]  # have their values before the first step runs
    steps: list[Step]
    results: list[Any]
    groups: list[range] = field(default_factory=list)  # runs of steps that may be fused


@dataclass(frozen=True, eq=False)
class Invoke(Op):
    """Runs programs: "call", "interface", "cond" or "while_loop".

    The programs all take the step's arguments as their inputs, save the first argument of "cond",
    which is its test. The first inputs of a loop are its state.
    """

    name: str
    programs: tuple[Program, ...]


def pure_kernel(step: Step) -> Kernel | None:
    op = step.op
    if type(op) is Kernel and op.key is not None:
        return op
    return None


def substitute(args: Iterable[Any], replacements: dict[Step, Any]) -> tuple[Any, ...]:
    return tuple([replacements.get(arg, arg) if type(arg) is Step else arg for arg in args])


def rewrite(program: Program, rule: Callable[[Step, Step, list[Step]], Any]) -> Program:
    """Calls `rule(step, original, steps)` in order. It adds what should run to `steps`, and gives a value.

    `step` is `original` with its arguments rewritten.
    """
    steps: list[Step] = []
    replacements: dict[Step, Any] = {}
    for original in program.steps:
        step = original
        if replacements:
            for arg in original.args:
                if type(arg) is Step and arg in replacements:
                    step = original.with_args(substitute(original.args, replacements))
                    break
        value = rule(step, original, steps)
        if value is not original:
            replacements[original] = value
    return Program(program.inputs, steps, list(substitute(program.results, replacements)))


def everywhere(transform: Callable[[Program], Program], program: Program) -> Program:
    """Applies a pass to a program and to all that it invokes, innermost first and each once."""
    done: dict[Program, Program] = {}

    def descend(step: Step, original: Step, steps: list[Step]) -> Step:
        if type(step.op) is Invoke:
            op = Invoke(step.op.name, tuple([visit(inner) for inner in step.op.programs]))
            step = Step(op, step.args, step.origin, step.checked, step.order)
        steps.append(step)
        return step

    def visit(program: Program) -> Program:
        if program not in done:
            descended = program
            if any(type(step.op) is Invoke for step in program.steps):
                descended = rewrite(program, descend)
            done[program] = transform(descended)
        return done[program]

    return visit(program)
