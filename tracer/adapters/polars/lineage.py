"""Records each step of a lazy query as it is built. These handlers are the adapter's whole running cost."""

from __future__ import annotations

import os
from types import FrameType
from typing import Any

import polars as pl
from polars._plr import PyExpr
from polars._utils.wrap import wrap_ldf
from polars.lazyframe.group_by import LazyGroupBy

from ... import Origin, capture, origin_of
from . import sql
from .functions import code_of
from .steps import TABLE, UNKNOWN, Step, step_of, steps

_WRAP = wrap_ldf.__code__
_POLARS = os.path.dirname(os.path.dirname(_WRAP.co_filename)) + os.sep
_EAGER_FILES = frozenset(os.path.join(_POLARS, "dataframe", name) for name in ("frame.py", "group_by.py"))
_SQL_FILE = os.path.join(_POLARS, "sql", "context.py")

# For steps that apply each expression separately: the variables with the positional and keyword arguments.
_ARGUMENTS = {
    **dict.fromkeys(("select", "select_seq", "with_columns", "with_columns_seq"), ("exprs", "named_exprs")),
    "agg": ("aggs", "named_aggs"),
    "_filter": ("predicates", "constraints"),
}
# These wrap the program's function, in the variable named, before it becomes a source.
_SOURCE_FUNCTIONS = {"register_io_source": "io_source", "_defer": "function"}


def public_name(frame: FrameType) -> str | None:
    """The Polars function that the program called to reach `frame`. None under an eager DataFrame call."""
    name, caller = frame.f_code.co_name, frame.f_back
    while caller is not None:
        code = caller.f_code
        if code.co_filename in _EAGER_FILES:
            return None
        if not code.co_filename.startswith(_POLARS):
            break
        if code.co_name != "wrapper":  # a decorator's
            name = code.co_name
        caller = caller.f_back
    return name


def step_built(frame: FrameType, built: Any) -> None:
    builder: Any = frame.f_back
    if builder.f_code is _WRAP:
        builder = builder.f_back
    caller = builder.f_back
    # Most eager calls leave here, before the cost of one more call.
    if (
        caller is not None
        and caller.f_code.co_filename not in _EAGER_FILES
        and (name := public_name(builder))
    ):
        steps[built] = _read_step(name, builder, built._ldf)


def table_built(frame: FrameType, _: None) -> None:
    built = frame.f_locals["self"]
    steps[built] = Step("LazyFrame", TABLE, capture(), built._ldf)


def python_source_built(frame: FrameType, built: Any) -> None:
    variables = frame.f_locals
    given = [code_of(variables[name]) for name in ("scan_fn", "schema") if callable(variables[name])]
    caller = frame.f_back
    while caller is not None and caller.f_code.co_filename.startswith(_POLARS):
        if name := _SOURCE_FUNCTIONS.get(caller.f_code.co_name):
            given.append(code_of(caller.f_locals[name]))
        caller = caller.f_back
    kind = "python_source" if callable(variables["schema"]) else "python_source_with_schema"
    steps[built] = Step(public_name(frame) or kind, kind, capture(), built._ldf, functions=given)


def groups_built(frame: FrameType, _: None) -> None:
    builder = frame.f_back
    if builder is not None and (name := public_name(builder)):
        groups = frame.f_locals["self"]
        steps[groups] = _read_step(name, builder, groups.lgb)


def groups_filtered(frame: FrameType, groups: Any) -> None:
    """`having` changes its object in place."""
    if before := steps.get(groups):
        steps[groups] = Step("having", "having", capture(), groups.lgb, (before,), frame.f_locals["pyexprs"])


def _read_step(name: str, builder: FrameType, plan: Any) -> Step:
    if builder.f_code.co_name == "_finish_sink" and builder.f_back:  # Polars 1.44; its caller has the input
        builder = builder.f_back
    code = builder.f_code
    kind = code.co_name
    step = Step(name, kind, capture(), plan)
    if not code.co_filename.startswith(_POLARS) or kind == "deserialize":
        step.kind = UNKNOWN
    elif kind in _ARGUMENTS:
        _read_expressions(step, builder.f_locals)
    elif code.co_filename == _SQL_FILE:
        step.kind, step.parents = "sql", sql.inputs(builder.f_locals)
    elif kind != TABLE:
        _read_variables(step, builder.f_locals)
    return step


def _read_expressions(step: Step, variables: Any) -> None:
    step.parents = (step_of(variables["self"]),)
    if step.kind == "_filter":
        step.expressions = [predicate._pyexpr for predicate in variables["all_predicates"]]
    else:
        step.expressions = variables["pyexprs"]
    positional, keywords = _ARGUMENTS[step.kind]
    given = variables[positional]
    if len(given) == 1 and type(given[0]) in (list, tuple):
        given = given[0]
    origins: list[Origin | None] = [*map(origin_of, given), *map(origin_of, variables[keywords].values())]
    # The expressions of a generator are gone, and their origins with them.
    count = len(step.expressions)
    step.expression_origins = origins if len(origins) == count else [None] * count


def _read_variables(step: Step, variables: Any) -> None:
    """Any other step has its inputs, expressions and functions somewhere in its variables."""
    parents, expressions, functions = [], [], []
    for value in variables.values():
        for item in value if type(value) in (list, tuple) else (value,):
            if item is None or type(item) in (str, bool, int):
                continue
            if isinstance(item, (pl.LazyFrame, LazyGroupBy)):
                parents.append(step_of(item))
            elif isinstance(item, PyExpr):
                expressions.append(item)
            elif isinstance(item, pl.Expr):
                expressions.append(item._pyexpr)
            elif callable(item) and not isinstance(item, type) and not _is_part_of_polars(item):
                functions.append(code_of(item))
    step.parents, step.expressions, step.functions = parents, expressions, functions
    step.validates = step.kind == "join" and variables["validate"] != "m:m"


def _is_part_of_polars(function: Any) -> bool:
    """Such as the default credential provider, or a method of the plan."""
    owner = getattr(function, "__self__", function)
    return type(owner).__module__.startswith("polars.") or type(owner).__name__ == "PyLazyFrame"
