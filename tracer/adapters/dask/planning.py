"""Failures before any task runs: in the DataFrame optimiser, and while an expression makes its tasks."""

from __future__ import annotations

from types import FrameType
from typing import Any

from ... import capture, explain
from .._kit import frames_of
from .blame import label_of, naming, report
from .expressions import EXPANSIONS, RULES, op_of, parent_in
from .history import history_of
from .lineages import lineages_around
from .shipped import find_file
from .stack import is_instance, module_of


def planning_failed(frame: FrameType, error: BaseException) -> None:
    if explain(error) is not None or isinstance(error, RecursionError):
        return
    frames = frames_of(error)
    if any(map(_runs_a_job, frames)):
        return  # the optimiser was computing something, and any op before this one may have failed
    steps = [place for place, each in enumerate(frames) if _plans_an_expression(each)]
    if not steps:
        return
    step, *inner = frames[steps[-1] :]
    computed = lineages_around(frame)
    ops = [op_of(expression, computed) for expression in _at_work_in(step, inner)]
    here = capture().format()
    if all(origin is None or origin.format() == here for op in ops for origin in op.candidates()):
        return  # the ordinary traceback shows all that is known
    is_certain = not any(op.is_join for op in ops)
    details = naming(find_file(inner))
    report(error, ops, label_of(ops[0]), details, certain=is_certain, history=history_of(ops, error))


def _runs_a_job(frame: FrameType) -> bool:
    return module_of(frame) in ("dask.base", "dask.local", "distributed.client")


def _plans_an_expression(frame: FrameType) -> bool:
    name = frame.f_code.co_name
    return (name in RULES or name in EXPANSIONS) and is_instance(frame.f_locals.get("self"), "SingletonExpr")


def _at_work_in(step: FrameType, inner: list[FrameType]) -> list[Any]:
    """A rule that looks up works on two expressions, until it calls a method of its own without the other."""
    own, parents = step.f_locals["self"], parent_in(step)
    if inner and inner[0].f_locals.get("self") is own:
        given = list(inner[0].f_locals.values())
        parents = [parent for parent in parents if any(value is parent for value in given)]
    return [own, *parents]
