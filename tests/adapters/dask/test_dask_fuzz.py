"""A few seeds of `python -m tests.fuzz dask`."""

import pytest

from tests.fuzz.runner import fuzz

pytest.importorskip("distributed", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("pyarrow", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("xarray")


@pytest.mark.parametrize(("scheduler", "seeds"), [("sync", 6), ("threads", 3), ("client", 3)])
@pytest.mark.slow
def test_the_planted_fault_is_found(scheduler, seeds, request):
    first = sum(scheduler.encode())
    if scheduler == "client":
        scheduler = request.getfixturevalue("client")
    tally = fuzz("dask", seeds, first, scheduler=scheduler)
    assert not tally.wrong
    assert tally.verdicts["no note"] <= 1


@pytest.mark.slow
def test_a_program_that_fails_before_its_kernel_runs_is_not_judged_wrong():
    assert not fuzz("dask", 1, 7011, scheduler="sync").wrong


@pytest.mark.slow
def test_the_step_that_spoiled_a_column_is_shown():
    tally = fuzz("dask", 12, scheduler="sync", start="columns")
    assert not tally.wrong
    assert tally.upstream[True] >= 10
