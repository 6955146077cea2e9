"""Polars. docs/polars.md says what is certain and what is not.

While a program builds, `lineage`, `operands`, `sql` and `functions` note where. When a query fails,
`failures` finds its steps, and `blame` stores them with `snapshots` of their files. Once the note is wanted,
it asks which step, or which of its `parts`, it was: first the traceback, then `trials` without data, then
`elimination` by the message, and last, if allowed, `reruns`. `history` finds the steps that dropped or made
the columns concerned, and `notes` words the answer.
"""

from ... import Adapter, Origin, Probe
from .._kit import kept_with
from .steps import Step

_FRAME = "polars.lazyframe.frame:LazyFrame"
_GROUPS = "polars.lazyframe.group_by:LazyGroupBy"

# Each probe declares the variables of its own frame. These are the other private names.
_RELIES_ON = [
    f"{_FRAME}._ldf",
    f"{_FRAME}._filter(self, all_predicates, boolean_masks, mask_expr)",
    f"{_FRAME}.select(self, pyexprs)",
    f"{_FRAME}.select_seq(self, pyexprs)",
    f"{_FRAME}.with_columns(self, pyexprs)",
    f"{_FRAME}.with_columns_seq(self, pyexprs)",
    f"{_FRAME}.join(self, other, validate)",
    f"{_FRAME}.rename(existing, new)",
    f"{_FRAME}.pipe_with_schema(function)",
    f"{_FRAME}.collect_async(self, engine, optimizations)",
    f"{_GROUPS}.lgb",
    f"{_GROUPS}.agg(self, pyexprs)",
    "polars.dataframe.frame:DataFrame.lazy()",
    "polars.dataframe.group_by:GroupBy.agg()",
    "polars.datatypes.classes:DataType._string_repr",
    "polars.expr.expr:Expr._pyexpr",
    "polars.io.csv.functions:scan_csv(source, new_columns, with_column_names)",
    "polars.functions.lazy:_map_batches_wrapper.__call__(self)",
    "polars.functions.lazy:collect_all_async(lazy_frames, engine, optimizations)",
    "polars.io.plugins:register_io_source(io_source)",
    "polars.io.plugins:_defer(function)",
    "polars.lazyframe.opt_flags:QueryOptFlags._pyoptflags",
    "polars.sql.context:SQLContext._ctxt",
    "polars._utils.async_:_AioDataFrameResult.result",
    "polars._utils.async_:_GeventDataFrameResult._result",
    "polars._utils.wrap:wrap_expr()",
    "polars._utils.wrap:wrap_ldf()",
    "polars._plr:PySQLContext.get_tables",
    "polars._plr:PyLazyGroupBy.agg",
    *(
        f"polars._plr:PyExpr.{name}"
        for name in ("to_str", "meta_eq", "meta_pop", "meta_root_names", "meta_output_name")
    ),
    *(
        f"polars._plr:PyLazyFrame.{name}"
        for name in (
            *("clone", "collect", "collect_schema", "describe_plan", "with_optimizations"),
            *("filter", "select", "with_columns"),
        )
    ),
]


def _find_origin(op: object) -> Origin | None:
    step = kept_with(op)
    if not isinstance(step, Step):
        return None
    return step.origin


def _probes() -> list[Probe]:
    from .probes import all_probes  # which imports Polars' internals, so only once its version fits

    return all_probes()


ADAPTER = Adapter(
    "polars", _probes, packages="polars", oldest="1.34", relies_on=_RELIES_ON, find_origin=_find_origin
)
