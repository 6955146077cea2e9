"""A file that cannot be read is named, by its base name only."""

import pytest

pytest.importorskip("distributed", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("pyarrow", reason="needs dask[array,dataframe,distributed]")
pytest.importorskip("xarray")

import dask
import dask.dataframe as dd

import tracer
from tests.adapters.dask.fuzz.files import FORMATS, table
from tests.adapters.dask.fuzz.surface import namespace
from tests.adapters.dask.programs import verdict
from tests.support import caught, note_of

pytestmark = pytest.mark.filterwarnings("ignore")  # of zarr and netCDF4, about themselves


@pytest.mark.parametrize("scheduler", ["threads", "distributed"], indirect=True)
@pytest.mark.parametrize("format", [each for each in FORMATS if each.damaged], ids=lambda each: each.reader)
def test_the_damaged_file_is_named(format, scheduler, tmp_path):
    folder = tmp_path / "données du jour"
    folder.mkdir()
    with dask.config.set(scheduler="sync"):
        format.write(folder, 0, True)
    with tracer.trace():
        source = eval(compile(format.reader, "<reader>", "eval"), namespace(0, folder))
        error = caught(source.compute)
    report = tracer.explain(error)
    assert ("<reader>", 1) in [origin.location() for origin in report.origins]
    assert report.certain or format.kind == "bag"
    assert report.details["file"] == format.damaged
    assert "partition" not in report.details
    assert folder.name not in note_of(error)


@pytest.fixture
def lake(tmp_path):
    for number in range(4):
        table(number).assign(shop="a").to_parquet(tmp_path / f"day-{number}.parquet")
    return tmp_path


@pytest.mark.parametrize(
    "use", [len, lambda sales: sales.v.sum().compute()], ids=["statistics", "merged reads"]
)
def test_a_file_that_the_optimiser_meets_or_merges_with_others(use, lake, traced):
    (lake / "day-3.parquet").write_bytes(b"PAR1 cut")
    sales = dd.read_parquet(lake)  # fails
    error = caught(use, sales)
    assert verdict(error) == "certain"
    assert tracer.explain(error).details == {"file": "day-3.parquet"}


def test_a_file_that_has_gone(tmp_path, traced):
    for number in range(2):
        table(number).to_csv(tmp_path / f"day-{number}.csv")
    sales = dd.read_csv(tmp_path / "day-*.csv")  # fails
    (tmp_path / "day-1.csv").unlink()
    error = caught(sales.v.sum().compute)
    assert verdict(error) == "certain"
    assert tracer.explain(error).details == {"file": "day-1.csv"}


def test_a_filter_that_moved_into_the_reader_is_a_candidate(lake, traced):
    sales = dd.read_parquet(lake, filesystem="arrow")
    chosen = sales[sales.shop == 5]  # fails
    assert verdict(caught(chosen.compute)) == "candidate"
