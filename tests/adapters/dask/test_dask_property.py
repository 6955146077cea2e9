"""One failing step at a random place in a random pipeline is found, and no other step is blamed."""

import pytest

pytest.importorskip("distributed", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("pyarrow", reason="needs dask[array,dataframe,distributed]")

import tracer
from tests.adapters.dask.pipelines import COLLECTIONS, execute, pipeline
from tests.support import caught

pytestmark = pytest.mark.filterwarnings("ignore:Merging dataframes")


@pytest.mark.parametrize("collection", COLLECTIONS)
@pytest.mark.parametrize(
    ("scheduler", "seeds"), [("sync", range(20)), ("distributed", range(20, 25))], indirect=["scheduler"]
)
def test_the_planted_step_is_found(collection, scheduler, seeds, traced):
    found = 0
    for seed in seeds:
        source, line = pipeline(collection, seed)
        filename = f"<{collection} pipeline {seed}>"
        report = tracer.explain(caught(execute, source, filename))
        blamed = [origin.location() for origin in report.origins]
        assert not report.certain or blamed == [(filename, line)], source
        found += (filename, line) in blamed and (report.certain or collection == "bag")
    assert found >= 0.95 * len(seeds)
