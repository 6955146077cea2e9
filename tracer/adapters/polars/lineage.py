"""Records each step of a lazy query as it is built."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from inspect import unwrap
from io import BytesIO, StringIO
from os import sep
from pathlib import PurePath
from types import FrameType, FunctionType
from typing import Any

import polars as pl
from polars.lazyframe.group_by import LazyGroupBy

from ... import capture
from .._kit import as_in_code, is_outside, keep_with, kept_with
from . import operands, sql
from .functions import code_of, is_polars_own
from .steps import APPLYING, FILTER, SQL, TABLE, UNKNOWN, Step, step_of

_POLARS = as_in_code(pl.__path__[0]) + sep
_EAGER_FILES = frozenset((f"{_POLARS}dataframe{sep}frame.py", f"{_POLARS}dataframe{sep}group_by.py"))
_SQL_FILE = f"{_POLARS}sql{sep}context.py"
_SCANS = f"{_POLARS}io{sep}"
# The others, such as Delta, Iceberg and databases, may reach a server whatever their source looks like.
_FILE_SCAN = re.compile(r"_?scan_(csv|parquet|ipc|ndjson|lines)(_impl)?")
_DIALECT = (
    *("has_header", "separator", "comment_prefix", "quote_char", "eol_char", "encoding", "decimal_comma"),
    *("skip_rows", "skip_lines", "skip_rows_after_header", "null_values", "new_columns"),
    *("schema", "ignore_errors", "truncate_ragged_lines"),
)

# These wrap the program's function, in the variable named, before it becomes a source.
_SOURCE_FUNCTIONS = {"register_io_source": "io_source", "_defer": "function"}


def public_name(frame: FrameType) -> str | None:
    """The Polars function that the program called to reach `frame`. None under an eager DataFrame call."""
    return _outermost_name(frame.f_code.co_name, frame.f_back)


def _outermost_name(name: str, caller: FrameType | None) -> str | None:
    while caller is not None:
        code = caller.f_code
        if not code.co_filename.startswith(_POLARS):
            break
        if code.co_filename in _EAGER_FILES:
            return None
        if code.co_name != "wrapper":  # a decorator's
            name = code.co_name
        caller = caller.f_back
    return name


def is_not_eager() -> Callable[[object], bool]:
    """A quick test that spares most eager calls the handler. `public_name` turns the rest away."""
    methods = [unwrap(each) for each in vars(pl.DataFrame).values() if isinstance(each, FunctionType)]
    eager = {id(method.__code__): method.__code__ for method in methods if method.__name__ != "lazy"}
    return partial(is_outside, eager, _POLARS)


def step_built(frame: FrameType, built: Any) -> None:
    builder: Any = frame.f_back
    code = builder.f_code  # once, since each read of it is an audit event
    if code.co_name == "wrap_ldf":
        builder = builder.f_back
        code = builder.f_code
    kind = code.co_name
    name = _outermost_name(kind, builder.f_back)
    if not name:
        return
    if kind not in APPLYING or not code.co_filename.startswith(_POLARS):
        keep_with(built, _read_step(name, builder, built._ldf))
        return
    # Most steps only apply expressions to one input, and both are in variables of known names.
    variables = builder.f_locals
    expressions = _predicates_in(variables) if kind == FILTER else variables["pyexprs"]
    parents = (step_of(variables["self"]),)
    given = operands.given_to(builder)
    keep_with(built, Step(name, kind, capture(), built._ldf, parents, expressions, given))


def table_built(frame: FrameType, _: None) -> None:
    built = frame.f_locals["self"]
    keep_with(built, Step("LazyFrame", TABLE, capture(), built._ldf))


def python_source_built(frame: FrameType, built: Any) -> None:
    variables = frame.f_locals
    given = [code_of(variables[name]) for name in ("scan_fn", "schema") if callable(variables[name])]
    caller = frame.f_back
    while caller is not None and caller.f_code.co_filename.startswith(_POLARS):
        if caller.f_code.co_name in _SOURCE_FUNCTIONS:
            given.append(code_of(caller.f_locals[_SOURCE_FUNCTIONS[caller.f_code.co_name]]))
        caller = caller.f_back
    kind = "python_source_with_schema"
    if callable(variables["schema"]):
        kind = "python_source"
    keep_with(built, Step(public_name(frame) or kind, kind, capture(), built._ldf, functions=given))


def groups_built(frame: FrameType, _: None) -> None:
    builder: Any = frame.f_back
    name = public_name(builder)
    if name:
        groups = frame.f_locals["self"]
        keep_with(groups, _read_step(name, builder, groups.lgb))


def groups_filtered(frame: FrameType, groups: Any) -> None:
    """`having` changes its object in place."""
    before = kept_with(groups)
    if before is not None:
        step = Step("having", "having", capture(), groups.lgb, [before], frame.f_locals["pyexprs"])
        step.operands = operands.given_to(frame)
        keep_with(groups, step)


def _read_step(name: str, builder: FrameType, plan: Any) -> Step:
    if builder.f_code.co_name == "_finish_sink" and builder.f_back:  # Polars 1.44; its caller has the input
        builder = builder.f_back
    code = builder.f_code
    if not code.co_filename.startswith(_POLARS):
        return Step(name, UNKNOWN, capture(), plan)
    step = Step(name, code.co_name, capture(), plan, operands=operands.given_to(builder))
    if code.co_filename == _SQL_FILE:
        step.kind = SQL
        sql.read_statement(step, builder.f_locals)
    elif step.kind != TABLE:
        variables = builder.f_locals
        _read_variables(step, variables)
        if not step.parents and code.co_filename.startswith(_SCANS):
            source = variables.get("source", variables.get("sources"))
            step.paths = _paths_in(source)
            step.may_be_remote = not (
                _FILE_SCAN.fullmatch(step.kind) and all(map(_is_local, _items_of(source)))
            )
            step.renames_columns = any(variables.get(name) for name in ("new_columns", "with_column_names"))
            if "csv" in step.kind:
                step.dialect = {name: variables[name] for name in _DIALECT if name in variables}
        elif not step.parents:
            step.kind = UNKNOWN  # it was deserialised, or its inputs were not found
    return step


def _predicates_in(variables: Any) -> list[Any]:
    predicates = [predicate._pyexpr for predicate in variables["all_predicates"]]
    if variables["boolean_masks"]:
        predicates.append(variables["mask_expr"]._pyexpr)
    return predicates


def _read_variables(step: Step, variables: Any) -> None:
    """Any other step has its inputs, expressions and functions somewhere in its variables."""
    parents = []
    expressions = {}
    functions = []
    words = []
    for value in variables.values():
        for item in _items_of(value):
            if item is None or type(item) in (bool, int):
                continue
            if type(item) is str:
                words.append(item)
            elif isinstance(item, (pl.LazyFrame, LazyGroupBy)):
                parents.append(step_of(item))
            elif type(item).__name__ == "PyExpr":
                expressions[id(item)] = item
            elif isinstance(item, pl.Expr):
                expression = item._pyexpr
                expressions[id(expression)] = expression
            elif callable(item) and not isinstance(item, type) and not is_polars_own(item):
                functions.append(code_of(item))
    step.parents = list(dict.fromkeys(parents))
    step.expressions = list(expressions.values())
    step.functions = functions
    if parents:  # a scan's words may be credentials
        step.words = words


def _items_of(value: Any) -> Any:
    if type(value) in (list, tuple):
        return value
    if type(value) is dict:  # as `match_to_schema` keeps its defaults
        return [item for item in value.values() if type(item).__name__ == "PyExpr"]
    return (value,)


def _is_local(source: Any) -> bool:
    if isinstance(source, str | PurePath):
        return "://" not in str(source)
    return isinstance(source, bytes | BytesIO | StringIO)


def _paths_in(source: Any) -> list[str]:
    return [str(item) for item in _items_of(source) if isinstance(item, str | PurePath)]
