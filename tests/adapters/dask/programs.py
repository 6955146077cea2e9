"""Failing Dask programs of many kinds. Each marks the line that builds its failing op."""

import itertools
import tempfile

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.delayed import Delayed
from dask.graph_manipulation import clone

import tracer
from tests.adapters.dask.steps import boom, same

CERTAIN, UNSURE = [], []
_fresh = itertools.count()  # equal data would give the ops of all programs the same tokens


def certain(program):
    CERTAIN.append(program)
    return program


def unsure(program):
    UNSURE.append(program)
    return program


def verdict(error):
    """How well the report on an exception names the marked line."""
    report = tracer.explain(error)
    if report is None or not report.origins:
        return "missing"
    marked = [origin.frames()[-1].line.endswith("# fails") for origin in report.origins]
    if report.certain:
        return "certain" if all(marked) else "wrong"
    return "candidate" if any(marked) else "missing"


def array():
    return da.arange(16, chunks=4) + next(_fresh)


def bad_array():
    return array().map_blocks(boom, meta=np.array([0]))  # fails


def frame():
    table = pd.DataFrame({"k": [1, 2, 1, 2], "v": [4, 3, 2, 1], "text": ["1", "2", "?", "4"]})
    return dd.from_pandas(table.assign(serial=next(_fresh)), npartitions=2)


def bad_frame():
    table = frame()
    numbers = table.text.astype("int64")  # fails
    return table.assign(n=numbers + 1)


def bad_call():
    return dask.delayed(boom)(dask.delayed(same)(1))  # fails


@certain
def fused_array():
    ((bad_array() * 2).T + 1).sum().compute()


@certain
def store():
    da.store(bad_array() * 2, np.empty(16), lock=False)


@certain
def store_that_fails():
    saved = da.store(array() * 2, np.empty(3), lock=False, compute=False)  # fails
    dask.compute(saved)


@certain
def numpy_conversion():
    np.asarray(bad_array() * 2)


@certain
def persisted_array():
    kept = (bad_array() * 2).persist()
    (kept + 1).sum().compute()


@certain
def after_persisted_array():
    kept = array().persist()
    bad = kept.map_blocks(boom, meta=np.array([0]))  # fails
    (bad + 1).compute()


@certain
def rechunked():
    (bad_array().rechunk(3)[2:11] + 1).compute()


@certain
def overlap():
    bad = array().map_overlap(boom, depth=1, boundary="reflect", meta=np.array([0]))  # fails
    (bad + 1).compute()


@certain
def reduction():
    total = da.reduction(array(), np.sum, boom, dtype=int, meta=np.array(0))  # fails
    (total + 1).compute()


@certain
def contraction():
    left = da.ones((4, 4), chunks=2).map_blocks(boom, meta=np.empty((0, 0)))  # fails
    (left @ da.ones((4, 4), chunks=2)).compute()


@certain
def assigned_array():
    x = bad_array()
    x[2:5] = 0
    x.compute()


@certain
def linear_algebra():
    factor = da.linalg.cholesky(-da.eye(4, chunks=2))  # fails
    (factor + 1).compute()


@certain
def array_to_delayed():
    pieces = (bad_array() * 2).to_delayed()
    dask.compute([dask.delayed(same)(piece) for piece in pieces])


@certain
def array_from_delayed():
    (da.from_delayed(bad_call(), (2,), dtype=int) + 1).sum().compute()


@certain
def optimised_array():
    (better,) = dask.optimize(bad_array() * 2)
    (better + 1).compute()


@certain
def optimised_call():
    (better,) = dask.optimize(bad_call() + 1)
    better.compute()


@certain
def unoptimised():
    (bad_array() * 2).compute(optimize_graph=False)


@certain
def mixed_array():
    dask.compute(frame().v.sum(), {"a": bad_array() * 2}, db.range(4, 2).sum(), dask.delayed(same)(1))


@certain
def mixed_frame():
    dask.compute(array(), dask.delayed(same)(1), bad_frame().n.sum())


@certain
def array_in_call():
    dask.delayed(same)(bad_array() * 2).compute()


@certain
def frame_in_call():
    dask.delayed(same)(bad_frame()).compute()


@certain
def call_on_array():
    bad = dask.delayed(boom)(array(), frame())  # fails
    bad.compute()


@certain
def delayed_attribute():
    missing = dask.delayed(same)(1).missing  # fails
    (missing + 1).compute()


@certain
def delayed_attribute_alone():
    missing = dask.delayed(same)(1).missing  # fails
    missing.compute()


@certain
def delayed_method():
    found = dask.delayed(same)([1]).index(5)  # fails
    (found + 1).compute()


@certain
def delayed_item():
    first, second = dask.delayed(same, nout=2)([1])  # fails
    dask.compute(first, second)


@certain
def named_calls():
    first = dask.delayed(same)(1, dask_key_name="load")
    second = dask.delayed(boom)(first, dask_key_name=("load", 1))  # fails
    dask.delayed(same)(second, dask_key_name=7).compute()


@certain
def names_that_look_alike():
    first = dask.delayed(same)(1, dask_key_name="1")
    second = dask.delayed(boom)(first, dask_key_name="step_A")  # fails
    dask.delayed(same)(second, dask_key_name="step").compute()


@certain
def handwritten_graph():
    x = da.Array({("mine", 0): (boom, 1)}, "mine", ((2,),), dtype=int)  # fails
    (x + 1).compute()


@certain
def pure_call_built_twice():
    unused = dask.delayed(boom, pure=True)(1)
    used = dask.delayed(boom, pure=True)(1)  # fails
    assert used.key == unused.key
    used.compute()


@certain
def frame_to_parquet():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        bad_frame().to_parquet(folder)


@certain
def frame_values():
    (bad_frame().n.values + 1).compute()


@certain
def frame_from_array():
    (dd.from_dask_array(bad_array() * 2, columns="a") + 1).compute()


@certain
def persisted_frame():
    bad_frame().persist().n.sum().compute()


@certain
def after_persisted_frame():
    numbers = frame().persist().text.astype("int64")  # fails
    numbers.sum().compute()


@certain
def frame_to_delayed():
    dask.compute(bad_frame().to_delayed())


@certain
def frame_from_delayed():
    dd.from_delayed([bad_call()], meta={"a": int}).a.sum().compute()


@certain
def call_as_argument_of_a_frame():
    table = frame()
    table.map_partitions(lambda part, _: part, bad_call(), meta=table._meta).compute()


@certain
def call_through_a_frame_to_an_array():
    dd.from_delayed([bad_call()], meta={"a": int}).a.values.compute()


@certain
def optimised_frame():
    bad_frame().optimize().n.sum().compute()


@certain
def frame_through_dask_optimize():
    (better,) = dask.optimize(bad_frame())
    better.compute()


@certain
def set_index():
    bad_frame().set_index("n").compute()


@certain
def after_set_index():
    numbers = frame().set_index("v").text.astype("int64")  # fails
    numbers.sum().compute()


@certain
def assigned_column():
    table = frame()
    table["w"] = table.v + 1
    table["n"] = table.text.astype("int64")  # fails
    table["z"] = table.n * 2
    table.compute()


@certain
def head():
    bad = frame().map_partitions(boom, meta={"a": int})  # fails
    bad.head(1)


@certain
def length():
    bad = frame().map_partitions(boom, meta={"a": int})  # fails
    len(bad[bad.a > 0])


@certain
def grouped():
    bad = frame().groupby("k").v.apply(boom, meta=("v", int))  # fails
    (bad + 1).compute()


@certain
def frame_overlap():
    bad = frame().v.map_overlap(boom, 1, 0, meta=("v", int))  # fails
    (bad + 1).compute()


@certain
def from_map():
    table = dd.from_map(boom, [1, 2], meta={"a": int, "b": int})  # fails
    table.a.sum().compute()


@certain
def xarray_dataset():
    xr = pytest.importorskip("xarray")
    data = xr.DataArray(np.ones((4, 4)), dims=("t", "x")).chunk(t=2)
    bad = xr.apply_ufunc(boom, data + 1, dask="parallelized", output_dtypes=[float])  # fails
    xr.Dataset({"good": data, "bad": bad * 2}).mean("t").load()


@certain
def xarray_blocks():
    xr = pytest.importorskip("xarray")
    data = xr.DataArray(np.ones((4, 4)), dims=("t", "x")).chunk(t=2)
    bad = data.map_blocks(boom, template=data)  # fails
    dask.compute((bad + 1).sum())


@certain
def calls_in_containers():
    inner = dask.delayed(sum)([bad_call(), 1])
    dask.delayed(dict)(a={"b": (inner, array())}).compute()


@certain
def collections_in_a_list():
    dask.delayed(len)([array(), bad_array() * 2]).compute()


@certain
def equal_arrays_turned_into_delayed():
    x = array()
    used = x.map_blocks(boom, meta=np.array([0]))  # fails
    unused = x.map_blocks(boom, meta=np.array([0]))
    pieces, _ = used.to_delayed(), unused.to_delayed()
    pieces[0].compute()


@certain
def equal_columns_assigned_in_place():
    table = frame()
    other = table.copy()
    other["n"] = table.text.astype("int64")
    table["n"] = table.text.astype("int64")  # fails
    table.compute()


@certain
def error_with_an_attribute_named_exception():
    def refuse():
        error = ValueError("boom")
        error.exception = "text"
        raise error

    bad = dask.delayed(refuse)()  # fails
    bad.compute()


@certain
def after_a_misused_constructor():
    dd.DataFrame({"a": [1]})
    bad_call().compute()


@certain
def one_of_many_merged_assignments():
    table = frame()
    twice = table.v.map_partitions(lambda v: pd.concat([v, v]), meta=("v", int))
    table["a"] = table.v + 1
    table["bad"] = twice  # fails
    for number in range(8):
        table = table.assign(**{f"c{number}": number})
    table["z"] = table.v * 2
    table.compute()


@certain
def assignment_merged_across_a_selection():
    table = frame()
    twice = table.v.map_partitions(lambda v: pd.concat([v, v]), meta=("v", int))
    wider = table.assign(bad=twice)  # fails
    wider[["bad", "k"]].assign(z=1).compute()


@certain
def unsorted_merge_asof():
    joined = dd.merge_asof(frame(), frame(), on="v")  # fails
    joined.k_x.sum().compute()


@certain
def index_that_cannot_be_sorted():
    table = frame().map_partitions(
        lambda part: part.assign(k=[None, "a"]), meta=frame()._meta.astype({"k": object})
    )
    indexed = table.assign(k=table.k.map(lambda k: k or 1, meta=("k", object))).set_index("k")  # fails
    indexed.v.cumsum().compute()


@certain
def array_copied_through_a_dict():
    x = bad_array() * 2
    (da.Array(dict(x.dask), x.name, x.chunks, meta=x._meta) + 1).compute()


@certain
def last_layer_copied_through_a_dict():
    x = bad_array()
    da.Array({**x.dask}, x.name, x.chunks, meta=x._meta).compute()


@certain
def helper_tasks_copied_through_a_dict():
    pytest.importorskip("scipy")
    square = da.full((2, 2), np.inf, chunks=2) + next(_fresh)
    upper = da.linalg.lu(square)[-1]  # fails
    da.Array(dict(upper.dask), upper.name, upper.chunks, meta=upper._meta).compute()


@certain
def call_copied_through_a_dict():
    call = bad_call()
    (Delayed(call.key, dict(call.dask)) + 1).compute()


@certain
def culled_graph():
    x = bad_array()[:4]
    da.Array(x.dask.cull(x.__dask_keys__()), x.name, x.chunks, meta=x._meta).compute(optimize_graph=False)


@certain
def cloned_graph():
    bad = da.full(4, next(_fresh), chunks=2).map_blocks(boom, meta=np.array([0]))  # fails
    (clone(bad * 2) + 1).compute()


@certain
def mapped_function_of_a_bag():
    bad = db.range(4, 2).map(same).map(boom)  # fails
    bad.map(lambda n: n).filter(bool).sum().compute()


@unsure
def task_replaced_in_a_copied_graph():
    x = array()
    da.Array({**x.dask, (x.name, 0): (boom,)}, x.name, x.chunks, meta=x._meta).compute()  # fails


@unsure
def chunks_that_cannot_be_joined():
    x = da.ones((4, 6), chunks=(2, 3)) + next(_fresh)
    x = x.map_blocks(lambda block: block.sum(axis=0), dtype=float)  # fails
    for number in range(8):
        x = x + number
    x.compute()


@unsure
def partitions_that_cannot_be_joined():
    parts = [pd.DataFrame({"c": pd.Categorical(values), "n": 1}) for values in (["a"], [next(_fresh)])]
    table = dd.from_map(same, parts, enforce_metadata=False)  # fails
    for number in range(8):
        table = table.rename(columns={f"c{number}": "d"})
    table.compute()


@unsure
def bag_step_that_leaves_no_frame():
    bad = db.range(4, 2).map(abs).pluck("a")  # fails
    for function in (float, abs, round, int, str):
        bad = bad.map(function)
    bad.frequencies().compute()


@unsure
def bag_that_a_call_drains():
    other = db.range(next(_fresh) + 4, 2)
    for number in range(6):
        other = other.random_sample(0.9, number)
    bad = db.range(next(_fresh) + 4, 1).map(abs).pluck("a")  # fails
    dask.compute(other, dask.delayed(len)(bad))


@unsure
def bag_step_that_fails_outside_its_function():
    bag = db.range(next(_fresh) + 4, 1)
    for number in range(6):
        bag = bag.random_sample(1, number)
    bad = bag.map(lambda n: [n]).join([1], same)  # fails
    bad.pluck(0).compute()


@unsure
def bag_that_is_lazy_to_the_end():
    bad = db.range(4, 2).repartition(npartitions=1).map(boom)  # fails
    bad.map(abs).compute()


@unsure
def bag_chain():
    bad = db.range(4, 2).map(same).map(boom)  # fails
    bad.filter(bool).sum().compute()


@unsure
def bag_to_frame():
    bad = db.range(4, 2).map(boom)  # fails
    bad.map(same).to_dataframe(meta={"a": int}).a.sum().compute()


@unsure
def bag_to_delayed():
    bad = db.range(4, 2).map(boom)  # fails
    dask.compute(bad.map(same).to_delayed())


@unsure
def bag_grouped():
    bad = db.range(4, 2).map(boom)  # fails
    bad.groupby(bool, shuffle="tasks").compute()


@unsure
def frame_to_bag():
    bad_frame().to_bag().map(same).compute()


@unsure
def equal_arrays_from_two_lines():
    x = array()
    first = dask.delayed(same)(x.map_blocks(boom, meta=np.array([0])))  # fails
    dask.delayed(same)(x.map_blocks(boom, meta=np.array([0])))
    first.compute()


@unsure
def frame_in_a_bag_copied_through_a_dict():
    table = dd.from_delayed([bad_call()], meta={"n": int})
    bag = table.n.to_bag()
    db.Bag(dict(bag.dask), bag.name, bag.npartitions).compute()
