"""Which line each kind of failure is given."""

import functools
import gzip
import pickle
import re

import pytest

import tracer
from tests.support import blamed_line, caught, lines_of, note_of

pl = pytest.importorskip("polars", reason="Polars is not installed")
cs = pl.selectors
ENGINES = pytest.mark.parametrize("engine", ["in-memory", "streaming"])


@pytest.fixture(autouse=True, scope="module")
def one_trace():
    with tracer.trace():
        yield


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
    assert "rerun=True" not in note_of(error)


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


def middle_of_a_chain():
    return table().select(
        pl.col("bad")
        .str.strip_chars()
        .cast(pl.Int32)  # culprit
        .fill_null(0)
        .alias("n")
    )


def one_comparison():
    return table().filter(
        (pl.col("k") > 0)
        & (pl.col("good") == 1)  # culprit
        & (pl.col("gap") < 9)
    )


def text_taken_for_a_column():
    return table().select(
        pl.when(pl.col("k") > 1)
        .then(pl.lit("high"))
        .when(pl.col("k") > 0)
        .then("low")  # culprit
        .otherwise(pl.lit("none"))
    )


def inside_a_list():
    return table().select(
        pl.concat_list("k").list.eval(
            pl.element().str.len_chars()  # culprit
            + 1
        )
    )


def helper_in_a_generator():
    def number(name):
        return pl.col(name).cast(pl.Int64)  # culprit

    return table().select(number(name).abs() for name in ["good", "bad"])


def generator_over_expressions():
    wanted = {"a": pl.col("good").cast(pl.Int64)}
    wanted["b"] = pl.col("bad").cast(pl.Int64)  # culprit
    return table().select(each for each in wanted.values())


def argument_that_polars_overwrites():
    return table().sort(
        pl.coalesce(
            pl.col("bad").cast(pl.Int64),  # culprit
            pl.col("good").cast(pl.Int64),
        )
    )


def bad_pattern():
    lf = table().filter(pl.col("good").str.contains("[123]"))
    return lf.filter(pl.col("good").str.contains("(1|2"))  # culprit


def predicate_moved_before_a_rename():
    lf = table().with_columns(pl.col("good").cast(pl.Int64)).rename({"bad": "worse"})
    return lf.filter(pl.col("worse").cast(pl.Int64) > 0)  # culprit


def after_a_method_of_str():
    lf = table().rename(str.upper).with_columns(pl.col("GOOD").str.len_chars())
    return lf.with_columns(pl.col("K").dt.year())  # culprit


def unsorted_key():
    lf = table().with_columns(pl.col("k") * 2).sort("k").filter(pl.col("k") > 0)
    return lf.join_asof(pl.LazyFrame({"k": [3, 1, 2]}), on="k")  # culprit


def shorter_than_the_frame():
    lf = table().with_columns(row=pl.int_range(pl.len()), mean=pl.col("gap").drop_nulls().mean())
    return lf.with_columns(extra=pl.Series([1, 2]))  # culprit


def cast_before_an_aggregation():
    lf = table().with_columns(pl.col("bad").cast(pl.Int32))  # culprit
    return lf.group_by("k").agg(pl.col("bad").sum())


@ENGINES
@pytest.mark.parametrize("rerun", [False, True])
@pytest.mark.parametrize(
    "build",
    [
        branch_of_when,
        shared_subexpression,
        cast_in_sql,
        cast_in_aggregation,
        after_a_failure_that_is_optimised_away,
        after_an_untyped_function,
        middle_of_a_chain,
        one_comparison,
        text_taken_for_a_column,
        inside_a_list,
        helper_in_a_generator,
        generator_over_expressions,
        argument_that_polars_overwrites,
        bad_pattern,
        predicate_moved_before_a_rename,
        after_a_method_of_str,
        unsorted_key,
        shorter_than_the_frame,
        cast_before_an_aggregation,
    ],
)
def test_certain_from_the_message(build, engine, rerun):
    if (build, engine) == (shorter_than_the_frame, "streaming") and pl.__version__.startswith("1.34."):
        pytest.skip("this Polars does not notice the fault")
    with tracer.trace(rerun=rerun):
        error = caught(build().collect, engine=engine)
    assert blamed_line(error).endswith("# culprit")


NEED_A_RERUN = pytest.mark.parametrize(
    "build",
    [selector_that_prints_like_an_innocent, cast_before_sql, changed_length, one_function_in_two_steps],
)


@ENGINES
@NEED_A_RERUN
def test_candidates_by_default(build, engine):
    error = caught(build().collect, engine=engine)
    assert any(line.endswith("# culprit") for line in candidates(error))
    assert not tracer.explain(error).certain
    assert "rerun=True" in note_of(error)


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
    assert any(line.endswith("# culprit") for line in candidates(error))


def test_the_step_that_applied_an_expression_takes_one_line():
    error = caught(one_of_several_expressions().collect)
    line = one_of_several_expressions.__code__.co_firstlineno + 1
    assert f"applied by: select, {__file__}:{line}" in note_of(error).splitlines()


def test_nor_that_if_the_traceback_has_the_line():
    def absent():
        return pl.col("absent")

    for lf in (table().select(pl.col("absent")), table().select(absent())):
        assert "applied by" not in note_of(caught(lf.collect))


def test_an_expression_built_elsewhere_also_shows_who_applied_it():
    expression = pl.col("absent") + 1  # culprit

    def apply(lf):
        return lf.select(expression)

    error = caught(apply(table()).collect)
    assert blamed_line(error).endswith("# culprit")
    assert "caught(apply(table()).collect)" in note_of(error).partition("It was applied here:")[2]


def test_a_branch_that_does_not_fit_is_not_blamed_on_otherwise():
    expression = (
        pl.when(pl.col("k") > 1)
        .then(1)
        .when(pl.col("good"))  # culprit
        .then(2)
        .when(pl.col("k") > 0)
        .then(3)
        .otherwise(4)
    )
    lines = candidates(caught(table().select(expression).collect))
    assert any(line.endswith("# culprit") for line in lines)
    assert not any("otherwise" in line for line in lines)


def test_each_candidate_names_its_own_step():
    lf = table().with_columns(a=pl.col("bad").cast(pl.Int64)).cast({"bad": pl.Int64})
    note = note_of(caught(lf.collect))
    assert "an expression in with_columns, may" in note
    assert "cast, may" in note
    assert note.count("rerun=True") == 1


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT * FROM /* it's */ rows",
        "SELECT '--' AS dashes, bad FROM -- the table\n rows",
        "SELECT bad FROM (SELECT 1 AS one) AS a CROSS JOIN (rows)",
        "SELECT bad AS \"it's\" FROM rows WHERE good <> ''",
    ],
)
def test_unusual_sql_hides_no_table(statement):
    lf = table().with_columns(pl.col("bad").cast(pl.Int64))  # culprit
    error = caught(pl.SQLContext(rows=lf).execute(statement).collect)
    assert any(line.endswith("# culprit") for line in candidates(error))


@pytest.mark.parametrize("source", ["b é.parquet", "*.parquet", ""])
@pytest.mark.parametrize("fault", ["corrupt", "other type"])
def test_the_file_is_named_by_its_base_name(tmp_path, source, fault):
    folder = tmp_path / "private"
    folder.mkdir()
    for name in ("a", "c"):
        pl.DataFrame({"n": [1]}).write_parquet(folder / f"{name}.parquet")
    pl.DataFrame({"n": ["1"]}).write_parquet(folder / "b é.parquet")
    if fault == "corrupt":
        (folder / "b é.parquet").write_text("this is no Parquet file")
    lf = pl.scan_parquet(folder / source, schema={"n": pl.Int64})  # culprit
    error = caught(pl.concat([pl.scan_parquet(folder / "a.parquet"), lf]).collect)
    assert blamed_line(error).endswith("# culprit")
    assert tracer.explain(error).details == {"file": "b é.parquet"}
    assert "private" not in note_of(error)


def write_readings(folder, bad, pack=bytes):
    for name in ("rain", "wind", "heat"):
        last = b"12.5" if name == bad else b"12"
        (folder / f"{name}.csv").write_bytes(pack(b"value\n" + b"1\n" * 200 + last + b"\n"))


def test_of_many_csv_files_the_one_that_holds_the_bad_text_is_named(tmp_path):
    write_readings(tmp_path, bad="wind")
    error = caught(pl.scan_csv(tmp_path / "*.csv").collect)
    assert tracer.explain(error).details["file"] == "wind.csv"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_scan_whose_plain_file_lacks_the_bad_text_is_ruled_out(tmp_path, pack):
    write_readings(tmp_path, bad="wind", pack=pack)
    rain = pl.scan_csv(tmp_path / "rain.csv")
    wind = pl.scan_csv(tmp_path / "wind.csv")
    error = caught(pl.concat([rain, wind]).collect)
    names = sorted(line.split()[0] for line in candidates(error))
    assert names == (["wind"] if pack is bytes else ["rain", "wind"])


def test_a_name_with_brackets_is_not_ruled_out_by_the_file_that_it_would_match(tmp_path):
    write_readings(tmp_path, bad="wind")
    (tmp_path / "wind.csv").rename(tmp_path / "rai[n].csv")
    wind = pl.scan_csv(tmp_path / "rai[n].csv", glob=False)
    (tmp_path / "heat.csv").write_text("value,remark\n1,12.5\n")
    heat = pl.scan_csv(tmp_path / "heat.csv")
    error = caught(wind.join(heat, on="value").collect)
    assert any(line.startswith("wind") for line in candidates(error))


def test_an_expression_too_deep_to_follow_gives_its_step():
    expression = pl.col("absent")
    for _ in range(260):
        expression = expression + 1
    lf = table().select(expression)  # culprit
    assert blamed_line(caught(lf.collect)).endswith("# culprit")


def test_a_column_that_polars_folds_into_a_selector_stays_a_candidate():
    column = pl.col("absent")  # culprit
    error = caught(table().select(column.exclude("k")).collect)
    assert any(line.endswith("# culprit") for line in candidates(error))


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


def test_more_than_five_candidates_are_all_named():
    steps = ["lf = lf.with_columns(a=pl.col('clean').list.get(pl.len() - 1))"] * 6
    steps.append("lf = lf.with_columns(pl.col('^clean$').list.get(pl.len()))")
    names = {"pl": pl, "lf": pl.LazyFrame({"clean": [[1]]})}
    exec(compile("\n".join(steps), "<steps>", "exec"), names)
    error = caught(names["lf"].collect)
    assert not tracer.explain(error).certain
    assert set(re.findall(r"<steps>\D+(\d+)", note_of(error))) == set("1234567")


@pytest.mark.parametrize("method", ["filter", "remove"])
def test_a_filter_is_not_listed_beside_its_own_predicate(method):
    lf = getattr(table(), method)(
        pl.col("k") > 0,
        pl.col("bad").str.to_integer() > 0,  # culprit
    )
    assert blamed_line(caught(lf.collect)).endswith("# culprit")
    lf = getattr(table(), method)(
        pl.col("k") > 0,
        pl.col("bad") > 0,  # culprit
    )
    assert blamed_line(caught(lf.collect)).endswith("# culprit")


def test_the_part_of_a_sort_key_that_only_a_sort_refuses():
    key = pl.datetime_range(pl.concat_list("k").min(), pl.col("k").cast(pl.Date).max())  # culprit
    lf = table().sort(key.implode().is_null() & (pl.col("k") > 0))
    assert candidates(caught(lf.head().collect))[0].endswith("# culprit")


def test_the_cast_of_a_cleaned_copy_does_not_take_the_blame():
    lf = table().with_columns(clean=pl.col("bad").str.replace("x", "0").cast(pl.Int64))
    lf = lf.with_columns(raw=pl.col("bad").cast(pl.Int64))  # culprit
    error = caught(lf.collect)
    assert any(line.endswith("# culprit") for line in candidates(error))


@pytest.mark.parametrize(
    "parse",
    [
        lambda text, strict: text.to_integer(strict=strict),
        lambda text, strict: text.to_date("%Y-%m-%d", strict=strict),
        lambda text, strict: text.strptime(pl.Datetime, "%Y-%m-%d", strict=strict),
    ],
)
def test_a_lenient_parse_is_ruled_out(parse):
    lf = table().with_columns(lenient=parse(pl.col("bad").str, False))
    lf = lf.with_columns(strict=parse(pl.col("bad").str, True))  # culprit
    assert lines_of(tracer.explain(caught(lf.collect)).origin)[-2].endswith("# culprit")


@pytest.mark.parametrize("rerun", [False, True])
@pytest.mark.parametrize(
    "parse",
    [
        lambda text: text.cast(pl.Int64),  # culprit
        lambda text: text.replace_strict({"1": 1}),  # culprit
        lambda text: text.map_elements(positive, pl.Int64),  # culprit
    ],
)
def test_a_filter_that_fails_inside_a_scan(tmp_path, parse, rerun):
    table().sink_parquet(tmp_path / "rows.parquet")
    with tracer.trace(rerun=rerun):
        lf = pl.scan_parquet(tmp_path / "rows.parquet").filter(parse(pl.col("bad")) > 0)
        error = caught(lf.collect, engine="streaming")
    if isinstance(error, pl.exceptions.PanicException):  # as in 1.34, where only the whole step panics
        assert any(".filter(" in line for line in candidates(error))
    else:
        assert blamed_line(error).endswith("# culprit")
    assert "file" not in tracer.explain(error).details


def test_narwhals_raises_anew_and_keeps_the_note():
    narwhals = pytest.importorskip("narwhals")
    lf = narwhals.from_native(table()).with_columns(narwhals.col("absent") + 1)  # culprit
    error = caught(lf.head(1).collect)
    assert any(line.endswith("# culprit") for line in lines_of(tracer.explain(error).origin))
