"""Runs a plan. No generator calls a kernel: it would turn a StopIteration into another error."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from types import FunctionType, MethodType
from typing import Any

from numpy import ndarray

import tracer

from ..graph.nodes import Data, Kernel, Placeholder, Result, is_lazy
from ..passes.program import Step
from .blocks import SMALLEST
from .callers import GENERAL, drop_caller_frames
from .failures import Trail, report
from .feed import data_value, fed_value
from .nan_check import check_result, held_before_writing
from .plan import ANY, FUSED, ONE, TWO, Plan


def execute(plan: Plan, inputs: list[Any], site: tracer.Origin | None = None, trail: Trail = ()) -> list[Any]:
    """Takes over the list `inputs`. `site` is the origin of the call that runs this plan."""
    values = inputs
    values += plan.slots
    instructions = iter(plan.instructions)
    step = None
    with tracer.running(None, "", within=site) as now:
        try:
            for now.origin, now.label, way, caller, function, a, b, out, freed, step in instructions:
                if not way:  # TWO, the commonest, with no global to load
                    values[out] = caller(function, values[a], values[b])
                elif way == ONE:
                    values[out] = caller(function, values[a])
                elif way == FUSED:
                    for slot in a:
                        if type(values[slot]) is ndarray and values[slot].size >= SMALLEST:
                            if function.run(values, now):
                                next(islice(instructions, b, b), None)
                            break
                elif way == ANY:
                    values[out] = _perform(step, caller, [values[i] for i in a], site, trail, plan.check)
                else:
                    values[out] = _CONTROL[step.op.name](
                        function,
                        _hand_over(values, a, b),
                        step.origin and step.origin.continuing(site),
                        trail,
                    )
                if freed:
                    for slot in freed:
                        values[slot] = None
        except BaseException as error:
            drop_caller_frames(error)
            if step is not None and way != FUSED:
                slots = a
                if way in (ONE, TWO):
                    slots = (a, b)[: len(step.args)]
                report(error, step, [values[slot] for slot in slots], site, trail)
            raise
    return [values[slot] for slot in plan.results]


def _perform(
    step: Step,
    caller: Callable[..., Any],
    args: list[Any],
    site: tracer.Origin | None,
    trail: Trail,
    check: bool,
) -> Any:
    op = step.op
    if type(op) is not Kernel:
        if type(op) is Data:
            return data_value(op, check and step.checked)
        if type(op) is Placeholder:
            return fed_value(op, args[0], check)
        assert type(op) is Result
        # Handed over, not shared, so that the list keeps no result alive.
        result, args[0][op.index] = args[0][op.index], None
        return result

    held = None
    split = len(args) - len(op.keywords)
    keywords = {}
    if op.keywords:
        keywords = dict(zip(op.keywords, args[split:], strict=True))
    if op.function is None:
        if isinstance(args[0], type):  # its unbound method would take `out` in a place that nobody checked
            raise TypeError(f"{op.name}() needs an array, not a class")
        result = caller(getattr(args[0], op.name), args[1:split], keywords)
    elif op.key is not None:
        result = caller(op.function, args[:split], keywords)
    else:
        if check and step.checked:
            held = held_before_writing(args)
        # Its own block tells a note left from before this op from one made by an op inside it.
        with tracer.running(step.origin, op.name, within=site):
            try:
                # Python code has frames of its own for its warnings to point at.
                if isinstance(op.function, FunctionType | MethodType):
                    caller = GENERAL
                result = caller(op.function, args[:split], keywords)
            except BaseException as error:
                report(error, step, args, site, trail)
                raise
    if check and step.checked:
        check_result(op, args, result, held)
    return result


def _hand_over(values: list[Any], slots: tuple[int, ...], last_used: list[int]) -> list[Any]:
    """A call's arguments. The caller lets go of those it is done with, so the callee can free them."""
    args = [values[slot] for slot in slots]
    for slot in last_used:
        values[slot] = None
    return args


def _truth(test: Any) -> bool:
    if is_lazy(test):
        raise TypeError("cond and while_loop need their test's value at once, so it cannot be a Dask array")
    return bool(test)


def _call(plans: list[Plan], args: list[Any], site: tracer.Origin | None, trail: Trail) -> list[Any]:
    return execute(plans[0], args, site, trail)


def _cond(plans: list[Plan], args: list[Any], site: tracer.Origin | None, trail: Trail) -> list[Any]:
    taken = _truth(args.pop(0))
    return execute(plans[not taken], args, site, (*trail, taken))


def _while_loop(plans: list[Plan], args: list[Any], site: tracer.Origin | None, trail: Trail) -> list[Any]:
    test, body = plans
    closure = args[len(body.results) :]
    iteration = 0
    while _truth(execute(test, args.copy(), site, (*trail, iteration))[0]):
        args[:] = execute(body, args, site, (*trail, iteration)) + closure
        iteration += 1
    return args[: len(body.results)]


_CONTROL = {"call": _call, "interface": _call, "cond": _cond, "while_loop": _while_loop}
