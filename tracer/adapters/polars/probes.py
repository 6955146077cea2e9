"""The functions of Polars that are watched. An optional probe fits only some of the supported versions."""

from __future__ import annotations

from types import GeneratorType

from ... import Probe
from . import conversions, failures, functions, lengths, lineage, operands, sql

_FRAME = "polars.lazyframe.frame:LazyFrame"
_GROUPS = "polars.lazyframe.group_by:LazyGroupBy"
_CONTEXT = "polars.sql.context:SQLContext"
_ENGINE = "polars.lazyframe.engine"
_LAZY = "polars.functions.lazy"
_TEXT = "polars.expr.string:ExprStringNameSpace"
_WHEN = "polars.expr.whenthen"
_CLAUSES = {
    "polars.functions.whenthen:when": "condition",
    f"{_WHEN}:When.then": "statement_pyexpr",
    f"{_WHEN}:Then.when": "condition_pyexpr",
    f"{_WHEN}:Then.otherwise": "statement_pyexpr",
    f"{_WHEN}:ChainedWhen.then": "statement_pyexpr",
    f"{_WHEN}:ChainedThen.when": "condition_pyexpr",
    f"{_WHEN}:ChainedThen.otherwise": "statement_pyexpr",
}


def all_probes() -> list[Probe]:
    return [*_expressions(), *_steps(), *_functions(), *_queries(), *_queries_in_the_background()]


def _expressions() -> list[Probe]:
    combining = list(operands.combining_functions())
    overwriting = [target for target in combining if target.startswith("polars.functions:")]
    overwriting += [f"{_FRAME}.{name}" for name in ("sort", "top_k", "bottom_k", "join_asof")]
    started, ended = operands.call_started, operands.call_ended
    return [
        Probe("polars.expr.expr:Expr._from_pyexpr", builds=True),
        Probe("polars.expr.whenthen:Then", builds=True),
        Probe("polars.expr.whenthen:ChainedThen", builds=True),
        *(Probe(target, on_return=operands.expression_built) for target in combining),
        *(Probe(target, on_start=started, on_return=ended, on_raise=ended) for target in overwriting),
        *(
            Probe(
                f"{kind.__module__}:{kind.__name__}.__init__",
                on_return=operands.namespace_built,
                reads="self, expr",
            )
            for kind in operands.NAMESPACES
        ),
        *(Probe(target, on_return=operands.clause_built, reads=reads) for target, reads in _CLAUSES.items()),
        Probe(
            "polars._utils.parse.expr:_parse_inputs_as_iterable",
            on_return=operands.inputs_listed,
            when=("inputs", GeneratorType.__instancecheck__),
        ),
        Probe("polars.expr.expr:Expr.over", on_return=lengths.option_given, reads="mapping_strategy"),
        Probe("polars.expr.expr:Expr.diff", on_return=lengths.option_given, reads="null_behavior"),
        *(
            Probe(f"{_TEXT}.{name}", on_return=conversions.parser_built, reads="strict")
            for name in ("to_date", "to_datetime", "to_time", "to_integer")
        ),
    ]


def _steps() -> list[Probe]:
    return [
        Probe(f"{_FRAME}._from_pyldf", on_return=lineage.step_built, when=("ldf", lineage.is_not_eager())),
        Probe(f"{_FRAME}.__init__", on_return=lineage.table_built, reads="self"),
        Probe(
            f"{_FRAME}._scan_python_function", on_return=lineage.python_source_built, reads="scan_fn, schema"
        ),
        Probe(f"{_GROUPS}.__init__", on_return=lineage.groups_built, reads="self"),
        Probe(f"{_GROUPS}.having", on_return=lineage.groups_filtered, reads="pyexprs", optional=True),
        Probe(f"{_CONTEXT}.register", on_return=sql.table_registered, reads="name, frame"),
        Probe(f"{_CONTEXT}.unregister", on_return=sql.tables_unregistered),
    ]


def _functions() -> list[Probe]:
    unwrapped = [
        *(f"{_LAZY}:{name}" for name in ("fold", "reduce", "cum_fold", "cum_reduce")),
        "polars.expr.expr:Expr.rolling_map",
        "polars.expr.name:ExprNameNameSpace.map",
        "polars.expr.name:ExprNameNameSpace.map_fields",
    ]
    return [
        Probe(f"{_LAZY}:_map_batches_wrapper.__init__", on_return=functions.function_wrapped, reads="self"),
        *(Probe(target, on_return=functions.function_given, reads="function") for target in unwrapped),
        Probe(
            f"{_LAZY}:map_batches",
            on_return=functions.function_given,
            reads="function, return_dtype, is_elementwise",
        ),
        Probe(
            "polars.expr.array:ExprArrayNameSpace.to_struct",
            on_return=functions.function_given,
            reads="fields",
        ),
        Probe(f"{_LAZY}:map_groups", on_return=functions.function_given, reads="function, return_dtype"),
        Probe("polars:dtype_of", on_start=functions.type_asked_for, reads="col_or_expr"),
        Probe("polars:pipe_with_dtype", on_return=functions.function_given, reads="function", optional=True),
    ]


def _queries() -> list[Probe]:
    failed = failures.query_failed
    return [
        Probe(f"{_FRAME}.collect", on_raise=failed, reads="self, engine, optimizations"),
        Probe(f"{_FRAME}.collect_batches", on_raise=failed, reads="self, engine, optimizations"),
        Probe(f"{_FRAME}.collect_schema", on_raise=failed, reads="self"),
        Probe(f"{_FRAME}.explain", on_raise=failed, reads="self"),
        Probe(f"{_FRAME}.show_graph", on_raise=failed, reads="self"),
        Probe(f"{_FRAME}.profile", on_raise=failed, reads="self, engine, optimizations", optional=True),
        Probe(f"{_CONTEXT}.execute", on_raise=failures.statement_failed, reads="self, query"),
        Probe(f"{_LAZY}:explain_all", on_raise=failed, reads="lazy_frames"),
        Probe(f"{_LAZY}:collect_all", on_raise=failed, reads="lazy_frames, engine, optimizations"),
        Probe(f"{_ENGINE}:_LocalEngine.collect", on_raise=failed, reads="lf, optimizations", optional=True),
        Probe(
            f"{_ENGINE}:_LocalEngine.collect_all", on_raise=failed, reads="lfs, optimizations", optional=True
        ),
    ]


def _queries_in_the_background() -> list[Probe]:
    started, arrived, failed = failures.query_started, failures.result_arrived, failures.fetch_failed
    handle = "polars.lazyframe.in_process:InProcessQuery"
    probes = [
        Probe(f"{handle}.__init__", on_return=started, reads="self"),
        Probe(f"{handle}.fetch", on_raise=failed, reads="self"),
        Probe(f"{handle}.fetch_blocking", on_raise=failed, reads="self"),
    ]
    for name in ("_AioDataFrameResult", "_GeventDataFrameResult"):
        result = f"polars._utils.async_:{name}"
        probes += [
            Probe(f"{result}.__init__", on_return=started, reads="self"),
            Probe(f"{result}._callback", on_start=arrived, reads="self, obj"),
            Probe(f"{result}._callback_all", on_start=arrived, reads="self, obj"),
        ]
    for batches in (
        f"{_ENGINE}:_CollectBatches",
        f"{_FRAME}.collect_batches.<locals>.CollectBatches.<locals>",
    ):
        probes += [
            Probe(f"{batches}.__init__", on_return=started, reads="self", optional=True),
            Probe(f"{batches}.__next__", on_raise=failed, reads="self", optional=True),
        ]
    return probes
