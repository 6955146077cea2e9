"""Every way to run a query gives the note, and eager calls give none."""

import asyncio

import pytest

import tracer
from tests.support import blamed_line, caught

pl = pytest.importorskip("polars", reason="Polars is not installed")


def awaited(start):
    async def wait():
        return await start()

    return asyncio.run(wait())


def batches(lf, _):
    if not hasattr(lf._ldf, "collect_batches"):
        pytest.skip("in this Polars, iterating over collect_batches does not raise the query's error")
    return list(lf.collect_batches())


EXITS = {
    "collect": lambda lf, _: lf.collect(),
    "streaming": lambda lf, _: lf.collect(engine="streaming"),
    "background": lambda lf, _: lf.collect(background=True).fetch_blocking(),
    "collect_all": lambda lf, _: pl.collect_all([pl.LazyFrame({"a": [1]}), lf]),
    "collect_async": lambda lf, _: awaited(lf.collect_async),
    "collect_all_async": lambda lf, _: awaited(lambda: pl.collect_all_async([lf])),
    "collect_batches": batches,
    "sink_csv": lambda lf, path: lf.sink_csv(path),
    "sink_parquet": lambda lf, path: lf.sink_parquet(path),
    "sink_ipc": lambda lf, path: lf.sink_ipc(path),
    "sink_ndjson": lambda lf, path: lf.sink_ndjson(path),
    "sink_batches": lambda lf, _: lf.sink_batches(lambda batch: None),
    "lazy sink": lambda lf, path: pl.collect_all([lf.sink_csv(path, lazy=True)]),
}
FAULTS = {
    "schema": lambda: pl.col("absent"),  # culprit
    "data": lambda: pl.col("text").cast(pl.Int64),  # culprit
    "function": lambda: pl.col("text").map_elements(lambda text: int(text, 2), pl.Int64),  # culprit
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("run", EXITS)
def test_every_exit(run, fault, tmp_path):
    with tracer.trace():
        lf = pl.LazyFrame({"text": ["1", "x"], "n": [1, 2]}).with_columns(pl.col("n").cast(pl.Int8))
        lf = lf.with_columns(FAULTS[fault]())
        error = caught(EXITS[run], lf.with_columns(pl.col("n").cast(pl.Int16)), tmp_path / "out")
    if isinstance(error, pytest.skip.Exception):
        raise error
    assert blamed_line(error).endswith("# culprit")


@pytest.mark.parametrize("method", ["collect_schema", "explain"])
def test_planning(traced, method):
    lf = pl.LazyFrame({"a": [1]}).select("absent")  # culprit
    assert blamed_line(caught(getattr(lf.head(), method))).endswith("# culprit")


@pytest.mark.parametrize(
    "plan", [lambda lf: pl.explain_all([lf]), lambda lf: lf.sql("SELECT * FROM self").collect()]
)
def test_other_calls_that_plan(traced, plan):
    lf = pl.LazyFrame({"a": [1]}).select("absent")  # culprit
    assert blamed_line(caught(plan, lf.head())).endswith("# culprit")


@pytest.mark.parametrize(
    "call",
    [
        lambda df: df.select(pl.col("absent")),
        lambda df: df.with_columns(pl.col("text").cast(pl.Int64)),
        lambda df: df.group_by("text").agg(pl.col("absent").sum()),
        lambda df: df.join(df, on="absent"),
        lambda df: df.sql("SELECT CAST(text AS INT) FROM self"),
        lambda df: df.select(pl.col("text").map_elements(lambda text: int(text, 2), return_dtype=pl.Int64)),
        lambda df: df["text"].str.to_date("%Y"),
        lambda df: pl.select(pl.lit("x").cast(pl.Int64)),
        lambda df: pl.read_parquet("no such file.parquet"),
        lambda df: pl.SQLContext(rows=df).execute("SELECT CAST(text AS INT) FROM rows", eager=True),
        lambda df: df.lazy().sort("text").collect(engine="no such engine"),
    ],
)
def test_no_note_where_the_traceback_shows_the_line(traced, call):
    assert tracer.explain(caught(call, pl.DataFrame({"text": ["1", "x"]}))) is None


def test_a_sink_that_cannot_write_blames_no_step(traced, tmp_path):
    lf = pl.LazyFrame({"a": [1]}).with_columns(pl.col("a").cast(pl.Int8))
    assert tracer.explain(caught(lf.sink_csv, tmp_path / "absent" / "out.csv")) is None
