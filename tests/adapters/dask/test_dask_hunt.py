"""A quick, seeded part of the hunt. `python -m tests.adapters.dask.hunt` runs all of it."""

import pytest

pytest.importorskip("distributed", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("pyarrow", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("xarray")

from tests.adapters.dask.hunt.judge import MISLEADING, RIGHT, hunt


@pytest.mark.parametrize(("scheduler", "seeds"), [("sync", 8), ("threads", 4), ("client", 4)])
@pytest.mark.slow
def test_the_planted_fault_is_found(scheduler, seeds, request):
    first = sum(scheduler.encode())
    if scheduler == "client":
        scheduler = request.getfixturevalue("client")
    outcomes = [hunt(seed, scheduler) for seed in range(first, first + seeds)]
    judged = [outcome for outcome in outcomes if outcome.verdict != "void"]
    assert sum(outcome.verdict in RIGHT for outcome in judged) >= seeds / 2
    for outcome in judged:
        assert outcome.verdict not in MISLEADING, outcome.story
