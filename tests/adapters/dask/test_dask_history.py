"""The earlier steps that a note on a DataFrame shows. Each such line has its heading as a comment."""

import gc
import inspect
import itertools
import re
import sys
import traceback
import weakref

import pytest

pytest.importorskip("distributed", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("pyarrow", reason="needs dask[array,dataframe,distributed]")

import dask
import dask.dataframe as dd
import pandas as pd

import tracer
from tests.support import caught, lines_of, run_python, write_source

PROGRAMS = []
serial = itertools.count()  # so that no two programs share an expression


def program(function):
    PROGRAMS.append(function)
    return function


def table():
    return pd.DataFrame({"id": [1, 2], "net": [next(serial), 0.5], "qty": ["1", "n/a"]})


def orders():
    return dd.from_pandas(table(), npartitions=2)


def net_of(df):
    return df.map_partitions(lambda part: part["net"], meta=("net", float))


@program
def dropped():
    df = orders().drop(columns="net")  # Column 'net' was dropped
    return net_of(df[df.id > 0].assign(one=1))


@program
def dropped_but_not_by_a_mask():
    whole = orders()
    df = whole[["id", "qty"]]  # Column 'net' was dropped
    df = df[whole.id > 0]
    return df.apply(lambda row: row.net, axis=1, meta=("net", float))


@program
def dropped_on_other_lines_too():
    whole = orders()
    twins = [whole.drop(columns="net")]
    df = whole.drop(columns="net")  # Column 'net' was dropped
    twins.append(whole.drop(columns="net"))
    return net_of(df)


@program
def renamed_in_place():
    df = orders()
    df.columns = ["id", "amount", "qty"]  # Column 'net' was renamed
    return net_of(df.assign(one=1))


@program
def suffixed():
    df = orders().merge(orders(), on="id")  # Column 'net' was on both sides, and so got a suffix,
    return net_of(df)


@program
def grouped():
    df = orders().groupby("net").agg({"id": "sum"})  # Column 'net' became the index
    return net_of(df)


@program
def missing_as_the_optimiser_runs():
    df = orders()[["id"]]  # Column 'net' was dropped
    return df.sort_values("net")


@program
def misspelt_by_an_earlier_step():
    df = orders().rename(columns={"net": "amuont"})  # A column with a similar name was added
    return df[df.id > 0].groupby("id").apply(lambda group: group["amount"].sum(), meta=("sum", float))


@program
def error_that_is_no_fault_of_the_keys():
    df = orders()
    return df.groupby("id").apply(lambda group: group.loc["absent"], meta=("sum", float))


@program
def never_read():
    df = dd.from_pandas(table()[["id", "net"]], 2)  # Dask's metadata had no column of that name
    return df[df.id > 0].apply(lambda row: row["qty"], axis=1, meta=("qty", str))


@program
def key_error_of_a_dict():
    return orders().apply(lambda row: {}["absent"], axis=1, meta=("rate", float))


@program
def text_in_a_row():
    df = dd.from_pandas(table(), 2)  # Column 'qty' got the type string in Dask's metadata
    return df.apply(lambda row: row["qty"] / 2, axis=1, meta=("half", float))


@program
def filled_badly():
    df = dd.from_pandas(table(), 2)  # Column 'qty' got the type string in Dask's metadata
    df = df.fillna({"qty": "unknown"})  # Column 'qty' went through fillna
    df = df.fillna({"net": 0})
    return df.qty.astype(int)


@program
def gaps_from_a_concat():
    old = dd.from_pandas(table(), 1)  # Column 'qty' got the type string in Dask's metadata
    new = orders().rename(columns={"qty": "count"})  # Column 'qty' was renamed
    df = dd.concat([old, new])  # Column 'qty' was stacked on a frame that lacks it
    return df.assign(size=df.qty.map(len, meta=("qty", int)))


@program
def error_that_is_no_fault_of_the_columns_in_meta():
    df = orders()
    return df.map_partitions(lambda part: part.astype(int), meta={"id": int})


@program
def result_unlike_its_meta():
    df = orders()
    return df.map_partitions(lambda part: part[["id", "net"]], meta={"id": int})


@program
def cleaned_badly():
    df = dd.from_pandas(table(), 2)  # Column 'qty' got the type string in Dask's metadata
    df["qty"] = df.qty.str.replace("N/A", "0")  # Column 'qty' was computed
    return df[df.id > 0].astype({"qty": int})


@program
def declared_wrongly():
    df = orders()
    df["n"] = df.qty.map(str, meta=("n", float))  # Column 'n' got the type float64 in Dask's metadata
    return df[df.n > 1]


@program
def gaps_from_a_join():
    side = dd.from_dict({"id": [1], "n": [2]}, 1)  # Column 'n' got the type int64 in Dask's metadata
    df = orders().merge(side, on="id", how="left")  # Column 'n' was joined
    return df.n.astype("int32")


@program
def keys_of_two_types():
    parts = [dask.delayed(pd.DataFrame)({"id": ["1"]})]
    declared = {"meta": {"id": int}, "verify_meta": False}
    a = dd.from_pandas(table(), 1)  # On the left, column 'id' got the type int64 in Dask's metadata
    b = dd.from_delayed(parts, **declared)  # On the right, column 'id' got the type int64 in Dask's metadata
    return a.merge(b, on="id")


@program
def no_step_of_the_optimiser_is_shown():
    df = orders().assign(one=1)
    df = df[["id"]].optimize(fuse=False)
    return df.map_partitions(lambda part: part["one"], meta=("one", int))


@program
def an_error_that_is_not_about_values():
    def fetch(_):
        raise ConnectionError

    return orders().qty.map(fetch, meta=("qty", int))


def assert_shows_its_comments(function):
    report = tracer.explain(caught(function().compute))
    wanted = re.findall(r"(?m)^ *(.*  # (.*))$", inspect.getsource(function))
    shown = {heading: lines_of(origin)[-1] for heading, origin in report.related.items()}
    assert shown == {f"{heading} here:": line for line, heading in wanted}
    assert report.certain


@pytest.mark.parametrize("scheduler", ["sync"], indirect=True)
@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_the_earlier_steps(traced, scheduler, function):
    assert_shows_its_comments(function)


@pytest.mark.parametrize("scheduler", ["threads", "distributed"], indirect=True)
def test_on_other_schedulers(scheduler, traced):
    assert_shows_its_comments(dropped)


def related_in(error):
    """The last source line under each heading of the printed note."""
    printed = "".join(traceback.format_exception(error, chain=False))
    found = re.findall(r"(?m)^(\S.* here:)\n(?:Traceback.*\n)((?:  .*\n)+)", printed)
    return {heading: re.findall(r"File .*\n +(.*)", frames)[-1] for heading, frames in found}


def test_a_value_that_arrow_cannot_write(traced, tmp_path):
    df = orders()
    df["n"] = df.qty.map(str, meta=("n", int))
    shown = related_in(caught(df.to_parquet, tmp_path, compute_kwargs={"scheduler": "sync"}))
    assert list(shown.values())[1:] == ['df["n"] = df.qty.map(str, meta=("n", int))']


USES_OF_A_COLUMN = {
    "item": lambda df: df["net"],
    "attribute": lambda df: df.net,
    "list": lambda df: df[["id", "net"]],
    "loc": lambda df: df.loc[:, "net"],
    "key of a grouping": lambda df: df.groupby("net"),
    "column of a grouping": lambda df: df.groupby("id")["net"],
    "dropna": lambda df: df.dropna(subset=["net"]),
    "drop_duplicates": lambda df: df.drop_duplicates(subset="net"),
    "query": lambda df: df.query("net > 1"),
    "apply": lambda df: df.apply(lambda row: row["net"], axis=1),
    "map_partitions": lambda df: df.map_partitions(lambda part: part["net"]),
    "one side of a join": lambda df: orders().merge(df, on="net"),
}


@pytest.mark.parametrize("use", USES_OF_A_COLUMN)
def test_a_missing_column_that_dask_refuses_at_once(traced, use):
    df = orders().drop(columns="net")
    error = caught(USES_OF_A_COLUMN[use], df[df.id > 0])
    assert related_in(error) == {"Column 'net' was dropped here:": 'df = orders().drop(columns="net")'}


@pytest.mark.parametrize("use", [lambda df: df.id.dt, lambda df: df.id.mean()])
def test_a_type_that_dask_refuses_at_once(traced, use):
    df = orders().astype({"id": "string"})
    assert related_in(caught(use, df)) == {
        "Column 'id' got the type string in Dask's metadata here:": 'df = orders().astype({"id": "string"})'
    }


@pytest.mark.parametrize("use", [lambda df: df["tax"], lambda df: df.groupby("id")["tax"]])
def test_a_column_that_was_never_read(traced, use):
    df = dd.from_pandas(table(), 1)
    assert related_in(caught(use, df[df.id > 0])) == {
        "Dask's metadata had no column of that name here:": "df = dd.from_pandas(table(), 1)"
    }


@pytest.mark.filterwarnings("ignore:Merging dataframes")
def test_a_join_that_dask_refuses_at_once_shows_both_sides(traced):
    left = dd.from_pandas(table(), 1)
    right = orders().astype({"id": "string"})
    shown = related_in(caught(lambda: left.merge(right, on="id")))
    assert [(heading[:12], line[:5]) for heading, line in shown.items()] == [
        ("On the left,", "left "),
        ("On the right", "right"),
    ]


@pytest.mark.parametrize(
    "use",
    [
        lambda df: df.id.astype("no type"),
        lambda df: df.no_such_method(),
        lambda df: df.drop(columns="net")["net"],
    ],
)
def test_a_refusal_that_no_earlier_line_explains_has_no_note(traced, use):
    assert "The failing operation" not in "".join(traceback.format_exception(caught(use, orders())))


def test_a_refusal_walks_the_earlier_steps_only_when_it_is_printed(traced, monkeypatch):
    df = orders().drop(columns="net")
    history, walks = sys.modules["tracer.adapters.dask.history"], []
    walk = history.expressions_in
    monkeypatch.setattr(history, "expressions_in", lambda last: walks.append(len(last)) or walk(last))
    error = caught(getattr, df, "net")
    del df
    gc.collect()
    assert not walks
    assert list(related_in(error)) == ["Column 'net' was dropped here:"] and walks


def test_a_refusal_keeps_no_data(traced):
    df = orders()
    source = weakref.ref(df.expr)
    error = caught(df.drop(columns="net").__getitem__, "net")
    error.__traceback__ = error.__cause__ = error.__context__ = None
    del df
    gc.collect()
    assert source() is None
    assert related_in(error) == {}


def test_an_array_of_expressions_gets_its_note_without_pandas(tmp_path):
    source = """
        import sys
        sys.modules["pandas"] = None
        import dask
        dask.config.set({"array.query-planning": True})
        import dask.array as da, numpy as np

        def refuse(block):
            raise ValueError("no")

        refused = da.ones(4, chunks=2).map_blocks(refuse, dtype=float, meta=np.ones(0))
        refused.compute()
    """
    stderr = run_python("-m", "tracer", "run", write_source(tmp_path / "main.py", source)).stderr
    assert "TracerWarning" not in stderr
    assert "refused = da.ones" in stderr.partition("was built here:")[2]
    assert "\nchunk: (" in stderr


def test_the_note_calls_no_function_and_keeps_no_data(traced):
    calls = []

    def spy(part):
        calls.append(len(part))
        return part

    df = orders()
    source = weakref.ref(df.expr)
    df = df.map_partitions(spy).drop(columns="net")
    error = caught(net_of(df).compute, scheduler="sync")
    before = list(calls)
    error.__traceback__ = error.__cause__ = error.__context__ = None
    del df
    gc.collect()
    assert source() is None
    assert list(tracer.explain(error).related) == ["Column 'net' was dropped here:"]
    assert calls == before
