"""Polars. docs/polars.md says what is certain and what is not.

While a program builds, `lineage`, `sql` and `functions` note where. When a query fails, `failures`
finds its steps, and `blame` asks the traceback, then `trials`, and last `evidence` which one it was.
"""

from importlib.util import find_spec
from inspect import unwrap

import polars as pl
from polars.lazyframe.group_by import LazyGroupBy

from ... import Adapter, Probe
from . import failures, functions, lineage, sql

_FRAME = "polars.lazyframe.frame:LazyFrame"
_ENGINE = "polars.lazyframe.engine"
_LAZY = "polars.functions.lazy"

_PROBES = [
    Probe("polars.expr.expr:Expr._from_pyexpr", builds=True),
    Probe("polars.expr.whenthen:Then", builds=True),
    Probe("polars.expr.whenthen:ChainedThen", builds=True),
    Probe(f"{_FRAME}._from_pyldf", on_return=lineage.step_built),
    Probe(f"{_FRAME}.__init__", on_return=lineage.table_built),
    Probe(f"{_FRAME}._scan_python_function", on_return=lineage.python_source_built),
    Probe("polars.lazyframe.group_by:LazyGroupBy.__init__", on_return=lineage.groups_built),
    Probe("polars.sql.context:SQLContext.register", on_return=sql.table_registered),
    Probe("polars.sql.context:SQLContext.unregister", on_return=sql.tables_unregistered),
    Probe(f"{_LAZY}:_map_batches_wrapper.__init__", on_return=functions.function_wrapped),
    *(
        Probe(target, on_return=functions.function_given)
        for target in (
            *(f"{_LAZY}:{name}" for name in ("fold", "reduce", "cum_fold", "cum_reduce")),
            "polars.expr.expr:Expr.rolling_map",
            "polars.expr.name:ExprNameNameSpace.map",
            "polars.expr.name:ExprNameNameSpace.map_fields",
        )
    ),
    *(
        Probe(f"{_FRAME}.{name}", on_raise=failures.query_failed)
        for name in ("collect_schema", "collect_batches", "explain")
    ),
    *(
        probe
        for result in (
            "polars._utils.async_:_AioDataFrameResult",
            "polars._utils.async_:_GeventDataFrameResult",
        )
        for probe in (
            Probe(f"{result}.__init__", on_return=failures.query_started),
            Probe(f"{result}._callback", on_start=failures.result_arrived),
            Probe(f"{result}._callback_all", on_start=failures.result_arrived),
        )
    ),
    Probe("polars.lazyframe.in_process:InProcessQuery.__init__", on_return=failures.query_started),
    Probe("polars.lazyframe.in_process:InProcessQuery.fetch", on_raise=failures.fetch_failed),
    Probe("polars.lazyframe.in_process:InProcessQuery.fetch_blocking", on_raise=failures.fetch_failed),
]

# What follows differs between the supported versions.
if hasattr(LazyGroupBy, "having"):
    _PROBES += [Probe("polars.lazyframe.group_by:LazyGroupBy.having", on_return=lineage.groups_filtered)]
if hasattr(pl, "pipe_with_dtype"):
    _PROBES += [Probe("polars:pipe_with_dtype", on_return=functions.function_given)]
if find_spec(_ENGINE):
    _PROBES += [
        Probe(f"{_ENGINE}:_LocalEngine.collect", on_raise=failures.query_failed),
        Probe(f"{_ENGINE}:_LocalEngine.collect_all", on_raise=failures.query_failed),
        Probe(f"{_ENGINE}:_CollectBatches.__init__", on_return=failures.query_started),
        Probe(f"{_ENGINE}:_CollectBatches.__next__", on_raise=failures.fetch_failed),
    ]
else:
    _PROBES += [
        Probe(f"{_FRAME}.collect", on_raise=failures.query_failed),
        Probe(f"{_LAZY}:collect_all", on_raise=failures.query_failed),
    ]
if "CollectBatches" in unwrap(pl.LazyFrame.collect_batches).__code__.co_varnames:
    _BATCHES = f"{_FRAME}.collect_batches.<locals>.CollectBatches.<locals>"
    _PROBES += [
        Probe(f"{_BATCHES}.__init__", on_return=failures.query_started),
        Probe(f"{_BATCHES}.__next__", on_raise=failures.fetch_failed),
    ]

ADAPTER = Adapter("polars", _PROBES, packages="polars", oldest="1.34")
