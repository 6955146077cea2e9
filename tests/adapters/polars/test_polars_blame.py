"""Which line each kind of failure is given."""

import functools
import pickle

import pytest

import tracer
from tests.support import blamed_line, caught, lines_of, note_of

pl = pytest.importorskip("polars", reason="Polars is not installed")
cs = pl.selectors
pytestmark = pytest.mark.usefixtures("traced")
ENGINES = pytest.mark.parametrize("engine", ["in-memory", "streaming"])


def table():
    return pl.LazyFrame(
        {"k": [1, 1, 2], "good": ["1", "2", "3"], "bad": ["1", "x", "3"], "gap": [1, None, 3]}
    )


def candidates(error):
    return [lines_of(origin)[-1] for origin in tracer.explain(error).origins]


def positive(value):
    raise ValueError("a secret")


def missing_column():
    lf = table().with_columns(a=pl.col("k") + 1).drop("k")
    lf = lf.with_columns(b=pl.col("k") + 1)  # culprit
    return lf.with_columns(c=pl.col("k") + 1)


def one_of_several_expressions():
    return table().select(
        pl.col("k") * 2,
        other=pl.col("absent") * 2,  # culprit
    )


def expression_in_a_list():
    wanted = [
        pl.col("k").sum(),
        pl.when(pl.col("absent") > 0).then(1),  # culprit
    ]
    return table().with_columns(wanted)


def expressions_from_a_generator():
    return table().select(pl.col(name) + 1 for name in ["k", "absent"])  # culprit


def one_predicate():
    return table().filter(
        pl.col("k") > 0,
        pl.col("absent") > 0,  # culprit
    )


def group_key():
    groups = table().group_by("absent")  # culprit
    return groups.agg(pl.len())


def aggregation():
    groups = table().group_by("k")
    return groups.agg(
        pl.col("gap").sum(),
        pl.col("absent").sum(),  # culprit
    )


def join_types():
    lf = table().join(table().select("k"), on="k")
    return lf.join(table(), left_on="k", right_on="good")  # culprit


def right_side_of_join():
    right = table().rename({"absent": "k"})  # culprit
    return table().join(right, on="k")


def uneven_concat():
    return pl.concat([table(), table().drop("k")]).head()  # culprit


def sql_statement():
    return table().sql("SELECT k FROM self").with_columns(pl.col("gap") + 1)  # culprit


def missing_file():
    lf = pl.scan_parquet("no such file.parquet")  # culprit
    return lf.select(pl.all().sum())


def after_a_typed_function():
    lf = table().with_columns(pl.col("k").map_batches(positive, return_dtype=pl.Int64))
    lf = lf.sort("absent")  # culprit
    return lf.with_columns(pl.col("k") + 1)


def join_validation():
    lf = table().join(table().unique("k"), on="k").with_columns(pl.col("good").cast(pl.Int8))
    return lf.join(table().select("k"), on="k", validate="m:1")  # culprit


def mapped_elements():
    lf = table().head(0).with_columns(pl.col("k").map_elements(positive, return_dtype=pl.Int64))
    other = table().with_columns(pl.col("k").map_elements(positive, return_dtype=pl.Int64))  # culprit
    return pl.concat([lf, other])


def mapped_frame():
    lf = table().map_batches(lambda frame: frame)
    return lf.map_batches(functools.partial(positive))  # culprit


def mapped_groups():
    groups = table().map_batches(lambda frame: frame).group_by("k")
    return groups.map_groups(positive, schema=None)  # culprit


def deferred_source():
    lf = pl.defer(lambda: positive(0), schema={"k": pl.Int64})  # culprit
    return lf.map_batches(lambda frame: frame)


def folded():
    return table().select(
        a=pl.fold(pl.lit(0), lambda left, right: left + right, ["k"]),
        b=pl.fold(pl.lit(0), lambda left, right: positive(left), ["k"]),  # culprit
    )


@ENGINES
@pytest.mark.parametrize(
    "build",
    [
        missing_column,
        one_of_several_expressions,
        expression_in_a_list,
        expressions_from_a_generator,
        one_predicate,
        group_key,
        aggregation,
        join_types,
        right_side_of_join,
        uneven_concat,
        sql_statement,
        missing_file,
        after_a_typed_function,
        join_validation,
        mapped_elements,
        mapped_frame,
        mapped_groups,
        deferred_source,
        folded,
    ],
)
def test_certain_by_default(build, engine):
    error = caught(build().collect, engine=engine)
    assert blamed_line(error).endswith("# culprit")
    assert "--rerun" not in note_of(error)


def selector_that_prints_like_an_innocent():
    lf = table().with_columns(pl.col("bad").alias("kept"), pl.col("good").alias("bad"))
    lf = lf.with_columns(fine=pl.col("bad").cast(pl.Int64)).with_columns(bad="kept")
    return lf.with_columns(cs.by_name("good", "bad").cast(pl.Int64))  # culprit


def branch_of_when():
    return table().select(
        a=pl.when(pl.col("k") > 0).then(pl.col("good").cast(pl.Int64)).otherwise(0),
        b=pl.when(pl.col("k") > 0).then(pl.col("bad").cast(pl.Int64)).otherwise(0),  # culprit
    )


def shared_subexpression():
    number = pl.col("good").cast(pl.Int64)
    return table().select(
        a=number + number,
        b=number + pl.col("bad").cast(pl.Int64),  # culprit
    )


def cast_in_sql():
    lf = table().with_columns(pl.col("good").cast(pl.Int64))
    lf = lf.sql("SELECT good, CAST(bad AS BIGINT) AS n FROM self")  # culprit
    return lf.with_columns(pl.col("good").cast(pl.Int8))


def cast_before_sql():
    lf = table().with_columns(pl.col("bad").cast(pl.Int64))  # culprit
    unused = table().with_columns(pl.col("bad").cast(pl.Int64))
    context = pl.SQLContext(bad=unused, rows=lf, k=table())
    return context.execute("SELECT CAST(rows.bad AS INT) FROM k JOIN rows USING (k)")


def cast_in_aggregation():
    groups = table().group_by("k")
    return groups.agg(
        pl.col("good").cast(pl.Int64).sum(),
        pl.col("bad").cast(pl.Int64).sum(),  # culprit
    )


def after_a_failure_that_is_optimised_away():
    lf = table().with_columns(unused=pl.col("bad").str.to_date("%Y-%m-%d"))
    lf = lf.with_columns(n=pl.col("bad").cast(pl.Int64))  # culprit
    return lf.select("n")


def changed_length():
    lf = table().with_columns(a=pl.col("k").drop_nulls())
    return lf.with_columns(b=pl.col("gap").drop_nulls())  # culprit


def after_an_untyped_function():
    lf = table().with_columns(pl.col("k").map_batches(lambda series: series))
    return lf.with_columns(pl.col("absent") + 1)  # culprit


def one_function_in_two_steps():
    def check(frame):
        return frame if frame.height == 3 else positive(frame)

    lf = table().map_batches(check, predicate_pushdown=False).filter(pl.col("k") > 1)
    return lf.map_batches(check)  # culprit


NEED_A_RERUN = pytest.mark.parametrize(
    "build",
    [
        selector_that_prints_like_an_innocent,
        branch_of_when,
        shared_subexpression,
        cast_in_sql,
        cast_before_sql,
        cast_in_aggregation,
        after_a_failure_that_is_optimised_away,
        changed_length,
        after_an_untyped_function,
        one_function_in_two_steps,
    ],
)


@ENGINES
@NEED_A_RERUN
def test_candidates_by_default(build, engine):
    error = caught(build().collect, engine=engine)
    assert any(line.endswith("# culprit") for line in candidates(error))
    assert not tracer.explain(error).certain
    assert "--rerun" in note_of(error)


@ENGINES
@NEED_A_RERUN
def test_certain_with_rerun(build, engine):
    with tracer.trace(rerun=True):
        error = caught(build().collect, engine=engine)
    assert blamed_line(error).endswith("# culprit")


def test_a_dropped_step_with_the_same_error_is_not_blamed_alone():
    with tracer.trace(rerun=True):
        lf = table().with_columns(unused=pl.col("bad").cast(pl.Int64))
        lf = lf.with_columns(n=pl.col("bad").cast(pl.Int64))  # culprit
        error = caught(lf.select("n").collect)
    assert candidates(error)[0].endswith("# culprit")


def test_the_step_that_applied_an_expression_takes_one_line():
    error = caught(one_of_several_expressions().collect)
    line = one_of_several_expressions.__code__.co_firstlineno + 1
    assert note_of(error).splitlines()[-1] == f"applied by: select, {__file__}:{line}"


def test_a_lone_expression_built_elsewhere_takes_one_line():
    expression = pl.col("absent") + 1
    error = caught(table().select(expression).collect)
    assert "select(expression)" in blamed_line(error)
    assert tracer.explain(error).details == {
        "its expression": "{}:{}".format(*tracer.origin_of(expression).location())
    }


def test_the_note_holds_no_values_and_no_message():
    name, value = "abs" + "ent", "hun" + "ter2"
    error = caught(table().select(pl.col(name) == value).collect)
    assert not any(word in note_of(error) for word in (name, value, "unable to find"))


def test_steps_that_were_not_seen_are_never_blamed_on_a_later_one():
    lf = pickle.loads(pickle.dumps(table().with_columns(pl.col("bad").cast(pl.Int64))))
    error = caught(lf.with_columns(pl.col("good").cast(pl.Int64)).collect)
    assert not tracer.explain(error).certain


def test_a_chain_longer_than_the_recursion_limit_is_searched():
    lf = table()
    for _ in range(1100):
        lf = lf.clone()
    lf = lf.select("absent")  # culprit
    assert blamed_line(caught(lf.collect)).endswith("# culprit")
