"""Runs a plan. No generator calls a kernel: it would turn a StopIteration into another error."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import Any

from numpy import ndarray

import tracer

from ._blocks import SMALLEST
from ._callers import drop_caller_frames
from ._failures import Trail, report
from ._graph import Kernel, Result
from ._nan_check import check_result
from ._plan import ANY, FUSED, ONE, TWO, Plan
from ._program import Step


def execute(plan: Plan, inputs: list[Any], site: tracer.Origin | None = None, trail: Trail = ()) -> list[Any]:
    """Takes over the list `inputs`. `site` is the origin of the call that runs this plan."""
    values = inputs
    values += plan.slots
    instructions = iter(plan.instructions)
    step = None
    with tracer.running(None, "", within=site) as now:
        try:
            for now.origin, now.label, way, call, function, a, b, out, freed, step in instructions:
                if way == TWO:
                    values[out] = call(function, values[a], values[b])
                elif way == ONE:
                    values[out] = call(function, values[a])
                elif way == ANY:
                    values[out] = _perform(
                        step, call, function, [values[i] for i in a], site, trail, plan.check
                    )
                else:
                    for slot in a:
                        if type(values[slot]) is ndarray and values[slot].size >= SMALLEST:
                            if function.run(values, now):
                                next(islice(instructions, b, b), None)
                            break
                if freed:
                    for slot in freed:
                        values[slot] = None
        except BaseException as error:
            drop_caller_frames(error)
            if step is not None and way != FUSED:
                slots = a if way == ANY else (a, b)[: len(step.args)]
                report(error, step, [values[slot] for slot in slots], site, trail)
            raise
    return [values[slot] for slot in plan.results]


def _perform(
    step: Step,
    call: Callable[..., Any],
    plans: list[Plan],
    args: list[Any],
    site: tracer.Origin | None,
    trail: Trail,
    check: bool,
) -> Any:
    op = step.op
    if type(op) is Result:
        # Handed over, not shared, so that the list keeps no result alive.
        result, args[0][op.index] = args[0][op.index], None
        return result
    if type(op) is not Kernel:
        return _CONTROL[op.name](plans, args, step.origin and step.origin.continuing(site), trail)

    split = len(args) - len(op.keywords)
    keywords = dict(zip(op.keywords, args[split:], strict=True)) if op.keywords else {}
    if op.function is None:
        result = call(getattr(args[0], op.name), args[1:split], keywords)
    elif op.key is not None:
        result = call(op.function, args[:split], keywords)
    else:
        # Its own block tells a note left from before this op from one made by an op inside it.
        with tracer.running(step.origin, op.name, within=site):
            try:
                result = op.function(*args[:split], **keywords)
            except BaseException as error:
                report(error, step, args, site, trail)
                raise
    if check and step.checked:
        check_result(op, args, result)
    return result


def _call(plans: list[Plan], args: list[Any], site: tracer.Origin | None, trail: Trail) -> list[Any]:
    return execute(plans[0], args, site, trail)


def _cond(plans: list[Plan], args: list[Any], site: tracer.Origin | None, trail: Trail) -> list[Any]:
    taken = bool(args[0])
    return execute(plans[not taken], args[1:], site, (*trail, taken))


def _while_loop(plans: list[Plan], args: list[Any], site: tracer.Origin | None, trail: Trail) -> list[Any]:
    test, body = plans
    state, closure = args[: len(body.results)], args[len(body.results) :]
    iteration = 0
    while execute(test, state + closure, site, (*trail, iteration))[0]:
        state = execute(body, state + closure, site, (*trail, iteration))
        iteration += 1
    return state


_CONTROL = {"call": _call, "interface": _call, "cond": _cond, "while_loop": _while_loop}
