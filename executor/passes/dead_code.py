"""Removes what no output needs, across calls too. An unused argument or result becomes None."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..graph.nodes import Result
from .program import Invoke, Program, Step, substitute


class _Pruned(NamedTuple):
    program: Program
    used: set[int]  # the indexes of the inputs that it needs


type _Done = dict[tuple[Program, frozenset[int]], _Pruned]


def remove_dead_code(program: Program) -> Program:
    pruned, used = _prune(program, frozenset(range(len(program.results))), {})
    return Program([step for i, step in enumerate(pruned.inputs) if i in used], pruned.steps, pruned.results)


def _prune(program: Program, wanted: frozenset[int], done: _Done) -> _Pruned:
    """The program that gives only the `wanted` results."""
    if (program, wanted) in done:
        return done[program, wanted]
    results = _only(program.results, wanted)
    live = {result for result in results if type(result) is Step}
    picked: dict[Step, set[int]] = {}
    narrowed: dict[Step, Step] = {}
    steps = []
    for step in reversed(program.steps):
        if step not in live:
            continue
        steps.append(step)
        if type(step.op) is Result:
            picked.setdefault(step.args[0], set()).add(step.op.index)
        elif type(step.op) is Invoke:
            narrowed[step] = _narrow(step, step.op, frozenset(picked[step]), done)
            step = narrowed[step]
        for arg in step.args:
            if type(arg) is Step:
                live.add(arg)
    steps.reverse()
    if narrowed:
        # Steps are shared with the program's other versions, so they are copied and not changed.
        for index, step in enumerate(steps):
            new = narrowed.get(step, step)
            steps[index] = narrowed[step] = new.with_args(substitute(new.args, narrowed))
        results = substitute(results, narrowed)
    used = {index for index, step in enumerate(program.inputs) if step in live}
    done[program, wanted] = _Pruned(Program(program.inputs, steps, list(results)), used)
    return done[program, wanted]


def _narrow(step: Step, op: Invoke, wanted: frozenset[int], done: _Done) -> Step:
    if op.name == "while_loop":
        pruned = _prune_loop(*op.programs, wanted=wanted, done=done)
    else:
        pruned = [_prune(program, wanted, done) for program in op.programs]
    used = set().union(*(each.used for each in pruned))
    if op.name == "cond":
        used = {0} | {index + 1 for index in used}
    elif op.name == "while_loop":
        used |= wanted  # a loop that never runs gives its first state
    narrow = Invoke(op.name, tuple([each.program for each in pruned]))
    return Step(narrow, _only(step.args, used), step.origin, step.checked, step.order)


def _prune_loop(test: Program, body: Program, *, wanted: frozenset[int], done: _Done) -> list[_Pruned]:
    state = set(range(len(body.results)))
    pruned_test = _prune(test, frozenset([0]), done)
    wanted |= pruned_test.used & state
    while True:
        pruned_body = _prune(body, wanted, done)
        carried = pruned_body.used & state
        if carried <= wanted:
            return [pruned_test, pruned_body]
        wanted |= carried


def _only(items: Any, indexes: set[int] | frozenset[int]) -> tuple[Any, ...]:
    return tuple([item if index in indexes else None for index, item in enumerate(items)])
