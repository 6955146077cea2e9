"""A fed Python number adapts to the array that it meets, as in NumPy: float32 times 0.5 stays float32.

It is fed as a 0-d array, so it has a shape and methods, and `1 / 0` is an infinity. Operators on such
numbers alone give another one. Each becomes a Python number again where NumPy gets it.
"""

from __future__ import annotations

from collections.abc import Collection
from operator import methodcaller
from typing import Any, NamedTuple

from ..graph.nodes import Kernel, Placeholder, Result
from .program import Invoke, Program, Step, pure_kernel, rewrite, substitute

PYTHON_NUMBERS = (int, float, complex)

_ITEM = Kernel("item", methodcaller("item"), key="fed number")


class _Adapted(NamedTuple):
    program: Program
    numbers: frozenset[int]  # the indexes of the results that are such numbers


type _Done = dict[tuple[Program, frozenset[int]], _Adapted]


def adapt_fed_numbers(program: Program, names: Collection[str]) -> Program:
    """`names` are those that the feed has a Python number for."""
    inputs = set()
    for index, step in enumerate(program.inputs):
        if type(step.op) is Placeholder and step.op.dtype is None and step.op.name in names:
            inputs.add(index)
    return _adapt(program, frozenset(inputs), {}).program


def _adapt(program: Program, inputs: frozenset[int], done: _Done) -> _Adapted:
    if not inputs:
        return _Adapted(program, inputs)
    if (program, inputs) in done:
        return done[program, inputs]
    items = {program.inputs[index]: _item_of(program.inputs[index]) for index in sorted(inputs)}
    first = list(items.values())
    results_of: dict[Step, frozenset[int]] = {}

    def numbers_among(args: Any) -> frozenset[int]:
        return frozenset(index for index, arg in enumerate(args) if type(arg) is Step and arg in items)

    def rule(step: Step, original: Step, steps: list[Step]) -> Step:
        op, kernel, given = step.op, pure_kernel(step), numbers_among(step.args)
        is_number = type(op) is Result and op.index in results_of.get(step.args[0], ())
        if given and type(op) is Invoke:
            step = step.with_args(step.args)
            step.op, results_of[step] = _adapt_bodies(op, given, done)
        elif given and kernel is not None and _is_operator_on_numbers(kernel, step.args, given):
            is_number = True
        elif given and kernel is not None and (kernel.ufunc or str(kernel.key).startswith("numpy.")):
            step = step.with_args(substitute(step.args, items))
        elif given and kernel is not None and str(kernel.key).startswith("method."):
            owner, *others = step.args  # a Python number would lack the method
            step = step.with_args((owner, *substitute(others, items)))
        steps.append(step)
        if is_number:
            items[step] = _item_of(step)
            steps.append(items[step])
        return step

    adapted = rewrite(program, rule)
    adapted.steps[:0] = first
    done[program, inputs] = _Adapted(adapted, numbers_among(adapted.results))
    return done[program, inputs]


def _item_of(number: Step) -> Step:
    return Step(_ITEM, (number,), number.origin, False, number.order)


def _is_operator_on_numbers(kernel: Kernel, args: tuple[Any, ...], given: frozenset[int]) -> bool:
    if kernel.ufunc is None or not str(kernel.key).startswith(("operator.", "update.")):
        return False
    return all(index in given or type(arg) in PYTHON_NUMBERS for index, arg in enumerate(args))


def _adapt_bodies(op: Invoke, given: frozenset[int], done: _Done) -> tuple[Invoke, frozenset[int]]:
    """Also gives the results that are numbers in every body."""
    if op.name == "cond":
        given = frozenset(index - 1 for index in given if index)
    bodies = [_adapt(program, given, done) for program in op.programs]
    numbers = frozenset.intersection(*(body.numbers for body in bodies))
    if op.name == "while_loop":
        state = frozenset(range(len(op.programs[1].results)))
        lost = (given & state) - bodies[1].numbers  # an iteration may make an array of them
        if lost:
            return _adapt_bodies(op, given - lost, done)
        numbers = given & state
    return Invoke(op.name, tuple([body.program for body in bodies])), numbers
