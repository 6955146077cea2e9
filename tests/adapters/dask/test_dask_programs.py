"""Programs of every kind get their origin, and tracing changes nothing in them."""

import pytest

pytest.importorskip("distributed", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("pyarrow", reason="needs dask[array,dataframe,distributed]")

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.base import collections_to_expr
from dask.delayed import Delayed

import tracer
from tests.adapters.dask import programs
from tests.adapters.dask.fuzz.kernels import locked
from tests.adapters.dask.programs import verdict
from tests.adapters.dask.steps import boom
from tests.support import caught, note_of
from tracer.adapters.dask import ops

pytestmark = pytest.mark.filterwarnings("ignore:Computing mixed collections")


# One for each way in which a graph reaches the cluster, and for each kind of evidence that comes back.
_NAMES = """
    fused_array store persisted_array after_persisted_array linear_algebra array_to_delayed optimised_array
    unoptimised mixed_frame frame_in_call named_calls handwritten_graph frame_to_parquet frame_values
    persisted_frame after_persisted_frame set_index length xarray_dataset calls_in_containers
    equal_columns_assigned_in_place one_of_many_merged_assignments array_copied_through_a_dict
    mapped_function_of_a_bag chunks_that_cannot_be_joined partitions_that_cannot_be_joined
    bag_step_that_leaves_no_frame bag_that_is_lazy_to_the_end bag_to_frame
""".split()
ON_THE_CLUSTER = {getattr(programs, name) for name in _NAMES}


def runs(listed, also_on):
    """Every program on one local scheduler, some on the cluster, and the first on others too."""
    chosen = [(program, "sync") for program in listed]
    chosen += [(program, "distributed") for program in listed if program in ON_THE_CLUSTER]
    chosen += [(listed[0], scheduler) for scheduler in also_on]
    return pytest.mark.parametrize(("program", "scheduler"), chosen, indirect=["scheduler"])


@runs(programs.CERTAIN, also_on=["threads", "processes"])
def test_the_failing_op_is_certain(program, scheduler, traced):
    error = caught(program)
    if isinstance(error, pytest.skip.Exception):
        raise error
    assert verdict(error) == "certain"
    assert note_of(error) == str(tracer.explain(error))


@runs(programs.UNSURE, also_on=["threads"])
def test_the_failing_op_is_a_candidate(program, scheduler, traced):
    assert verdict(caught(program)) in ("certain", "candidate")


@pytest.mark.parametrize("scheduler", ["threads", "distributed"], indirect=True)
def test_the_report_names_the_op_and_the_piece(scheduler, traced):
    powers = da.arange(8, chunks=2) ** (5 - da.arange(8, chunks=2))
    report = tracer.explain(caught((powers + 1).sum().compute))
    assert (report.label, report.details) == ("pow", {"chunk": "(3,)"})
    report = tracer.explain(caught(programs.bad_frame().n.sum().compute))
    assert (report.label, report.details) == ("astype", {"partition": 1})
    dates = dd.to_datetime(dd.from_pandas(pd.Series(["2020-01-01", "soon"]), npartitions=1))
    assert tracer.explain(caught(dates.compute)).label == "to_datetime"  # its key says "operation"


def test_the_label_is_the_function_that_the_program_called():
    def normalise(block):
        raise ValueError

    with tracer.trace():
        mixed = da.from_array(np.array([1, "a"], dtype=object), chunks=1)
        ops = [mixed.std(dtype=float), np.std(mixed, dtype=float), mixed.map_blocks(normalise, dtype=float)]
        labels = [tracer.explain(caught(op.compute, scheduler="sync")).label for op in ops]
    assert labels == ["std", "std", "normalise"]


@pytest.mark.parametrize("scheduler", ["sync", "distributed"], indirect=True)
def test_keys_tokens_and_results_are_unchanged(scheduler):
    def observe():
        table = dd.from_pandas(pd.DataFrame({"a": range(6)}), npartitions=2)
        table["b"] = table.a * 2
        collections = [
            (da.arange(8, chunks=2) + 1).rechunk(4).sum(),
            table[table.a > 1].b.sum(),
            db.range(6, 2).map(abs).sum(),
            dask.delayed(abs, pure=True)(-3),
        ]
        return [
            (
                dask.base.tokenize(each),
                sorted(map(str, collections_to_expr(each).optimize().__dask_graph__())),
                each.compute(),
            )
            for each in collections
        ]

    untraced = observe()
    with tracer.trace():
        assert observe() == untraced


def test_a_call_in_a_list_needs_no_cache(traced):
    total = dask.delayed(sum)([programs.bad_call(), 1])
    for op in ops.recent.values():
        ops.recent.pop(op.name)
    assert verdict(caught(total.compute)) == "certain"


def test_a_name_from_another_graph_is_not_blamed(traced):
    dask.delayed(len)([dask.delayed(abs)(1, dask_key_name="load")])
    assert tracer.explain(caught(dask.get, {"load": (boom,)}, "load")) is None


def test_each_collection_has_an_origin(traced):
    xr = pytest.importorskip("xarray")
    table = programs.frame()
    collections = [
        dask.delayed(abs)(1),
        dask.delayed(1).real,
        programs.array() + 1,
        db.range(4, 2).map(abs),
        db.range(4, 2).sum(),
        table[["v"]],
        table.v + 1,
        table.index,
        table.v.sum(),
        xr.DataArray(programs.array()) * 2,
    ]
    lines = [tracer.origin_of(collection).location()[1] for collection in collections]
    assert lines == list(range(lines[0], lines[0] + len(collections)))
    assert tracer.origin_of(xr.DataArray([1])) is None
    assert tracer.origin_of(dask.delayed(abs)) is None


@pytest.mark.parametrize("scheduler", ["processes", "distributed"], indirect=True)
def test_the_op_that_cannot_be_pickled_is_named(scheduler, traced):
    kernel = locked()
    x = programs.array()
    for bad in (
        x.map_blocks(kernel, meta=x._meta),  # fails
        dask.delayed(kernel)(1),  # fails
    ):
        assert verdict(caught((bad + 1).compute)) == "certain"
    bad = x.map_blocks(kernel, meta=x._meta)  # fails
    assert verdict(caught(dask.optimize(bad + 1)[0].compute)) == "certain"


def test_a_copied_layer_whose_source_is_unknown_is_not_certain(traced):
    x = programs.bad_array()
    tasks = {key: task for layer in x.dask.layers.values() for key, task in layer.items()}
    assert not tracer.explain(caught(da.Array(tasks, x.name, x.chunks, meta=x._meta).compute)).certain


def test_tasks_without_layers_are_not_blamed_on_their_consumer(traced):
    assert tracer.explain(caught((Delayed("load", {"load": (boom,)}) + 1).compute)) is None


def test_an_error_while_building_gets_no_note(traced):
    assert tracer.explain(caught(lambda: da.ones(3) + da.ones(4))) is None
