"""A warning from a task is followed by its op's origin, and `check_nan_inf` stops there instead."""

import logging
import re
import threading
import warnings

import pytest

pytest.importorskip("distributed", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("pyarrow", reason="needs dask[array,dataframe,distributed]")

import dask
import dask.array as da
import dask.bag as db
import numpy as np
from distributed import Client

import tracer
from tests.adapters.dask import programs
from tests.adapters.dask.programs import verdict
from tests.showing import showing_warnings
from tests.support import caught
from tracer._render.note import Note

on_local_threads = pytest.mark.parametrize("scheduler", ["sync", "threads"], indirect=True)


def roots():
    x = da.sqrt(programs.array()) * 0
    bad = da.sqrt(x - 1)  # fails
    return (bad + 1).sum()


def blamed_in(text):
    """The last source line of each origin."""
    tracebacks = re.findall(r"^The operation that warned, .* was built here:\n.*\n((?:  .*\n)+)", text, re.M)
    return [re.findall(r"  File .*\n +(.*)", frames)[-1] for frames in tracebacks]


@on_local_threads
def test_the_op_follows_the_warning(scheduler, traced, capsys):
    def complain(value):
        warnings.warn("odd", stacklevel=1)

    table = programs.frame()
    for bad in (
        da.log(programs.array() * 0),  # fails
        table.v.map_partitions(lambda v: v + np.log(0), meta=("v", float)),  # fails
        db.range(2, 1).map(np.log),  # fails
        dask.delayed(complain)(1),  # fails
    ):
        with showing_warnings():
            bad.compute()
        text = capsys.readouterr().err
        assert text.index("Warning: ") < text.index("The operation that warned")
        (line,) = blamed_in(text)
        assert line.endswith("# fails")


@pytest.mark.parametrize("scheduler", ["sync"], indirect=True)
def test_filters_and_recorded_warnings_are_as_untraced(scheduler, capsys):
    def observe():
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            roots().compute()
        with showing_warnings("ignore"):
            roots().compute()
        return [(str(each), type(vars(each.message)) is dict, vars(each.message)) for each in seen]

    untraced = observe()
    with tracer.trace():
        assert observe() == untraced != []
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("scheduler", ["threads"], indirect=True)
def test_a_warning_that_is_logged(scheduler, traced, caplog):
    with showing_warnings():
        logging.captureWarnings(True)
        try:
            roots().compute()
        finally:
            logging.captureWarnings(False)
    assert blamed_in(caplog.text) == ["bad = da.sqrt(x - 1)  # fails"]


def test_chunks_that_warn_at_once_show_their_op_once(traced, capsys, monkeypatch):
    together, render = threading.Barrier(2, timeout=60), vars(Note)["text"].__get__

    def rendered_together(note):
        together.wait()
        return render(note, Note)

    def complain(block):
        warnings.warn("odd", stacklevel=1)
        return block

    monkeypatch.setattr(Note, "text", property(rendered_together))
    bad = da.ones(2, chunks=1).map_blocks(complain, meta=np.ones(0))  # fails
    with showing_warnings("always"):
        bad.compute(scheduler="threads", num_workers=2)
    text = capsys.readouterr().err
    assert len(blamed_in(text)) == 1
    assert text.count("as before") == 1


def test_a_workers_warning_is_quoted_only_if_it_is_numpys(client, traced, capsys):
    client.submit(lambda: np.arccosh(0)).result()
    client.submit(lambda: warnings.warn("a secret", stacklevel=1)).result()
    first, second = re.findall("A Dask worker showed .*", capsys.readouterr().err)
    assert first.endswith(": invalid value encountered in arccosh")
    assert "secret" not in second


def test_a_warning_on_a_cluster_reaches_only_its_own_client(cluster, client, traced, capsys):
    def complain(text):
        warnings.warn(text, stacklevel=1)

    client.submit(abs, 1).result()
    with Client(cluster, set_as_default=False) as other:
        other.submit(complain, "theirs").result()  # the other's
    client.submit(complain, "ours").result()  # ours
    with tracer.trace(notes=False):
        client.submit(complain, "unnoted").result()
    text = capsys.readouterr().err
    assert [line.partition("# ")[2] for line in blamed_in(text)] == ["the other's", "ours"]
    assert text.count("A Dask worker showed a UserWarning at ") == 2


@pytest.mark.parametrize("scheduler", ["processes"], indirect=True)
def test_a_warning_in_a_pool_of_processes(scheduler, traced, capfd):
    # Defined here, so that it is pickled by value, as the functions of a script are.
    def complain(number):
        warnings.warn("odd", stacklevel=1)
        return number

    bad = db.range(4, 2).map(lambda number: number).map(complain)
    assert bad.map(lambda number: number).sum().compute() == 6
    text = capfd.readouterr().err
    assert text.index("UserWarning: odd") < text.index("A Dask worker showed")
    assert [line[:6] for line in blamed_in(text)] == ["bad = "]
    assert ", complain, was built here:" in text


@pytest.mark.parametrize("scheduler", ["sync", "threads", "processes", "distributed"], indirect=True)
@pytest.mark.filterwarnings("ignore")
def test_the_check_stops_at_the_op(scheduler):
    modes = np.geterr()
    with tracer.trace(check_nan_inf=True):
        error = caught(roots().compute)
    assert repr(error).endswith("FloatingPointError('invalid value encountered in sqrt')")
    assert verdict(error) == "certain"
    assert (np.geterr(), np.geterrcall()) == (modes, None)


@pytest.mark.parametrize("scheduler", ["threads", "distributed"], indirect=True)
@pytest.mark.filterwarnings("ignore")
def test_the_check_ends_with_its_trace(scheduler):
    with tracer.trace(check_nan_inf=True):
        assert isinstance(caught(roots().compute), FloatingPointError)
    assert np.isnan(roots().compute())


@pytest.mark.parametrize("scheduler", ["sync", "distributed"], indirect=True)
def test_the_check_passes_what_numpy_would_not_warn_of(scheduler):
    def by_errstate():
        with np.errstate(divide="ignore"):
            return np.log(0)

    def by_filter():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "divide by zero")
            return np.log(0)

    with tracer.trace(check_nan_inf=True):
        assert dask.delayed(by_errstate)().compute() == dask.delayed(by_filter)().compute() == -np.inf
        assert np.isnan((da.full(4, np.nan) + 1).sum().compute())
        assert da.exp(da.full(4, -1e4)).sum().compute() == 0


def test_the_check_keeps_the_programs_own_callback():
    seen = []
    with tracer.trace(check_nan_inf=True), np.errstate(divide="call", call=lambda kind, _: seen.append(kind)):
        dask.delayed(np.log)(0).compute(scheduler="sync")
        assert isinstance(caught(roots().compute, scheduler="sync"), FloatingPointError)
    assert seen == ["divide by zero"]
