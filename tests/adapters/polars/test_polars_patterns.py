"""Each pattern for a data error matches the message that Polars really gives."""

import io
from datetime import date, datetime

import pytest

pytest.importorskip("polars", reason="Polars is not installed")

import polars as pl
from polars.io.plugins import register_io_source

from tests.support import caught
from tracer.adapters.polars.messages import Error, complaint
from tracer.adapters.polars.patterns import DATA_ERRORS, data_error_for

pytestmark = pytest.mark.filterwarnings("ignore")

x = pl.col("x")


def of(*values):
    return pl.LazyFrame({"x": list(values)})


def parquet(**columns):
    file = io.BytesIO()
    pl.DataFrame(columns).write_parquet(file)
    return file.getvalue()


def broken(*_):
    raise ValueError


def broken_source(*_):
    yield broken()


QUERIES = {
    "concat in another order": lambda: pl.concat([of(1).select(x, y=x), of(1).select(x.alias("y"), x)]),
    "validation": lambda: of(1, 1).join(of(1), on="x", validate="1:1"),
    "concat": lambda: pl.concat([of(1), of(1).with_columns(y=x)]),
    "asof": lambda: of(2, 1).join_asof(of(1, 2), on="x"),
    "dynamic": lambda: of(3, 1, 2).group_by_dynamic("x", every="1i").agg(x.alias("y")),
    "rolling": lambda: of(2, 1).rolling("x", period="1i").agg(pl.len()),
    "groups": lambda: of(2, 1).with_columns(y=0).rolling("x", period="1i", group_by="y").agg(pl.len()),
    "null key": lambda: of(None, 1).rolling("x", period="1i").agg(pl.len()),
    "explode": lambda: of([1]).with_columns(y=pl.lit([1, 2])).explode("x", "y"),
    "no return type": lambda: of(1).select(x.map_batches(broken)),
    "return type": lambda: of(1).select(x.map_batches(lambda series: series, pl.String)),
    "map schema": lambda: of(1).map_batches(lambda frame: frame.rename({"x": "y"})),
    "map result": lambda: of(1).map_batches(lambda frame: 1),
    "source": lambda: register_io_source(broken_source, schema={"x": pl.Int64}),
    "csv value": lambda: pl.scan_csv(b"x\na\n", schema={"x": pl.Int64}),
    "csv fields": lambda: pl.scan_csv(b"x\n1\n1,2\n", schema={"x": pl.Int64}),
    "csv encoding": lambda: pl.scan_csv(b"x\n\xff\n"),
    "csv empty": lambda: pl.scan_csv(b""),
    "csv sink": lambda: of([1]).sink_csv(io.BytesIO(), lazy=True),
    "parquet": lambda: pl.scan_parquet(b"this is no Parquet file"),
    "parquet type": lambda: pl.scan_parquet([parquet(x=[1]), parquet(x=["a"])]),
    "parquet extra": lambda: pl.scan_parquet([parquet(x=[1]), parquet(x=[1], y=[1])]),
    "parquet missing": lambda: pl.scan_parquet([parquet(x=[1], y=[1]), parquet(x=[1])]),
    "format": lambda: of("a").select(x.str.to_date()),
    "offset": lambda: of("2020-01-01T00:00:00+01:00").select(x.str.to_datetime()),
    "integer": lambda: of("a").select(x.str.to_integer()),
    "json": lambda: of("{").select(x.str.json_decode(pl.Int64)),
    "hex": lambda: of("z").select(x.str.decode("hex")),
    "base64": lambda: of("!").select(x.str.decode("base64")),
    "mapping": lambda: of(1).select(x.replace_strict({2: 3})),
    "get": lambda: of([1]).select(x.list.get(1)),
    "gather": lambda: of(1).select(x.gather([1])),
    "width": lambda: of([1]).select(x.list.to_array(2)),
    "item": lambda: of(1, 2).select(x.item()),
    "sample": lambda: of(1).select(x.sample(2)),
    "reshape": lambda: of(1, 2, 3).select(x.reshape((2, 2))),
    "components": lambda: of(13).select(pl.date(2020, x, 1)),
    "time zone": lambda: of(datetime(2021, 3, 28, 2, 30)).select(x.dt.replace_time_zone("Europe/Paris")),
    "business day": lambda: of(date(2024, 1, 6)).select(x.dt.add_business_days(1)),
    "quantiles": lambda: of(1, 1, 1).select(x.qcut(3)),
}


def message_of(name):
    error = caught(lambda: QUERIES[name]().collect(engine="in-memory"))
    return complaint(Error(type(error), str(error)))


def is_raised(name):
    """Whether the installed Polars has this error at all."""
    if name == "item":
        return hasattr(x, "item")
    if name == "source":  # later releases pass on the program's own exception
        return pl.__version__.startswith("1.34.")
    return True


@pytest.mark.parametrize("name", list(filter(is_raised, QUERIES)))
def test_the_real_message_is_recognised(name):
    message = message_of(name)
    assert data_error_for(message) is not None, message


def test_each_pattern_has_a_real_message():
    matched = {data_error_for(message_of(name)) for name in filter(is_raised, QUERIES)}
    unmatched = [known.message for known in DATA_ERRORS if known not in matched]
    assert len(unmatched) == sum(not is_raised(name) for name in QUERIES), unmatched
