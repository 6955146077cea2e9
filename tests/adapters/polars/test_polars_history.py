"""The earlier steps that a note shows. Each such line ends in a comment that is its heading."""

import datetime as dt
import inspect
import re

import pytest

import tracer
from tests.support import blamed_line, caught, lines_of, note_of

pl = pytest.importorskip("polars", reason="Polars is not installed")
c = pl.col
PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "orders.csv").write_text(
        "id,net,qty,day,state\n0012,5.0,1,2024-01-02,paid\n0013,7.5,n/a,soon,open\n"
    )


def orders():
    return pl.scan_csv("orders.csv")


def shops():
    return pl.LazyFrame({"shop": [12], "state": ["new"], "town": ["Ely"]})


@program
def dropped_in_a_helper():
    def slim(lf):
        return lf.select("id", "net")  # Column 'qty' was dropped

    return slim(orders()).filter(c("net") > 0).sort("net").with_columns(c("net") * c("qty"))


@program
def dropped_after_it_was_made_again():
    lf = orders().drop("qty").with_columns(qty=1)
    lf = lf.drop("qty")  # Column 'qty' was dropped
    return lf.head().drop("qty")


@program
def renamed():
    lf = orders().rename({"net": "amount"})  # Column 'net' was renamed
    return lf.head().sort("net")


@program
def renamed_by_a_function_that_may_not_be_called():
    lf = orders().rename(lambda name: name.title())  # Column 'net' was last seen going into the step
    return lf.filter(c("net") > 1)


@program
def aggregated():
    groups = orders().group_by("id")  # Column 'state' is not among the keys
    lf = groups.agg(c("net").sum())  # Column 'state' was dropped
    return lf.filter(c("state") == "paid")


@program
def aggregated_on_one_line():
    lf = orders().group_by("id").len()  # Column 'state' was dropped
    return lf.filter(c("state") == "paid")


@program
def unpivoted():
    lf = orders().unpivot(["net"], index="id")  # Column 'net' was dropped
    return lf.select("net")


@program
def unpivoted_under_another_name():
    lf = orders().select("id", "net")
    lf = lf.unpivot(index="id", value_name="eur")  # Column 'value' is not among the new names that were given
    return lf.sort("id").filter(c("value") > 0)


@program
def aggregated_under_another_name():
    lf = orders().group_by("id").len()  # Column 'count' is not among the new names that were given
    return lf.with_columns(one=1).sort("count")


@program
def renamed_to_another_name():
    lf = pl.scan_csv("orders.csv")  # Column 'amount' is not in the data that entered the query
    lf = lf.rename({"net": "eur"})  # Column 'amount' is not among the new names that were given
    return lf.sort("amount")


@program
def unnested_under_other_names():
    lf = pl.scan_csv("orders.csv")  # Column 'year' is not in the data that entered the query
    lf = lf.with_columns(c("day").str.splitn("-", 2))  # The struct that was unnested got its fields
    lf = lf.unnest("day")  # Column 'year' is not among the new names that were given
    return lf.sort("year")


@program
def never_unnested():
    lf = orders().select(both=pl.struct("id", n="net"))  # Column 'n' is a field of the struct that was made
    return lf.head().sort("n")


@program
def product_without_an_alias():
    lf = pl.scan_csv("orders.csv")  # Column 'total' is not in the data that entered the query
    lf = lf.with_columns(c("net") * c("id"))  # An expression without an alias became column 'net'
    return lf.with_columns(c("state").str.to_uppercase(), half=c("net") / c("id")).sort("total")


@program
def branches_without_an_alias():
    size = pl.when(c("net") > 6).then(2).otherwise(1)
    lf = orders().select("id", size)  # An expression without an alias became the column
    return lf.sort("size")


@program
def right_key_of_a_join():
    lf = orders().join(shops(), left_on="id", right_on="shop")  # Column 'shop' was dropped
    return lf.select("shop")


@program
def dropped_from_the_right_side():
    right = shops().select("shop")  # Column 'town' was dropped
    return orders().join(right, left_on="id", right_on="shop").select("town")


@program
def another_suffix():
    lf = orders().join(shops(), how="cross", suffix="_shop")  # A column with a similar name was added
    return lf.with_columns(one=1).select("state_right")


@program
def never_there():
    lf = pl.scan_csv("orders.csv", separator=";")  # Column 'net' is not in the data that entered the query
    return lf.with_columns(one=1).select("net")


@program
def key_that_neither_side_has():
    right = pl.LazyFrame({"n": [1]})  # Column 'key' is not in the data that entered the query
    return orders().join(right, left_on="id", right_on="key")


@program
def made_in_the_same_step():
    return orders().with_columns(
        tax=c("net") * 0.2,  # Column 'tax' is made by that same step, too late to be read,
        gross=c("net") + c("tax"),
    )


@program
def made_twice():
    lf = orders().with_columns(n=1)  # Column 'n' was added
    return lf.head().rename({"net": "n"})


@program
def made_twice_in_one_step():
    groups = orders().group_by("id")
    return groups.agg(
        c("net").min(),  # Column 'net' is first made
        c("qty").first(),
        c("net").max(),  # Column 'net' is made again
    )


@program
def both_a_key_and_an_aggregate():
    groups = orders().group_by("id")  # Column 'id' is first made
    return groups.agg(c("id").count())


@program
def made_twice_by_selectors():
    lf = orders()
    return lf.select(c("id", "net").min(), c("id", "net").max())


@program
def handed_on_and_made_again():
    lf = orders().with_columns(n=1)  # Column 'n' was added
    return lf.select(pl.all(), n=c("net"))


@program
def keys_repeated_on_the_right():
    right = pl.LazyFrame({"id": [12, 12], "town": ["Ely", "Rye"]})
    right = right.unique()  # On the right, where keys must be unique, the rows come from
    return orders().join(right.sort("town").with_columns(one=1), on="id", validate="m:1")


@program
def keys_repeated_by_an_expression():
    left = pl.LazyFrame({"id": [12, -12]})  # On the left, where keys must be unique, the rows come from
    left = left.with_columns(c("id").abs())  # On the left, column 'id' was computed
    return left.join(orders(), on="id", validate="1:m")


@program
def keys_of_two_types():
    left = pl.scan_csv("orders.csv")  # On the left, column 'id' was read as i64
    right = shops().with_columns(
        c("town").str.to_uppercase(),
        c("shop").cast(pl.String).alias("id"),  # On the right, column 'id' was made as str
    )
    return left.unique().join(right, on="id")


@program
def inferred_as_text():
    lf = pl.scan_csv("orders.csv")  # Column 'day' was read as str
    return lf.sort("net").filter(c("day") > dt.date(2024, 1, 1))


@program
def overridden():
    kinds = {"net": pl.String}
    lf = pl.scan_csv("orders.csv", schema_overrides=kinds)  # The source of column 'n' was read as str
    lf = lf.rename({"net": "n"})  # Column 'n' got its name
    return lf.filter(c("n") > 1)


@program
def cast_inside_a_chain():
    lf = orders().with_columns(
        c("id", "net")
        .cast(pl.String)  # Column 'net' became str
        .str.strip_chars()
    )
    return lf.filter(c("net") > 1)


@program
def cast_by_a_step():
    lf = orders().cast({"net": pl.String})  # Column 'net' became str
    return lf.select(c("net").round(1))


@program
def both_sides_of_a_comparison():
    lf = pl.LazyFrame({"net": [1.5]})  # Column 'net' entered the query as f64
    lf = lf.with_columns(limit=pl.lit("3"))  # Column 'limit' was made as str
    return lf.filter(c("net") > c("limit"))


@program
def both_from_one_scan():
    lf = pl.scan_csv("orders.csv")  # Column 'net' was read as f64, and column 'qty' was read as str
    return lf.filter(c("net") > c("qty"))


@program
def one_of_many_selected():
    lf = pl.scan_csv("orders.csv")  # Column 'qty' was read as str
    return lf.select(c("id", "net", "qty").cast(pl.Float64))


@program
def value_that_was_cleaned_badly():
    lf = pl.scan_csv("orders.csv")  # Column 'qty' was read as str
    lf = lf.with_columns(c("qty").str.replace("N/A", "0"))  # Column 'qty' was computed
    return lf.head().with_columns(c("qty").cast(pl.Int64))


@program
def value_from_either_input():
    old = pl.scan_csv("orders.csv")  # Column 'day' was read as str
    new = pl.scan_csv("orders.csv")  # Likewise, column 'day' was read as str
    return pl.concat([old, new]).select(c("day").str.to_date("%Y-%m-%d"))


@program
def value_that_a_function_refuses():
    lf = pl.scan_csv("orders.csv")  # Column 'qty' was read as str
    return lf.select(c("qty").map_batches(lambda texts: pl.Series(list(map(int, texts))), pl.Int64))


@program
def concat_of_two_types():
    old = pl.scan_csv("orders.csv").select("net")  # Column 'net' was read as f64
    new = pl.LazyFrame({"net": [3]})  # Column 'net' entered the query as i64
    return pl.concat([old, old.head(), new])


@program
def concat_of_other_columns():
    old = pl.scan_csv("orders.csv")  # Column 'day' entered the query
    new = orders().drop("day")  # Column 'day' was dropped
    return pl.concat([old, new])


@program
def concat_in_another_order():
    old = orders().select("qty", "day")  # The columns got their order
    new = orders().select("day", "qty")  # Likewise, the columns got their order
    return pl.concat([old.head(), new.head()])


@program
def pattern_that_is_no_fault_of_the_column():
    lf = orders()
    return lf.filter(c("state").str.contains("("))


@program
def all_on_one_line():
    return pl.LazyFrame({"n": [1]}).drop("n").select("n")


def assert_shows_its_comments(function, error):
    wanted = re.findall(r"(?m)^ *(.*  # (.*))$", inspect.getsource(function))
    shown = {heading: lines_of(origin)[-1] for heading, origin in tracer.explain(error).related.items()}
    assert shown == {f"{heading} here:": line for line, heading in wanted}, error


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_the_earlier_steps(traced, function):
    assert_shows_its_comments(function, caught(function().collect))


@pytest.mark.skipif(pl.__version__.startswith("1."), reason="Polars 1.34 panics")
def test_a_concat_of_other_names_that_fails_only_as_one_is_picked(traced):
    def query():
        old = shops().drop("state").rename({"town": "city"})  # Column 'city' was added
        new = shops().select("shop", at="town")  # Column 'city' is not among the new names that were given
        both = pl.concat([old, new])
        return both.select(c("city").max())

    error = caught(query().collect)
    assert isinstance(error, pl.exceptions.ColumnNotFoundError)
    assert blamed_line(error) == "both = pl.concat([old, new])"
    assert_shows_its_comments(query, error)


def test_a_sink_that_the_traceback_shows_still_gets_the_earlier_step(traced):
    def write():
        lf = orders().group_by("state").agg("net")  # Column 'net' became list[f64]
        lf.sink_csv("out.csv")

    error = caught(write)
    assert_shows_its_comments(write, error)
    assert "was built here" not in note_of(error)


def test_no_name_that_came_as_data_and_no_value_of_an_enum_is_told(traced):
    secret = "hun" + "ter2"
    lf = pl.LazyFrame({secret: pl.Series([secret], dtype=pl.Enum([secret]))}).head()
    error = caught(lf.select(c(secret).dt.year()).collect)
    assert list(tracer.explain(error).related) == ["The column entered the query as enum here:"]


def test_a_repeated_name_is_not_sought_by_calling_a_function(traced):
    calls = []

    def rename(name):
        calls.append(name)
        return "net"

    error = caught(orders().select("net", c("id").name.map(rename)).collect)
    calls.clear()
    assert not tracer.explain(error).related
    assert calls == []


WRITERS = {
    "parquet": (lambda frame, path: frame.write_parquet(path), {}),
    "ipc": (lambda frame, path: frame.write_ipc(path), {}),
    "ndjson": (lambda frame, path: frame.write_ndjson(path), {}),
    "csv": (
        lambda frame, path: frame.write_csv(path, separator=";"),
        {"separator": ";", "infer_schema": False, "row_index_name": "row"},
    ),
}


def months(form, quantities):
    write, options = WRITERS[form]
    for month, qty in enumerate(quantities, 1):
        write(pl.DataFrame({"month": [str(month)], "qty": [qty]}), f"month-{month}.{form}")
    return lambda name="*": getattr(pl, f"scan_{form}")(f"month-{name}.{form}", **options)


def files_named(build, rerun=True):
    with tracer.trace(rerun=rerun):
        return tracer.explain(caught(build().collect)).details.get("bad value in")


@pytest.mark.parametrize("form", WRITERS)
def test_a_rerun_names_the_file_of_a_bad_value(form):
    scan = months(form, ["$1", "$2.5", "$3"])

    def build():
        lf = scan().rename({"qty": "n"}).sort("month").with_columns(c("n").str.strip_chars("$"))
        return lf.with_columns(c("n").cast(pl.Int64))

    assert files_named(build) == f"month-2.{form}"
    assert files_named(build, rerun=False) is None


@pytest.mark.parametrize(
    "use",
    [
        lambda lf: lf.cast({"qty": pl.Int64}),
        lambda lf: lf.select(c("qty").replace_strict({"1": 1})),
        lambda lf: lf.select(c("qty").map_batches(lambda texts: pl.Series(list(map(int, texts))), pl.Int64)),
    ],
)
def test_also_among_several_scans(use):
    scan = months("parquet", ["1", "1", "x"])
    assert files_named(lambda: use(pl.concat(map(scan, (1, 2, 3))))) == "month-3.parquet"


def test_each_file_with_that_value_is_named_unless_it_was_filtered_out():
    scan = months("parquet", ["x", "1", "x"])
    number = c("qty").cast(pl.Int64)
    assert files_named(lambda: scan().select(number)) == "month-1.parquet, month-3.parquet"
    assert files_named(lambda: scan().filter(c("month") > "1").select(number)) == "month-3.parquet"


def test_no_file_is_named_for_a_fault_of_the_query():
    scan = months("parquet", ["1", "1"])
    assert files_named(lambda: scan().select(c("qty").dt.year())) is None
    assert files_named(lambda: scan().select(c("qty") + "x").cast(pl.Int64)) is None


def test_a_rerun_reads_a_csv_file_as_its_scan_did():
    for name, text in {"a.tsv": "n\tm\n1\t2\n", "b.tsv": "n\tm\n1\t2\t3\n"}.items():
        with open(name, "w") as file:
            file.write(text)
    with tracer.trace(rerun=True):
        error = caught(pl.scan_csv("*.tsv", separator="\t").collect)
    assert tracer.explain(error).details == {"file": "b.tsv"}
